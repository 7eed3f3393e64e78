"""How far each filled sample may lie from the truth."""

import numpy as np

from bksvd_cli.frames import Flags, Floats, Indices
from bksvd_cli.model.holes.conditioning import Posterior


def error_variance(
    posterior: Posterior, seen: Flags, wanted: Flags, depth: Indices, coarse: Floats | None
) -> Floats:
    """(channels, height, width), and 0 where nothing was filled."""
    variance = np.zeros((len(posterior.scaled), *seen.shape), np.float32)
    variance[:, wanted] = posterior.scaled + posterior.spread
    return variance
