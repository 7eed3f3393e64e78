"""Photometry: a denoiser shrinks a point of light by a few percent, and this gives them back."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bksvd_cli.frames import Samples

RADIUS = 8  # Holds a star up to 7 pixels wide at half height. Wider ones are hardly shrunk.
BRIGHT = 10.0  # Deviations above the sky. A fainter star's own noise exceeds what it loses.
FOOTPRINT = 2.5  # Deviations above the sky. Any lower, and the outline would follow the noise.
SKIRT = 2.0  # Pixels beyond that outline, where some of the lost flux has only been moved.
ISOLATED = 0.3  # Of a star's height: a rim that rises further is part of something larger.

_DISTANCE = np.hypot(*(np.indices((2 * RADIUS + 1,) * 2) - RADIUS))
_RIM = _DISTANCE.round() == RADIUS


def keep_flux(restored: Samples, noisy: Samples, sigma: float) -> None:
    """Scale each bright, isolated peak of a plane, in place, to the sum that it had in `noisy`."""
    if restored.max() - restored.min() <= BRIGHT * sigma:
        return
    padded, (height, width) = np.pad(restored, RADIUS, mode="reflect"), restored.shape

    def moved(down: int, across: int) -> Samples:
        return padded[RADIUS + down :, RADIUS + across :][:height, :width]

    around = np.maximum(
        np.maximum(moved(-RADIUS, 0), moved(RADIUS, 0)),
        np.maximum(moved(0, -RADIUS), moved(0, RADIUS)),
    )
    rows, columns = np.nonzero(restored > around + BRIGHT * sigma)
    for down, across in np.ndindex(3, 3):
        highest = restored[rows, columns] >= moved(down - 1, across - 1)[rows, columns]
        rows, columns = rows[highest], columns[highest]
    stars = sliding_window_view(padded, _DISTANCE.shape)[rows, columns]
    stars = stars - np.median(stars[:, _RIM], axis=1)[:, None, None]
    first_peak = stars.reshape(len(stars), _DISTANCE.size).argmax(axis=1) == _DISTANCE.argmin()
    heights = stars[:, RADIUS, RADIUS]
    alone = first_peak & (heights > BRIGHT * sigma)
    alone &= stars[:, _RIM].max(axis=1) < ISOLATED * heights
    if not alone.any():
        return
    rows, columns, stars = rows[alone], columns[alone], stars[alone]
    inside = (stars > FOOTPRINT * sigma) & (_DISTANCE < RADIUS)
    reach = np.sqrt(inside.sum(axis=(1, 2), keepdims=True) / np.pi) + SKIRT
    aperture = np.minimum(reach, RADIUS) >= _DISTANCE
    removed = sliding_window_view(np.pad(noisy - restored, RADIUS, "reflect"), _DISTANCE.shape)
    lost = np.sum(removed[rows, columns], (1, 2), where=aperture)
    stars *= inside * (lost / np.sum(stars, (1, 2), where=inside))[:, None, None]
    down, across = np.indices(_DISTANCE.shape)
    np.add.at(padded, (rows[:, None, None] + down, columns[:, None, None] + across), stars)
    restored[:] = moved(0, 0)
