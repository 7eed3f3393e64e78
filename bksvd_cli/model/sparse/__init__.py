"""Bayesian K-SVD: coding patches, and learning the dictionary."""
