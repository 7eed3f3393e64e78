"""Opponent colours: an orthonormal change of channels, so white noise stays white."""

import numpy as np

from bksvd_cli.frames import Doubles


def opponent_basis(sigmas: Doubles) -> Doubles:
    """The rotation (channels, channels) for channels that were divided by their noise `sigmas`.

    Its first row is the direction of grey, which holds most of the picture. With equal noise the
    rows are (1, 1, 1), (1, 0, -1) and (1, -2, 1), normalised.
    """
    count = len(sigmas)
    cosines = np.cos(np.outer(np.arange(count) + 0.5, np.arange(count)) * np.pi / count)
    basis, triangle = np.linalg.qr(cosines * (sigmas.min() / sigmas)[:, None])
    return (basis * np.sign(triangle.diagonal())).T
