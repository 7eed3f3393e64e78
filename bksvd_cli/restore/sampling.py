"""A bounded sample of a series, and the range of its values."""

from collections.abc import Iterator

import numpy as np

from bksvd_cli.frames import Box, Frame, Samples, Series
from bksvd_cli.restore.tiles import boxes_of

SAMPLE_PIXELS = 1 << 20  # What a series is learned from, at most.
SAMPLE_SIDE = 128
SAMPLE_FRAMES = 8  # Each one sampled has to be decoded.
PERCENTILES = (1, 50, 99)  # So that stars and hot pixels do not set the scale.
VALUES_SORTED = 20_000  # Enough for those percentiles.


def sample_boxes(series: Series, seed: int, side: int = SAMPLE_SIDE) -> Iterator[tuple[int, Box]]:
    """Frames and regions that stand for a series; a small still is one."""
    count, area, random = series.count, series.box.area, np.random.default_rng(seed)
    numbers = np.unique(np.linspace(0, count - 1, min(count, SAMPLE_FRAMES)).round().astype(int))
    share = SAMPLE_PIXELS // len(numbers)
    for number in map(int, numbers):
        boxes = [series.box]
        if area > share:
            boxes = boxes_of(series.box, side)
            strata = np.array_split(np.arange(len(boxes)), max(len(boxes) * share // area, 1))
            boxes = [boxes[random.choice(stratum)] for stratum in strata]
        yield from ((number, box) for box in boxes)


def read_part(series: Series, index: int, box: Box) -> Frame:
    """A copy, since a view would keep its frame alive. What was not seen is marked as no data."""
    part = series.read(index, box)
    return Frame(part.pixels.copy(), part.unseen())


def sample_parts(series: Series, seed: int) -> Iterator[Frame]:
    return (read_part(series, *place) for place in sample_boxes(series, seed))


def median_and_contrast(values: Samples) -> tuple[float, float]:
    """Of a flat array. The contrast is the range that most values lie in, or else all of them."""
    some = values[:: len(values) // VALUES_SORTED | 1].astype(np.float64)
    low, median, high = np.percentile(some, PERCENTILES, method="lower").tolist()
    return median, high - low or float(values.max()) - float(values.min())
