"""Sec. IV: the dense posterior of each patch, and the updates of gamma, lambda and nu.

The noise has variance 1. Eq. 24 inverts a K x K matrix; by Woodbury's identity the P x P matrix C
of eq. 56 gives the same posterior. Its forms cancel in float32, so this is in float64.
"""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles, Floats

BATCH = 8  # Patches worked on at once; their matrices stay in cache.
SWEEPS = 6  # From the pursuit's gammas, 16 change a picture by less than 0.05 dB.
FIRST_GAMMA = 0.1  # Added to every atom's greedy gamma, since eq. 29 never leaves 0.
UNUSED_GAMMA = 0.5  # Nor does it reach 0: an atom below this is counted as not in use.
NEWTON_STEPS = 3  # For eq. 34, from a start that is within a few percent.
LEAST_GAP = 1e-6  # At lambda = 1, eq. 34 has its maximum at infinite nu.


class Dense(NamedTuple):
    """Like `Posterior`, in float64."""

    means: Doubles
    gammas: Doubles
    freedoms: Doubles
    covariance: Doubles


def best_nu(rates: Doubles) -> Doubles:
    """Maximise eq. 34: with a = nu / 2, solve log a - digamma(a) = lambda - 1 - log lambda."""
    from scipy.special import digamma, polygamma

    gap = np.maximum(rates - 1 - np.log(rates), LEAST_GAP)
    a = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(NEWTON_STEPS):
        a -= (np.log(a) - digamma(a) - gap) / (1 / a - polygamma(1, a))
    return 2 * a


def _whiten(designs: Doubles, gammas: Doubles) -> Doubles:
    """D' C^-1, (n_patches, K, P), from which eqs. 68 and 70 are one product each."""
    marginal = designs.mT @ (designs * gammas[..., None]) + np.eye(designs.shape[2])
    return designs @ np.linalg.inv(marginal)


def infer(
    designs: Doubles, patches: Floats, starts: Floats, limits: Doubles, max_atoms: int
) -> Dense:
    """Iterate eqs. 24, 25, 29, 33 and 34.

    Departure: lambda may not pass `limits`, the value that `sequential` holds it at. Unbounded,
    it and the gammas drive each other to infinity and to zero.

    Args:
        designs: (n_patches, K, P), the atoms as each patch sees them (eq. 73).
        patches: (n_patches, P), centred.
        starts: (n_patches, K), the pursuit's gammas.
        max_atoms: at the end, only this many of the largest gammas are kept.
    """
    count = designs.shape[1]
    gammas, nus = starts.astype(np.float64) + FIRST_GAMMA, np.zeros(len(patches))
    for _ in range(SWEEPS):
        rates = np.minimum((nus + 2 * count - 2) / (nus + gammas.sum(axis=1)), limits)
        nus = best_nu(np.maximum(rates, np.finfo(float).eps))
        whitened = _whiten(designs, gammas)
        s, q = np.vecdot(whitened, designs), np.vecdot(whitened, patches[:, None])
        second = (gammas * q) ** 2 + gammas * np.maximum(1 - gammas * s, 0)
        gammas = 2 * second / (1 + np.sqrt(1 + 4 * rates[:, None] * second))
    np.put_along_axis(gammas, np.argsort(-gammas)[:, max_atoms:], 0, axis=1)

    gains = _whiten(designs, gammas) * gammas[..., None]
    explained = np.tensordot(gains, designs * gammas[..., None], ((0, 2), (0, 2)))
    return Dense(
        means=np.vecdot(gains, patches[:, None]),
        gammas=gammas,
        freedoms=np.vecdot(gains, designs).sum(axis=1),
        covariance=np.diag(gammas.sum(axis=0)) - explained,
    )
