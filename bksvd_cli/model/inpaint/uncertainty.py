"""How far each filled sample may lie from the truth.

The posterior takes its covariance from the estimate, which is smoother than the truth, and most so
where much is missing. `tests/benchmarks/refit.py` refits the correction.
"""

import numpy as np

from bksvd_cli.frames import Flags, Floats
from bksvd_cli.model.inpaint.conditioning import PixelPosterior
from bksvd_cli.model.pyramid import box_means

SPREAD_WEIGHT = 0.5
EXPONENT = 1.12
FACTOR = 0.73
GROWTH = 0.9  # The logarithm of the further factor where all of 3x3 pixels are missing.


def error_variance(
    posterior: PixelPosterior, seen: Flags, wanted: Flags, coarse: Floats | None
) -> Floats:
    """(channels, height, width), and 0 where nothing was filled.

    Args:
        coarse: the same for the fill at half the size, doubled.
    """
    own = (posterior.variance + SPREAD_WEIGHT * posterior.spread) ** EXPONENT
    own *= FACTOR * np.exp(GROWTH * box_means(~seen, 3)[wanted])
    variance = np.zeros((len(own), *seen.shape), np.float32)
    variance[:, wanted] = own if coarse is None else own + coarse[:, wanted]
    return variance
