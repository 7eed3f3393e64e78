"""Large frames go in overlapping tiles, so that working memory does not grow with the image."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple, TypeVar

from bksvd_cli.frames import Box
from bksvd_cli.parallel import ordered_map
from bksvd_cli.reports import Progress, no_progress

TILE_SIDE = 704  # With its margins, the largest whose feature maps malloc keeps for the next.
UNCUT = 1.5  # Up to so many times that, a side stays whole: more margins would cost more.
MARGIN = 32  # Pixels further away than this change a result by far less than its error.
ALIGNMENT = 64  # Tiles start on the lattice of the networks' coarsest cells.

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Tile(NamedTuple):
    """`inner` is restored from what `outer` holds."""

    inner: Box
    outer: Box


def _cuts(start: int, stop: int, most: int, offset: int) -> list[tuple[int, int]]:
    count = -(-(stop - start) // most)
    inner = (start + (stop - start) * i // count + ALIGNMENT // 2 for i in range(1, count))
    cuts = (min(max(cut - (cut - offset) % ALIGNMENT, start), stop) for cut in inner)
    return list(pairwise(sorted({start, *cuts, stop})))


def _boxes(rows: list[tuple[int, int]], columns: list[tuple[int, int]]) -> list[Box]:
    return [
        Box(top, left, bottom, right) for (top, bottom), (left, right) in product(rows, columns)
    ]


def boxes_of(region: Box, side: int) -> list[Box]:
    """Nearly equal boxes of about `side` a side at most that make up the region."""
    return _boxes(*(_cuts(part.start, part.stop, side, 0) for part in region.slices))


def grid_of(region: Box, whole: Box, margin: int = MARGIN) -> list[Tile]:
    """Tiles that make up a region of `whole`, each with at least a `margin` around it."""
    spans = (
        _cuts(part.start, part.stop, TILE_SIDE if side > UNCUT * TILE_SIDE else side, margin)
        for part, side in zip(region.slices, region.shape, strict=True)
    )
    tiles = []
    for box in _boxes(*spans):
        top, left, bottom, right = box.grown(margin, *whole.shape)
        tiles.append(Tile(box, Box(top - top % ALIGNMENT, left - left % ALIGNMENT, bottom, right)))
    return tiles


def map_tiles(
    work: Callable[[Item, Progress], Answer], tiles: Sequence[Item], progress: Progress
) -> Iterator[Answer]:
    """The answers, in order. Threads take whole tiles, and share the last ones."""
    if len(tiles) == 1:
        yield work(tiles[0], progress)
        return
    answers = ordered_map(lambda tile: work(tile, no_progress), tiles, ahead=2)
    for done, answer in enumerate(answers, 1):
        progress("Restoring tiles", done / len(tiles))
        yield answer
