"""Learning a dictionary from many series."""
