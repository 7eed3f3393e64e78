"""Large frames go in overlapping tiles, so that working memory does not grow with the image."""

from collections.abc import Callable, Iterator
from itertools import pairwise, product

import numpy as np

from bksvd_cli.frames import Box, Frame, Restored, Series, result_type
from bksvd_cli.parallel import ordered_map, thread_count
from bksvd_cli.reports import Progress, no_progress, part_of

TILE_SIDE = 1024
MARGIN = 32  # Pixels further away than this change a result by far less than its error.
TILES_PER_THREAD = 4  # From here on threads take whole tiles, which leaves no serial steps.
SAMPLE_PIXELS = 1 << 20  # What a series is learned from, at most.
SAMPLE_SIDE = 128
SAMPLE_FRAMES = 8  # Each one sampled has to be decoded.

TileRestorer = Callable[[Frame, Box, Progress], Restored]
"""Restores a frame's tile, given where it lies; the result is shaped like the tile."""


def _cuts(start: int, stop: int, most: int) -> list[tuple[int, int]]:
    count = -(-(stop - start) // most)
    return list(pairwise(start + (stop - start) * i // count for i in range(count + 1)))


def tiles_of(region: Box, side: int) -> list[Box]:
    """Nearly equal boxes of at most `side` a side that make up the region."""
    rows, columns = _cuts(region.top, region.bottom, side), _cuts(region.left, region.right, side)
    return [
        Box(top, left, bottom, right) for (top, bottom), (left, right) in product(rows, columns)
    ]


def restore_in_tiles(
    frame: Frame,
    restore_tile: TileRestorer,
    *,
    region: Box | None = None,
    with_deviation: bool = False,
    margin: int = MARGIN,
    progress: Progress = no_progress,
) -> Restored:
    """Restore a region (default: all) from tiles that each see `margin` pixels around them."""
    height, width, channels = frame.pixels.shape
    whole = region or Box(0, 0, height, width)
    shape = (whole.bottom - whole.top, whole.right - whole.left, channels)
    pixels = np.empty(shape, result_type(frame.pixels))
    deviation = np.empty(shape, np.float32) if with_deviation else None
    tiles = tiles_of(whole, TILE_SIDE)

    def work(tile: Box, tile_progress: Progress = no_progress) -> None:
        outer = tile.grown(margin, height, width)
        restored = restore_tile(frame.crop(outer), outer, tile_progress)
        source, target = tile.within(outer).slices, tile.within(whole).slices
        pixels[target] = restored.pixels[source]
        if deviation is not None and restored.deviation is not None:
            deviation[target] = restored.deviation[source]

    if len(tiles) >= TILES_PER_THREAD * thread_count():
        for done, _ in enumerate(ordered_map(work, tiles), 1):
            progress("Restoring tiles", done / len(tiles))
    else:
        for index, tile in enumerate(tiles):
            work(tile, part_of(progress, index / len(tiles), (index + 1) / len(tiles)))
    return Restored(pixels, deviation)


def sample_parts(series: Series, seed: int) -> Iterator[Frame]:
    """Regions to learn from, with what was not seen marked as no data; a small still is one."""
    count, random = len(series.frames), np.random.default_rng(seed)
    numbers = np.unique(np.linspace(0, count - 1, min(count, SAMPLE_FRAMES)).round().astype(int))
    share = SAMPLE_PIXELS // len(numbers)
    for number in map(int, numbers):
        frame = series.frames[number]
        height, width, _ = frame.pixels.shape
        boxes = [Box(0, 0, height, width)]
        if height * width > share:
            boxes = tiles_of(boxes[0], SAMPLE_SIDE)
            strata = np.array_split(np.arange(len(boxes)), len(boxes) * share // (height * width))
            boxes = [boxes[random.choice(stratum)] for stratum in strata]
        for part in map(frame.crop, boxes):
            yield Frame(part.pixels.copy(), part.unseen())  # A view would keep its frame alive.
