"""Noise as a function of brightness, and the change of scale that makes it even."""

import math
from dataclasses import dataclass

import numpy as np

from bksvd_cli.frames import Doubles

ANSCOMBE = 3 / 8  # Added to a count before its square root is taken.


@dataclass(frozen=True)
class Curve:
    """The variance of one channel's noise: straight between knots, and level beyond them.

    Attributes:
        levels: the knots' brightness, rising. White noise has one knot.
        variances: the variance at each.
        gain: for photon noise, the units a photon. The variance then rises from the only knot with
            that slope, without end.
    """

    levels: tuple[float, ...]
    variances: tuple[float, ...]
    gain: float = 0.0

    @classmethod
    def even(cls, variance: float, level: float = 0.0) -> "Curve":
        return cls((float(level),), (float(variance),))

    @property
    def is_even(self) -> bool:
        return len(self.levels) == 1 and not self.gain

    def scaled(self, factor: float) -> "Curve":
        """For noise that is `factor` times as strong."""
        square = float(factor) ** 2
        return Curve(
            self.levels, tuple(float(v) * square for v in self.variances), self.gain * square
        )

    def variance(self, values: Doubles) -> Doubles:
        above = np.maximum(values - self.levels[0], 0, dtype=np.float64)  # A square's range.
        return np.interp(values, self.levels, self.variances) + self.gain * above

    def deviation(self, values: Doubles) -> Doubles:
        """How many units make one step of the stabilised scale, at each brightness."""
        return np.sqrt(self.variance(values) + ANSCOMBE * self.gain**2)

    def stabilise(self, values: Doubles) -> Doubles:
        """To the scale on which the noise has variance 1: the integral of 1 / deviation.

        For photon noise this is the generalised Anscombe transform (Murtagh, Starck and Bijaoui,
        1995). Departure: it goes on in a straight line below the darkest level instead of being
        cut off, so that no value is lost.
        """
        levels, deviations, steps, _ = self._knots()
        if self.is_even:
            return (values - self.levels[0]) / float(deviations[0])
        knot = _segment(levels, values)
        return steps[knot] + 2 * (values - levels[knot]) / (
            self.deviation(values) + deviations[knot]
        )

    def unstabilise(self, stable: Doubles) -> Doubles:
        """The exact inverse of `stabilise`."""
        levels, deviations, steps, slopes = self._knots()
        if self.is_even:
            return stable * float(deviations[0]) + self.levels[0]
        knot = _segment(steps, stable)
        past = stable - steps[knot]
        return levels[knot] + past * (deviations[knot] + slopes[knot] * np.maximum(past, 0) / 4)

    def expected(self, stable: Doubles) -> Doubles:
        """The brightness whose noisy values have the mean `stable` once stabilised.

        The closed form of the exact unbiased inverse (Makitalo and Foi, 2011 and 2013), with
        D = 2 deviation / gain, exceeds the algebraic one by this many photons::

            1/4 + sqrt(3/2) / (4 D) - 11 / (8 D^2) + 5 sqrt(3/2) / (8 D^3)
        """
        values = self.unstabilise(stable)
        if not self.gain:
            return values
        inverse, root = self.gain / (2 * self.deviation(values)), math.sqrt(3 / 2)
        photons = 1 / 4 + inverse * (root / 4 + inverse * (5 * root / 8 * inverse - 11 / 8))
        return values + self.gain * photons

    def _knots(self) -> tuple[Doubles, Doubles, Doubles, Doubles]:
        """Each knot's level, deviation and stabilised value, and the variance's slope after it."""
        levels = np.array(self.levels)
        deviations, widths = self.deviation(levels), np.diff(levels)
        steps = np.append(0, np.cumsum(2 * widths / (deviations[1:] + deviations[:-1])))
        return levels, deviations, steps, np.append(np.diff(self.variances) / widths, self.gain)


def _segment(knots: Doubles, values: Doubles) -> np.ndarray | int:
    return np.searchsorted(knots[1:], values) if len(knots) > 1 else 0
