"""A colour mosaic, and the four pictures of half its size that it is made of."""

import numpy as np

from bksvd_cli.frames import Samples

CELL_PLACES = 4


def apart(mosaic: Samples) -> Samples:
    """From (2 rows, 2 columns) to (places, rows, columns), with the places in reading order."""
    return np.array([mosaic[row::2, column::2] for row, column in np.ndindex(2, 2)])


def interleaved(places: Samples) -> Samples:
    """The inverse of `apart`."""
    _, rows, columns = places.shape
    return places.reshape(2, 2, rows, columns).transpose(2, 0, 3, 1).reshape(2 * rows, 2 * columns)
