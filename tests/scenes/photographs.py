"""A small real picture, and its score."""

from functools import cache

import numpy as np
import skimage.data


@cache
def photograph():
    """96x80 of scikit-image's cameraman, from 0 to 255."""
    return skimage.data.camera()[80:272, 170:330].reshape(96, 2, 80, 2).mean(axis=(1, 3))


def with_noise(clean, sigma):
    return clean + sigma * np.random.default_rng(0).standard_normal(clean.shape)


def error(result, clean):
    return np.sqrt(np.mean(np.square(result - clean)))
