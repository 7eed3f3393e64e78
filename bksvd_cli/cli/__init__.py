"""Options in, progress and reports out."""
