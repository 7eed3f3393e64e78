"""Hot and dead pixels: outliers that, unlike stars, have not touched their neighbours."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from bksvd_cli.frames import Flags, Frame, Samples
from bksvd_cli.model.noise.model import Channel, ChannelGroup
from bksvd_cli.model.noise.stabilising import finite_values, stable

REACH = 2
OUTLIER = 5.5  # Standard deviations from the surroundings: once in 5 million by chance.
MOST_SPILL = 0.08  # The sharpest sampled star gives its four neighbours more of its height.
SPILL_NOISE = 1.0  # Standard deviations allowed on top, since the spill is measured in noise.
ROUGHNESS = 3.0  # In texture, an outlier must exceed this many times the neighbours' range.
LEAST_JUMP = 8.0  # Times the usual step. Clipped noise reaches its limit by less.
LEAST_IMPULSES, FEWEST_IMPULSES = 5e-4, 16  # As a share, and in all: fewer are hot pixels or stars.
# With more of its surroundings at the same extreme, a pixel is in a clipped area.
MOST_ALIKE = 0.45

_SIDES = ((-1, 0), (1, 0), (0, -1), (0, 1))
_CORNERS = ((-1, -1), (-1, 1), (1, -1), (1, 1))
_RING = tuple((REACH * down, REACH * across) for down, across in _SIDES + _CORNERS)


class Surroundings:
    """The neighbours of some pixels of a plane, each as (neighbours, pixels)."""

    def __init__(self, plane: Samples, rows: Samples, columns: Samples) -> None:
        padded = np.pad(plane, REACH, mode="reflect")
        self.sides, self.corners, self.ring = (
            np.array([padded[rows + REACH + i, columns + REACH + j] for i, j in offsets])
            for offsets in (_SIDES, _CORNERS, _RING)
        )


def hot_pixels(frame: Frame, channels: Sequence[Channel]) -> Flags:
    """Shaped like the frame."""
    hot = np.zeros(frame.pixels.shape, bool)
    for index, channel in enumerate(channels):
        part = frame.channels(slice(index, index + 1))
        (plane,), seen = finite_values(part, ChannelGroup.white((channel,)))
        hot[..., index] = _find_hot(plane, channel) & (True if seen is None else seen)
    return hot


def impulse_values(parts: Sequence[Frame]) -> list[float]:
    """The values of salt and pepper: extremes that many pixels have, and mostly alone."""
    planes = [plane for part in parts for plane in np.moveaxis(part.pixels, -1, 0)]
    seen = [part.seen_values() for part in parts]
    if not any(map(len, seen)):
        return []
    found = []
    for pick in (np.min, np.max):
        extreme = pick([pick(values) for values in seen if len(values)])
        lone = sum(np.count_nonzero(_impulses(plane, extreme, LEAST_JUMP)) for plane in planes)
        if lone > max(LEAST_IMPULSES * sum(map(len, seen)), FEWEST_IMPULSES):
            found.append(extreme)
    return found


def impulses(frame: Frame, values: Sequence[float]) -> Flags:
    """Shaped like the frame: the samples that have one of these values by accident."""
    found = np.zeros(frame.pixels.shape, bool)
    for value, channel in product(values, range(frame.pixels.shape[-1])):
        found[..., channel] |= _impulses(frame.pixels[..., channel], value, 0)
    return found


def _impulses(plane: Samples, value: float, jump: float) -> Flags:
    """Those at `value` that lie in no area of it and crown no star, and `jump` times the usual step
    from their neighbours.
    """
    rows, columns = np.nonzero(plane == value)
    around, found = Surroundings(plane, rows, columns), np.zeros(plane.shape, bool)
    sides, corners, ring = (
        np.abs(x - np.float64(value)) for x in (around.sides, around.corners, around.ring)
    )
    ground, spread = np.median(ring, axis=0), np.median(np.abs(np.diff(ring, axis=0)), axis=0)
    lone = np.mean(np.concatenate([sides, corners, ring]) == 0, axis=0) < MOST_ALIKE
    star = ground - sides.max(axis=0) > np.maximum(MOST_SPILL * ground, ROUGHNESS * spread)
    gaps = np.diff(np.unique(ring.astype(np.float32)))
    step = np.median(gaps) if len(gaps) else 0  # Among few counts, most neighbours are tied.
    chosen = lone & ~star & (np.median(sides, axis=0) >= jump * np.maximum(spread, step))
    found[rows[chosen], columns[chosen]] = True
    return found


def _find_hot(plane: Samples, channel: Channel) -> Flags:
    """The isolated outliers among the seen values of one channel."""
    if not channel.curve.is_even:
        plane = stable(channel, plane)
    noise = channel.sigma if channel.curve.is_even else 1.0
    plane = plane.astype(np.float64)  # Sums of fill values would overflow.
    padded = np.pad(plane, 1, mode="reflect")
    around = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    rows, columns = np.nonzero(np.abs(plane - around / 4) > (OUTLIER - 1) * noise)
    near = Surroundings(plane, rows, columns)
    background = np.median(np.concatenate([near.ring, near.corners]), axis=0)
    height_above = plane[rows, columns] - background
    size, neighbours = (
        np.abs(height_above),
        (np.concatenate([near.sides, near.corners]) - background) * np.sign(height_above),
    )
    sides, ordered = np.sort(neighbours[: len(_SIDES)], axis=0), np.sort(neighbours, axis=0)
    # The range leaves out the highest and lowest neighbour, which may be outliers themselves.
    hot = (
        (size > OUTLIER * noise)
        & (sides.mean(axis=0) < MOST_SPILL * size + SPILL_NOISE * noise)
        & (size > ROUGHNESS * (ordered[-2] - ordered[1]) - ROUGHNESS * noise)
    )
    found = np.zeros(plane.shape, bool)
    found[rows[hot], columns[hot]] = True
    return found
