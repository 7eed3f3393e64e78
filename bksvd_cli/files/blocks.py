"""Planes that are stored in blocks (tiles, strips or chunks), read a region at a time."""

from collections.abc import Callable, Hashable, Iterator
from itertools import product
from typing import Any, TypeVar

from bksvd_cli.frames import Box, Samples

BLOCK_BYTES = 2**27  # Of decoded blocks: the strips under one row of tiles in a very wide plane.

Decoded = TypeVar("Decoded")


class RecentBlocks:
    """What was decoded last, up to a size. The very latest is held however large it is."""

    def __init__(self, most_bytes: int = BLOCK_BYTES) -> None:
        self._most_bytes, self._bytes = most_bytes, 0
        self._held: dict[Hashable, tuple[Any, int]] = {}

    def get(self, key: Hashable, decode: Callable[[], Decoded], size: int = 0) -> Decoded:
        """With a `size`, room is made before decoding. Without one, `decode` gives an array."""
        if (found := self._held.pop(key, None)) is None:
            while self._held and self._bytes + size > self._most_bytes:
                self._bytes -= self._held.pop(next(iter(self._held)))[1]
            value: Any = decode()
            found = value, size or value.nbytes
            self._bytes += found[1]
        self._held[key] = found
        return found[0]

    def clear(self) -> None:
        self._held.clear()
        self._bytes = 0


def cells_of(box: Box, shape: tuple[int, int]) -> Iterator[Box]:
    """The parts into which a grid with cells of this shape, from the origin, cuts `box`."""
    rows, columns = shape
    tops = range(box.top - box.top % rows, box.bottom, rows)
    lefts = range(box.left - box.left % columns, box.right, columns)
    for top, left in product(tops, lefts):
        yield Box(top, left, top + rows, left + columns).overlap(box) or box


def assemble(
    out: Samples, box: Box, shape: tuple[int, int], block: Callable[[int, int], Samples]
) -> None:
    """Fill `out`, which stands for `box`, from the block at each row and column of the grid."""
    for part in cells_of(box, shape):
        row, column = part.top // shape[0], part.left // shape[1]
        corner = Box(row * shape[0], column * shape[1], 0, 0)
        out[part.within(box).slices] = block(row, column)[part.within(corner).slices]
