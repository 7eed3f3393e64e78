"""What shows the user how a restoration went. None of it touches the restored pixels."""
