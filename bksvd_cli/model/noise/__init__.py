"""The noise model: how it is measured, and how it is turned into white noise."""
