"""Filters that flatten a grain's spectrum, applied to a whole tile in its cosine transform."""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles, Floats
from bksvd_cli.model.noise.model import ChannelGroup

LEAST_REMOVED = 0.01  # Keeps the gains' logarithms finite.


class Treatment(NamedTuple):
    """How far a measured spectrum is followed.

    Attributes:
        margin: a factor on all of it.
        floor: of its peak. Whitening further sharpens the picture until it is no longer sparse.
        nearly_clean: of its peak. What is removed at quieter frequencies is mostly the picture.
    """

    margin: float
    floor: float
    nearly_clean: float


BRIGHTNESS = Treatment(1.0, 0.23, 0.3)
COLOUR = Treatment(1.05, 0.3, LEAST_REMOVED)  # Fine detail in colour is seldom the picture's.
# A camera's own processing quietens flat areas, so that edges have more noise, and finer noise.
CAMERA_BRIGHTNESS = Treatment(1.15, 0.43, 0.1)
CAMERA_COLOUR = Treatment(1.35, 0.4, LEAST_REMOVED)


def whitening_gains(group: ChannelGroup, plane: int) -> tuple[Doubles, Doubles]:
    """The deviations to divide a plane by, and the share of what is removed that is noise."""
    grain = group.grains[plane]
    kinds = (CAMERA_BRIGHTNESS, CAMERA_COLOUR) if group.is_processed else (BRIGHTNESS, COLOUR)
    treatment = BRIGHTNESS if grain.is_white else kinds[plane > 0]
    spectrum, peak = np.array(grain.spectrum), np.max(grain.spectrum)
    share = np.clip((spectrum / (treatment.nearly_clean * peak)) ** 2, LEAST_REMOVED, 1)
    return treatment.margin * np.maximum(spectrum, treatment.floor * peak), share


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
