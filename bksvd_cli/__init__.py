"""Restore images with Bayesian K-SVD."""

__version__ = "0.1.0"
