"""Labelled pictures that show a result: comparisons, and maps with a scale."""
