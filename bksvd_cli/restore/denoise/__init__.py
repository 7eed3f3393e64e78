"""Denoising a series. `denoiser.py` shows the steps."""
