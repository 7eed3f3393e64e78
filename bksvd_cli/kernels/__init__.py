"""Compiled loops: serial, float32, and without bounds checks."""
