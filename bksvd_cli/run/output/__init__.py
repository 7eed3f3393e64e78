"""Outputs that appear whole, replace nothing precious, and let a run resume."""
