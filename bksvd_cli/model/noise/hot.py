"""Hot and dead pixels: outliers that, unlike stars, have not touched their neighbours."""

import numpy as np

from bksvd_cli.frames import Box, Flags, Frame, Samples
from bksvd_cli.model.noise.model import Channel, ChannelGroup, NoiseModel
from bksvd_cli.model.noise.transform import finite_values

STRIP_ROWS = 128  # Bounds the working memory.
REACH = 2
OUTLIER = 5.5  # Deviations from the surroundings: about once in 5 million pixels by chance.
MOST_SPILL = 0.08  # The sharpest sampled star gives its four neighbours more of its height.
SPILL_NOISE = 1.0  # Deviations allowed on top, since the spill is measured in noise.
ROUGHNESS = 3.0  # In texture, an outlier must exceed this many times the neighbours' range.

_SIDES = ((-1, 0), (1, 0), (0, -1), (0, 1))
_CORNERS = ((-1, -1), (-1, 1), (1, -1), (1, 1))
_RING = tuple((REACH * down, REACH * across) for down, across in _SIDES + _CORNERS)


def hot_pixels(frame: Frame, model: NoiseModel, region: Box) -> Flags:
    """Shaped like the frame, and searched in the region."""
    height, width, _ = frame.pixels.shape
    hot = np.zeros(frame.pixels.shape, bool)
    for top in range(region.top, region.bottom, STRIP_ROWS):
        strip = region._replace(top=top, bottom=min(top + STRIP_ROWS, region.bottom))
        outer = strip.grown(REACH, height, width)
        for index, channel in enumerate(model.channels):
            part = frame.crop(outer).channels(slice(index, index + 1))
            (plane,), seen = finite_values(part, ChannelGroup.white((channel,)))
            found = _find_hot(plane, channel) & (True if seen is None else seen)
            hot[(*strip.slices, index)] = found[strip.within(outer).slices]
    return hot


def _find_hot(plane: Samples, channel: Channel) -> Flags:
    """The isolated outliers among the finite values of one channel."""
    if not channel.curve.is_even:
        plane = channel.curve.stabilise(plane)
    noise = channel.sigma if channel.curve.is_even else 1.0
    padded = np.pad(plane, REACH, mode="reflect")
    height, width = plane.shape
    around = sum(
        padded[REACH + down : REACH + down + height, REACH + across : REACH + across + width]
        for down, across in _SIDES
    )
    rows, columns = np.nonzero(np.abs(plane - around / 4) > (OUTLIER - 1) * noise)

    def near(offsets: tuple[tuple[int, int], ...]) -> Samples:
        return np.array([padded[rows + REACH + i, columns + REACH + j] for i, j in offsets])

    background = np.median(near(_RING + _CORNERS), axis=0)
    height_above = plane[rows, columns] - background
    size, neighbours = (
        np.abs(height_above),
        (near(_SIDES + _CORNERS) - background) * np.sign(height_above),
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
