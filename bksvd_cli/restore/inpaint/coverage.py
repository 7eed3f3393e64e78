"""Tiles that follow the damage, so that work does too."""

from collections.abc import Iterable, Iterator

import numpy as np

from bksvd_cli.frames import Box, Flags, Indices
from bksvd_cli.model.pyramid import block_sums, depths
from bksvd_cli.restore.tiles import Tile

CELL_HALVINGS = 3
CELL = 1 << CELL_HALVINGS  # Tiles are made of cells this many pixels a side.
LEAST_MARGIN = 3  # In cells: a search window's reach, and a patch.
MARGIN_PER_DEPTH = 3  # A hole sees this many times its depth around it,
MOST_BEYOND_DEPTH = 16  # but no more than its depth and this many cells.
TILE_CELLS = 64  # The longest side of a tile, unless it has a wide margin:
TILE_PER_MARGIN = 4  # then this many margins.
UNSPLIT_CELLS = 24  # Splitting a shorter tile seldom pays, and trying takes time.
TILE_OVERHEAD = 300  # What one more tile costs, as an area in cells.


def tiles_to_fill(wanted: Flags, seen: Iterable[Flags]) -> list[Tile]:
    """Tiles whose inner boxes hold each wanted pixel once, and whose outer ones reach seen ones.

    Args:
        wanted: (height, width).
        seen: the same for each channel; one with no seen pixel is passed over.
    """
    cells = _cells(wanted)
    deepest = np.zeros(cells.shape, np.int32)
    for its_cells in filter(np.any, map(_cells, seen)):
        np.maximum(deepest, depths(its_cells, max(cells.shape), cells), out=deepest)
    reach = np.minimum(MARGIN_PER_DEPTH * deepest, deepest + MOST_BEYOND_DEPTH)
    return _tiles_for(cells * (LEAST_MARGIN + reach), wanted.shape)


def tiles_around(mask: Flags, margin: int) -> list[Tile]:
    """Tiles whose outer boxes hold everything within `margin` pixels of the mask."""
    return _tiles_for(_cells(mask) * -(-margin // CELL), mask.shape)


def _cells(flags: Flags) -> Flags:
    for _ in range(CELL_HALVINGS):
        flags = block_sums(flags)
    return flags


def _tiles_for(margins: Indices, shape: tuple[int, ...]) -> list[Tile]:
    """Cover the cells that have a margin, and turn cells into pixels."""

    def in_pixels(box: Box) -> Box:
        return Box(*(CELL * side for side in box)).grown(0, *shape[:2])

    whole = _tight(margins, Box(0, 0, *margins.shape))
    return [Tile(*map(in_pixels, tile)) for tile in _split(margins, whole)] if whole else []


def _tight(margins: Indices, box: Box) -> Tile | None:
    """The least tile for the marked cells of `box`."""
    part = margins[box.slices]
    rows, columns = (np.flatnonzero(part.any(axis=axis)).tolist() for axis in (1, 0))
    if not rows:
        return None
    top, left = box.top, box.left
    inner = Box(top + rows[0], left + columns[0], top + rows[-1] + 1, left + columns[-1] + 1)
    return Tile(inner, inner.grown(int(part.max()), *margins.shape))


def _cost(tile: Tile) -> int:
    return tile.outer.area + TILE_OVERHEAD


def _split(margins: Indices, tile: Tile) -> Iterator[Tile]:
    """Cut across the longer side, at the shallowest damage near the middle, while that pays."""
    box, part = tile.inner, margins[tile.inner.slices]
    tall = part.shape[0] >= part.shape[1]
    profile = part.max(axis=1 if tall else 0)
    length = len(profile)
    if length > UNSPLIT_CELLS:
        cuts = np.arange(length // 4, length - length // 4)
        cut = int(cuts[np.lexsort((np.abs(2 * cuts - length), profile[cuts]))[0]])
        if tall:
            halves = box._replace(bottom=box.top + cut), box._replace(top=box.top + cut)
        else:
            halves = box._replace(right=box.left + cut), box._replace(left=box.left + cut)
        parts = [tight for half in halves if (tight := _tight(margins, half))]
        pieces = [piece for half_tile in parts for piece in _split(margins, half_tile)]
        too_long = length > max(TILE_CELLS, TILE_PER_MARGIN * profile.max())
        if too_long or sum(map(_cost, pieces)) < _cost(tile):
            yield from pieces
            return
    yield tile
