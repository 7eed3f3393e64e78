"""Large frames go in overlapping tiles, so that working memory does not grow with the image."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple, TypeVar

from bksvd_cli.frames import Box
from bksvd_cli.parallel import ordered_map, thread_count
from bksvd_cli.reports import Progress, no_progress, part_of

TILE_SIDE = 1024
MARGIN = 32  # Pixels further away than this change a result by far less than its error.
ALIGNMENT = 64  # Tiles meet on the lattice of the networks' coarsest cells.
TILES_PER_THREAD = 4  # From here on threads take whole tiles, which leaves no serial steps.

Answer = TypeVar("Answer")


class Tile(NamedTuple):
    """`inner` is restored from what `outer` holds."""

    inner: Box
    outer: Box


def _cuts(start: int, stop: int, most: int) -> list[tuple[int, int]]:
    count = -(-(stop - start) // most)
    inner = (start + (stop - start) * i // count for i in range(1, count))
    return list(
        pairwise(sorted({start, *(max(cut - cut % ALIGNMENT, start) for cut in inner), stop}))
    )


def boxes_of(region: Box, side: int) -> list[Box]:
    """Nearly equal boxes of about `side` a side at most that make up the region."""
    rows, columns = _cuts(region.top, region.bottom, side), _cuts(region.left, region.right, side)
    return [
        Box(top, left, bottom, right) for (top, bottom), (left, right) in product(rows, columns)
    ]


def grid_of(region: Box, margin: int, whole: Box) -> list[Tile]:
    """Tiles that make up a region of `whole`, and start `margin` pixels early, on a multiple of that."""
    tiles = []
    for box in boxes_of(region, TILE_SIDE):
        top, left, bottom, right = box.grown(margin, *whole.shape)
        tiles.append(Tile(box, Box(top - top % margin, left - left % margin, bottom, right)))
    return tiles


def map_tiles(
    work: Callable[[Tile, Progress], Answer],
    tiles: Sequence[Tile],
    progress: Progress,
    *,
    small: bool = False,
) -> Iterator[Answer]:
    """The answers, in order. Threads take whole tiles if those are many or `small`."""
    if len(tiles) >= (2 if small else TILES_PER_THREAD * thread_count()):
        for done, answer in enumerate(ordered_map(lambda tile: work(tile, no_progress), tiles), 1):
            progress("Restoring tiles", done / len(tiles))
            yield answer
    else:
        for index, tile in enumerate(tiles):
            yield work(tile, part_of(progress, index / len(tiles), (index + 1) / len(tiles)))
