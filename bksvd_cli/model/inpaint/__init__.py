"""Filling pixels that were not seen."""
