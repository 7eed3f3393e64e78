"""How far each restored sample may lie from the truth."""

import numpy as np

from bksvd_cli.frames import Floats
from bksvd_cli.model.schedules import Schedule


def error_variance(observed: Floats, pilot: Floats, result: Floats, schedule: Schedule) -> Floats:
    """The variance of the result's error, in units of the noise's: a first, uncalibrated guess."""
    return np.square(result - pilot) + np.float32(1 / 16)
