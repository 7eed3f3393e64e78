"""A picture of a dictionary."""

import math

import numpy as np
from numpy.typing import NDArray

from bksvd_cli.frames import Floats

TILE_SIDE = 48  # Pixels that an atom is enlarged to, or a little less.
GAP = 2
BACKGROUND = 32


def draw_atlas(atoms: Floats) -> NDArray[np.uint8]:
    """The atoms on a grid, in reading order. Mid grey is 0, and each is stretched on its own."""
    count, size = len(atoms), math.isqrt(atoms.shape[1])
    columns, zoom = math.ceil(math.sqrt(count)), TILE_SIDE // size
    rows, pitch = -(-count // columns), size * zoom + GAP
    greys = np.rint(127.5 + 127.5 * atoms / np.abs(atoms).max(axis=1, keepdims=True))
    tiles = np.full((rows * columns, pitch, pitch), BACKGROUND, np.uint8)
    tiles[:count, GAP:, GAP:] = greys.reshape(count, size, size).repeat(zoom, 1).repeat(zoom, 2)
    sheet = tiles.reshape(rows, columns, pitch, pitch).swapaxes(1, 2).reshape(rows * pitch, -1)
    return np.pad(sheet, (0, GAP), constant_values=BACKGROUND)
