"""Filters that flatten a grain's spectrum, applied to a whole tile in its cosine transform."""

import numpy as np

from bksvd_cli.frames import Floats
from bksvd_cli.model.noise.record import Grain

# Of the spectrum's peak. Whitening further would sharpen the picture until it is no longer sparse.
FLOOR = 0.3
BACK = 0.5


def assumed_spectrum(grain: Grain) -> np.ndarray:
    """The deviations that whitening divides by."""
    return np.maximum(grain.spectrum, FLOOR * np.max(grain.spectrum))


def filtered(plane: Floats, gains: np.ndarray) -> Floats:
    """Multiply each frequency by a gain above 0, interpolated from a square table."""
    if gains.size == 1:
        return plane * gains.item()
    # Imported here so that white noise needs no scipy.
    from scipy import fft

    height, width = plane.shape
    extra = [(0, fft.next_fast_len(size, real=True) - size) for size in plane.shape]
    spectrum = fft.dctn(np.pad(plane, extra, mode="symmetric"), overwrite_x=True)
    down, across = (_interpolation(len(gains), size) for size in spectrum.shape)
    spectrum *= np.exp(down @ np.log(gains).astype(np.float32) @ across.T)
    return fft.idctn(spectrum, overwrite_x=True)[:height, :width]


def _interpolation(knots: int, size: int) -> Floats:
    places = np.minimum(np.arange(size) * knots / size, knots - 1)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(knots)), 0).astype(np.float32)
