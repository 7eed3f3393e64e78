"""Which file becomes which, and where the work runs."""
