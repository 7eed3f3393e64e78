"""From the refiner's variance to the standard deviations that are reported."""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats
from bksvd_cli.model.blurs import wide_blur
from bksvd_cli.restore.denoise.preparing import Refinement

PROCESSED = 1.25  # The refiner learned from simulated cameras, and is too sure of real ones.
# On a wide empty ground, much of the refiner's variance stands for the rare faint thing that was
# lost, and the other errors are smaller. A factor goes by the typical deviation over a wide blur.
EMPTY_WIDTH, DEVIATIONS, FACTORS = 32.0, (0.08, 0.14), (0.7, 1.0)
OWN_SHARE = 0.5  # Or by this much of a pixel's own, so that what stands on the ground is spared.


class Errors(NamedTuple):
    """In the file's units.

    Attributes:
        std: nine errors in ten are within 1.645 of it.
        most: that of the noise, or `std` if that is more.
    """

    std: Floats
    most: Floats

    @classmethod
    def of(cls, refinement: Refinement, variance: Floats) -> "Errors":
        """`variance` is in units of the noise."""
        typical = np.exp(wide_blur(np.log(variance[0]), EMPTY_WIDTH) / 2)
        typical = np.maximum(typical, OWN_SHARE * np.sqrt(variance))
        variance = variance * np.square(np.interp(typical, DEVIATIONS, FACTORS), dtype=np.float32)
        std = refinement.stds_for(variance + refinement.stabiliser.returned_variance)
        std *= PROCESSED if refinement.stabiliser.group.is_correlated else 1
        return cls(std, np.maximum(std, refinement.stds_for(np.ones_like(variance))))
