"""Opponent colours: an orthonormal change of channels, so white noise stays white."""

import numpy as np

from bksvd_cli.frames import Doubles, Floats


def cosines(count: int) -> Floats:
    """The orthonormal DCT-II, a frequency a row."""
    rows = np.cos(np.pi * np.outer(np.arange(count), np.arange(count) + 0.5) / count)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def opponent_basis(sigmas: Doubles) -> Doubles:
    """The rotation (channels, channels) for channels that were divided by their noise `sigmas`.

    Its first row is the direction of grey, which holds most of the picture. With equal noise the
    rows are (1, 1, 1), (1, 0, -1) and (1, -2, 1), normalised.
    """
    basis, triangle = np.linalg.qr(cosines(len(sigmas)).T * (sigmas.min() / sigmas)[:, None])
    return (basis * np.sign(triangle.diagonal())).T
