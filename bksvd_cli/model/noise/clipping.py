"""What clipping at black and at saturation does to Gaussian noise, and how to undo it."""

import math
from functools import cache

import numpy as np

from bksvd_cli.frames import Doubles, Samples

REACH = 4.0  # Standard deviations from a limit beyond which clipping has no effect.


@cache
def _clipped_normal() -> tuple[Doubles, Doubles, Doubles, Doubles]:
    """For z + n clipped at 0, with n standard normal: z, the share clipped, mean and variance."""
    z = np.linspace(-REACH, REACH, 161)
    clipped = np.array([math.erfc(value / math.sqrt(2)) / 2 for value in z])
    density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    mean = z * (1 - clipped) + density
    return z, clipped, mean, (z**2 + 1) * (1 - clipped) + z * density - mean**2


def variance_left(clipped_share: Samples) -> Doubles:
    """The share of its variance that noise keeps when that share of it is clipped on one side."""
    _, clipped, _, variance = _clipped_normal()
    return np.interp(clipped_share, clipped[::-1], variance[::-1])


def share_clipped(distances: Samples) -> Doubles:
    """How much of the noise a limit clips, this many standard deviations away."""
    z, clipped, _, _ = _clipped_normal()
    return np.interp(distances, z, clipped, right=0)


def unclip(values: Doubles, limit: float, inward_sigma: float | Samples) -> Doubles:
    """Turn means of clipped noisy values into the values themselves (Foi, 2009).

    `inward_sigma` is the noise at the limit: positive at black, negative at saturation.
    """
    z, _, mean, _ = _clipped_normal()
    distance = (values - limit) / inward_sigma
    near = (distance > 0) & (distance < REACH)
    result = values.copy()
    result[near] = limit + np.broadcast_to(inward_sigma, near.shape)[near] * np.interp(
        distance[near], mean, z
    ).clip(min=0)
    return result
