"""How the variance grows with brightness: the simplest curve that the flat blocks support."""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.white import Survey, flat_variance

FEWEST_FLAT = 10  # A range of brightness with fewer flat blocks is all texture, and says nothing.
BLOCK_ERROR = 0.45  # Relative error of one block's variance, allowing for their overlap.
TEXTURE_ERROR = 0.04  # Faint texture adds about this much however many blocks there are.
TOLERATED_MISFIT = 0.1  # A curve this close to the variances denoises as well as the true one.
SIGNIFICANT = 2.5  # Mean squared misfit, in standard errors, that chance does not explain.
COUNTS_TOLERANCE = 0.12  # How near the variance must be to the mean for values to be counts.
FIT_ROUNDS = 4


class Points(NamedTuple):
    """The variance measured at several levels of brightness, with its relative error."""

    levels: Doubles
    variances: Doubles
    errors: Doubles

    def misfit(self, curve: Curve) -> float:
        """Above 1 if the curve is off both by more than chance and by enough to matter."""
        fitted = np.maximum(curve.variance(self.levels), self.variances / 100)
        squares, weights = np.log(self.variances / fitted) ** 2, self.errors**-2
        size = np.average(squares, weights=weights) / TOLERATED_MISFIT**2
        return float(min(size, np.mean(squares * weights) / SIGNIFICANT))


def fit_curve(survey: Survey, *, photons: bool = False) -> Curve:
    """Even noise, else photon noise, else a free curve. `photons` skips the first and the last."""
    level = float(np.median(survey.means))
    if not survey.usable.any():
        return Curve.even(0, level)
    counts = _as_counts(survey)
    if counts is not None:
        return counts
    unclipped = survey.unclipped(black=True)
    even, points = Curve.even(unclipped.variance(), level), _measure(unclipped)
    if len(points.levels) < 2 or (points.misfit(even) <= 1 and not photons):
        return even
    # Zeros among photon counts look like clipping and are not, so try both readings.
    readings = [_measure(survey.unclipped(black=False)), points]
    lines = [(_line(reading), reading) for reading in readings if len(reading.levels) > 1]
    line, reading = min(lines, key=lambda pair: pair[1].misfit(pair[0]))
    if photons or (line.gain and reading.misfit(line) <= 1):
        return line if line.gain else even
    return free_curve(readings[0] if len(readings[0].levels) > 1 else points)


def free_curve(points: Points) -> Curve:
    """Through the points, each drawn towards its neighbours by as much as it is uncertain."""
    levels, logs = points.levels, np.log(points.variances)
    slopes = np.diff(np.eye(len(levels)), axis=0)
    bends, weights = np.diff(slopes, axis=0), points.errors**-2
    stiffness = bends.T @ bends / 0.15**2 + slopes.T @ slopes / 0.5**2
    logs = np.linalg.solve(np.diag(weights) + stiffness, weights * logs)
    return Curve(tuple(levels.tolist()), tuple(np.exp(logs).tolist()))


def _measure(survey: Survey) -> Points:
    rows = []
    for members in survey.by_brightness():
        low = survey.low[members]
        variance, flat = flat_variance(low, survey.high[members])
        if flat >= FEWEST_FLAT:
            level = survey.means[members][np.argsort(low)[:flat]].mean()
            rows.append((level, variance, np.hypot(BLOCK_ERROR / np.sqrt(flat), TEXTURE_ERROR)))
    return Points(*np.reshape(rows, (-1, 3)).T)


def _line(points: Points) -> Curve:
    """Variance = gain * (level - zero), by least squares in relative terms."""
    above, fitted = points.levels - points.levels[0], points.variances
    for _ in range(FIT_ROUNDS):
        # Texture only ever adds, so a point far above the line counts for less.
        excess = np.maximum(points.variances / fitted - 1, 0)
        gain, darkest = np.polyfit(
            above, points.variances, 1, w=1 / (fitted * np.hypot(points.errors, excess / 2))
        )
        fitted = np.maximum(darkest + gain * above, points.variances / 2)
    if gain <= 0:
        return Curve.even(np.median(points.variances))
    # The line is trusted down to half of the least variance that was seen.
    floor = max(darkest / 2 - gain**2, 0)
    return Curve(
        (float(points.levels[0] + (floor - darkest) / gain),), (float(floor),), float(gain)
    )


def _as_counts(survey: Survey) -> Curve | None:
    """The exact curve, if the values are whole numbers of photons with nothing added."""
    if not survey.quantum:
        return None
    points = _measure(survey.unclipped(black=False))
    for zero in (0.0, survey.black):
        if zero is not None and len(points.levels) and points.levels[0] > zero:
            curve = Curve((zero,), (0.0,), survey.quantum)
            ratios = np.log(points.variances / curve.variance(points.levels))
            if np.average(np.abs(ratios), weights=points.errors**-2) < COUNTS_TOLERANCE:
                return curve
    return None
