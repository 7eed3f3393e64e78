"""Planes along z or time that help one another. Departure: the paper has only stills."""
