"""Which file becomes which, from names alone."""
