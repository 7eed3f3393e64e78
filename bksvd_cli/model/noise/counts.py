"""Photon noise where many pixels get no photon.

There, flat blocks are the ones that chanced to stay empty, and the gauge takes each photon for a
spot. But so faint a picture has no fine detail beside its noise, so all blocks can be averaged.
"""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Samples
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.flat import SIDE, brightness_bins
from bksvd_cli.model.noise.survey import Survey

DARKER = 0.25  # The share of the blocks that must be dark:
SPARSE = 0.5  # with fewer photons a pixel than this, counting the read noise's variance,
FEW = 8.0  # or than this in whole counts, whose zeros would pass for clipping.
RANGES, FEWEST_BLOCKS = 12, 30
FAINT = 4.0  # Photons a pixel. Up to here, a picture's own detail is negligible.
# The lower frequencies' power over the higher ones': less is a dither, and more is a picture's.
LEAST_TILT, MOST_TILT = 0.8, 2.5
TOLERANCE, STANDARD_ERRORS = 0.12, 5.0  # Of a variance. Blocks overlap, so their errors are shared.
MOST_OFF = 0.5  # Of a variance, however uncertain it is.
MOSTLY = 0.7  # Of the faint ranges, that must fit. The others may hold the wings of stars.
LEAST_RISE = 1.1  # Over the ranges' lower quartile of variance. Two must have it, for a slope.
LEAST_SHOWN = 0.6  # Of a curve's variance: the finest detail of no range can be below its noise.

_RIM = np.pad(np.zeros((SIDE - 2, SIDE - 2), bool), 1, constant_values=True).ravel()
_USES = np.array([1, 2, 2, 1]) / 6  # The weights of a core's rows or columns in its differences.


class _Ranges(NamedTuple):
    """Means over the blocks of each range of brightness.

    Attributes:
        finest: the power of the higher frequencies.
        white: its fine detail could be white noise.
    """

    levels: Doubles
    variances: Doubles
    errors: Doubles
    finest: Doubles
    white: Flags

    def line(self) -> Curve | None:
        levels, variances, errors = (field[self.white] for field in self[:3])
        if len(levels) < 3:
            return None
        surely = variances - STANDARD_ERRORS * errors > LEAST_RISE * np.quantile(variances, 0.25)
        if surely.sum() < 2:
            return None
        weights = variances.min() / (TOLERANCE * variances + STANDARD_ERRORS * errors)
        # `full`, or NumPy would warn of ranges at one level.
        (gain, darkest), *_ = np.polyfit(levels - levels[0], variances, 1, w=weights, full=True)
        zero = float(levels[0] - darkest / gain) if gain > 0 else None
        return None if zero is None else Curve((zero,), (0.0,), float(gain))

    def allow(self, curve: Curve) -> bool:
        """Whether the faint ones have its variance, and all have room for it."""
        wanted = curve.variance(self.levels)
        slack = np.minimum(TOLERANCE * wanted + STANDARD_ERRORS * self.errors, MOST_OFF * wanted)
        near = np.abs(self.variances - wanted) <= slack
        faint = self.white & (wanted < max(FAINT * curve.gain**2, 2 * wanted.min(initial=np.inf)))
        room = self.finest + STANDARD_ERRORS * self.errors >= LEAST_SHOWN * wanted
        return bool(near[faint].sum() > max(MOSTLY * faint.sum(), 1) and room.all())


def is_sparse(curve: Curve, level: float) -> bool:
    return bool(curve.variance(np.array(level)) < SPARSE * curve.gain**2)


def few_photons(samples: Samples, survey: Survey) -> Curve | None:
    """The exact line of one channel's blocks, if they hold few photons."""
    if not survey.usable.any():
        return None
    core = samples.reshape(-1, SIDE, SIDE)[:, 2:-2, 2:-2].astype(np.float64)
    variances = np.square(np.diff(np.diff(core, axis=1), axis=2)).mean(axis=(1, 2)) / 4
    means, darker = np.einsum("bij,i,j->b", core, _USES, _USES), np.quantile(survey.means, DARKER)
    if survey.black is not None and 0 <= darker - survey.black < FEW * survey.quantum:
        # Whole counts follow their line even by chance, so an even field can show it.
        # That match is so unlikely otherwise that it is believed on a steep picture too.
        counts = Curve((survey.black,), (0.0,), survey.quantum)
        if _ranges(survey, survey.means, means, variances, np.inf).allow(counts):
            return counts
    # Hot pixels and sharp stars raise a mean and a variance too, but no block's rim foretells them.
    ranges = _ranges(
        survey, samples[:, _RIM].mean(axis=1, dtype=np.float64), means, variances, MOST_TILT
    )
    line = ranges.line()
    return line if line and is_sparse(line, darker) and ranges.allow(line) else None


def _ranges(
    survey: Survey, keys: Doubles, means: Doubles, variances: Doubles, most_tilt: float
) -> _Ranges:
    unsaturated = survey.at_white == 0
    bins = brightness_bins(keys, unsaturated, RANGES)[unsaturated]
    counts = np.bincount(bins, minlength=RANGES)
    full = counts >= FEWEST_BLOCKS
    unit = float(variances.mean()) or 1.0  # So that squares of variances fit.
    levels, found, squares, low, high = (
        np.bincount(bins, values[unsaturated], RANGES)[full] / counts[full]
        for values in (means, variances, np.square(variances / unit), survey.low, survey.high)
    )
    errors = unit * np.sqrt(np.maximum(squares - np.square(found / unit), 0) / counts[full])
    white = (low > LEAST_TILT * high) & (low / most_tilt < high) & (found > 0)
    return _Ranges(levels, found, errors, high, white)
