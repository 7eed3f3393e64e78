"""Trains the gauge and the refiner. It needs PyTorch, and is not part of the package."""
