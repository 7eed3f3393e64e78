"""How the variance grows with brightness: the simplest curve that the flat blocks support."""

import math
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles
from bksvd_cli.model.noise.curve import ANSCOMBE, Curve
from bksvd_cli.model.noise.flat import flat_variance, without_stripes
from bksvd_cli.model.noise.survey import PILE, Survey

FEWEST_FLAT = 10  # A range of brightness with fewer flat blocks is all texture, and says nothing.
FEWEST_RANGES = 3
BLOCK_ERROR = 0.45  # Relative error of one block's variance, allowing for their overlap.
TEXTURE_ERROR = 0.04  # Faint texture adds about this much however many blocks there are.
CLIPPING_ERROR = 1.0  # Correcting for clipping is uncertain by about the share clipped.
EVEN_TOLERANCE = 0.12  # A variance this close denoises as well as the true one.
SIGNIFICANT = 4.0  # A gain in the sum of squared standard errors that chance seldom gives.
COUNTS_TOLERANCE = 0.12  # How near the variance must be to the mean for values to be counts.
USUAL_SLOPE, USUAL_BEND = 0.5, 0.15  # Of the variance's logarithm, from point to point.
FIT_ROUNDS = 4


class Points(NamedTuple):
    """The variance measured at several levels of brightness, with its relative error."""

    levels: Doubles
    variances: Doubles
    errors: Doubles

    def squared_errors(self, curve: Curve) -> Doubles:
        """In logarithms. Less than a photon makes no difference once the noise is stabilised."""
        measured = self.variances + ANSCOMBE * curve.gain**2
        return np.log(measured / curve.deviation(self.levels) ** 2) ** 2

    def distance(self, curve: Curve) -> float:
        """The curve's typical relative error."""
        return float(np.sqrt(np.average(self.squared_errors(curve), weights=self.errors**-2)))

    def misfit(self, curve: Curve) -> float:
        """The sum of the squared standard errors."""
        return float(np.sum(self.squared_errors(curve) / self.errors**2))


class Candidates(NamedTuple):
    """What the flat blocks allow, from the simplest up. Texture may have misled the later two.

    Attributes:
        photons: a rising line; `even` if there is none.
        evident: the flat blocks speak for that line, and against `even`.
    """

    even: Curve
    photons: Curve
    free: Curve
    evident: bool = False


def even_curve(survey: Survey) -> Curve:
    return Curve.even(survey.unclipped.variance(), survey.middle)


def fit_curves(survey: Survey) -> Candidates:
    even = even_curve(survey)
    points = _measure(survey.unclipped)
    # Zeros among photon counts look like clipping and are not, so both readings are tried.
    as_stored = points if survey.at_black.mean() < PILE else _measure(survey.unsaturated)
    free = free_curve(as_stored) if len(as_stored.levels) > 1 else even
    for counts in _count_curves(survey) if len(as_stored.levels) else ():
        # An even sky fits both. That its variance is its mean is then no chance.
        tolerance = np.clip(as_stored.distance(even), 2 * TEXTURE_ERROR, COUNTS_TOLERANCE)
        if as_stored.distance(counts) < tolerance:
            return Candidates(even, counts, free, evident=True)
    if len(as_stored.levels) < 2:
        return Candidates(even, even, even)
    readings = [reading for reading in (as_stored, points) if len(reading.levels) > 1]
    lines = [(_line(reading), reading) for reading in readings]
    line, reading = min(lines, key=lambda pair: pair[1].distance(pair[0]))
    if not line.gain:
        return Candidates(even, even, free)
    best = readings[-1]
    # Over a narrow range of brightness, photon noise is nearly even. It still points at zero.
    zero = line.levels[0] - line.variances[0] / line.gain
    from_zero = abs(zero) < reading.levels[0]
    uneven = best.distance(even) > EVEN_TOLERANCE or from_zero
    return Candidates(
        even, line, free, uneven and best.misfit(even) > reading.misfit(line) + SIGNIFICANT
    )


def bold_line(survey: Survey) -> Curve | None:
    """Through the quietest blocks of each range of brightness, if most ranges have no flat ones.

    In bright data little is flat, and yet a lens leaves the finest detail to the noise.
    """
    points = _measure(survey.unclipped, fewest=0)
    if len(points.levels) <= max(2 * len(_measure(survey.unclipped).levels), FEWEST_RANGES):
        return None
    return line if (line := _line(points)).gain else None


def free_curve(points: Points) -> Curve:
    """Through the points, each drawn towards its neighbours by as much as it is uncertain."""
    levels, logs = points.levels, np.log(points.variances)
    slopes = np.diff(np.eye(len(levels)), axis=0)
    bends, weights = np.diff(slopes, axis=0), points.errors**-2
    stiffness = bends.T @ bends / USUAL_BEND**2 + slopes.T @ slopes / USUAL_SLOPE**2
    logs = np.linalg.solve(np.diag(weights) + stiffness, weights * logs)
    return Curve(tuple(levels.tolist()), tuple(np.exp(logs).tolist()))


def _measure(survey: Survey, fewest: int = FEWEST_FLAT) -> Points:
    rows = []
    for members in survey.by_brightness:
        members = members[without_stripes(survey.low[members], survey.high[members])]
        low = survey.low[members]
        variance, flat = flat_variance(low, survey.high[members])
        if flat >= fewest and variance:
            flat = max(flat, FEWEST_FLAT)
            level = survey.means[members][np.argsort(low)[:flat]].mean()
            texture = TEXTURE_ERROR * np.sqrt(len(members) / (2 * flat))  # Noise alone: half flat.
            clipped = CLIPPING_ERROR * survey.at_white[members].mean()
            rows.append((level, variance, math.hypot(BLOCK_ERROR / flat**0.5, texture, clipped)))
    return Points(*np.reshape(rows, (-1, 3)).T)


def _line(points: Points) -> Curve:
    """Variance = gain * (level - zero), by least squares in relative terms."""
    above, fitted = points.levels - points.levels[0], points.variances
    for _ in range(FIT_ROUNDS):
        # Texture only ever adds, so a point far above the line counts for less.
        excess = np.maximum(points.variances / fitted - 1, 0)
        weights = 1 / (fitted * np.hypot(points.errors, excess / 2))
        # `full`, or a range without any noise would make NumPy warn.
        (gain, darkest), *_ = np.polyfit(above, points.variances, 1, w=weights, full=True)
        fitted = np.maximum(darkest + gain * above, points.variances / 2)
    if gain <= 0:
        return Curve.even(np.median(points.variances))
    # The line is trusted down to half of the least variance that was seen.
    floor = max(darkest / 2 - gain**2, 0)
    return Curve(
        (float(points.levels[0] + (floor - darkest) / gain),), (float(floor),), float(gain)
    )


def _count_curves(survey: Survey) -> list[Curve]:
    """The exact curves that hold if the values are whole numbers of photons with no read noise."""
    zeros = [zero for zero in (0.0, survey.black) if zero is not None and survey.quantum]
    return [Curve((zero,), (0.0,), survey.quantum) for zero in zeros]
