"""Filters that flatten a grain's spectrum, applied to a whole tile in its cosine transform."""

import numpy as np

from bksvd_cli.frames import Doubles, Floats
from bksvd_cli.model.noise.record import Grain

FLOOR = (
    0.3  # Of the peak. Whitening further would sharpen the picture until it is no longer sparse.
)
NEARLY_CLEAN = 0.15  # Of the peak. What is removed at quieter frequencies is mostly the picture.
LEAST_REMOVED = 0.01  # Keeps the gains' logarithms finite.


def assumed_spectrum(grain: Grain) -> Doubles:
    """The deviations that whitening divides by."""
    return np.maximum(grain.spectrum, FLOOR * np.max(grain.spectrum))


def noise_share(grain: Grain) -> Doubles:
    """Of what is removed at each frequency, the share that is noise: a Wiener filter's gain."""
    relative = np.array(grain.spectrum) / (NEARLY_CLEAN * np.max(grain.spectrum))
    return np.clip(relative**2, LEAST_REMOVED, 1)


def filtered(plane: Floats, gains: Doubles) -> Floats:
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
