"""Opponent colours: an orthonormal change of channels, so white noise stays white."""

from itertools import pairwise

import numpy as np

from bksvd_cli.frames import COLOUR_CHANNELS, Doubles, Floats

CELL_BASIS = np.array([[1, 1, 1, 1], [1, 0, 0, -1], [1, -1, -1, 1], [0, 1, -1, 0]])


def cosines(count: int) -> Floats:
    """The orthonormal DCT-II, a frequency a row."""
    rows = np.cos(np.pi * np.outer(np.arange(count), np.arange(count) + 0.5) / count)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def opponent_basis(sigmas: Doubles) -> Doubles:
    """The rotation (channels, channels) for channels that were divided by their noise `sigmas`.

    Its first row is the direction of grey, which holds most of the picture. With equal noise the
    rows are (1, 1, 1), (1, 0, -1) and (1, -2, 1), normalised. Four channels are a mosaic's cell
    in reading order, and the last row is the difference of its second and third.
    """
    count = len(sigmas)
    rows = CELL_BASIS if count == len(CELL_BASIS) else cosines(count)
    basis, triangle = np.linalg.qr(rows.T * (sigmas.min() / sigmas)[:, None])
    return (basis * np.sign(triangle.diagonal())).T


def triples(count: int) -> list[slice]:
    """The planes that a network takes at once: the first three, and each other one alone."""
    first = COLOUR_CHANNELS if count >= COLOUR_CHANNELS else 1
    return [slice(*span) for span in pairwise([0, *range(first, count + 1)])]
