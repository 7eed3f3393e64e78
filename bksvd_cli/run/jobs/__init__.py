"""One file through each command."""
