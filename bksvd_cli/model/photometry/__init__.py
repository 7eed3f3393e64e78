"""Keeping the light that a denoiser would lose."""
