"""Banding: an offset on each line of a plane. Lines are rows here; columns come transposed.

The step from one line to the next is measured in several strips. What the strips agree on, line
after line, is banding. A horizon is one large step, and type is steps on which they disagree.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bksvd_cli.frames import Doubles, Samples

STRIPS = 16
NEARBY = 15  # Lines over which a strip's reliability, and the scene's own steps, are judged.
TREND = 65  # Lines. A slope that lasts so long is shading.
FEWEST_LINES = 24  # With fewer, a few real edges look like banding.
MAD = 1.4826  # From the median absolute value to a Gaussian's standard deviation.
CLEAR = 2.0  # Banding is reported from steps this many times their error,
FAINTEST = 0.1  # and from this share of the noise.
AGREEMENT = 0.15  # A correlation of signs. Banding that is barely evident gives twice as much.
WHITE = 0.35  # Neighbouring offsets that correlate more than this may be layers of the scene.
MOST_CORRELATION = 0.8
OUTLIER = 3.5  # Standard deviations, from which a step belongs to the scene.
LARGEST = 1e6  # Times the usual step. Fill values must not overflow.
ROUNDS = 4
LONGEST_PITCH, PERIODS = 128, 8  # Of lines of type: in pixels, and how many each way are compared.
PLAIN_SHARE = 0.3  # Of the lines: those with the least detail give the strength of the banding.
BUSY = 0.01  # Of the squared spread that detail adds to a line: how far it may bias its step.
GROWTH = 2.0  # A round explains part of the scene away, so what it leaves counts this much.


def may_be_banded(plane: Samples) -> bool:
    """A quick test that spares most planes the whole measurement.

    Alternate strips vote on whether a line is brighter than both lines beside it. In noise the two
    counts are unrelated, and banding that could be evident makes them agree.
    """
    length = plane.shape[1] // STRIPS
    if not length or len(plane) < FEWEST_LINES:
        return True
    plane = plane[:, : STRIPS * length]
    rises = (plane[1:] > plane[:-1]).view(np.int8) - (plane[1:] < plane[:-1]).view(np.int8)
    votes = np.diff(rises, axis=0).reshape(-1, STRIPS // 2, 2, length).sum(axis=1, dtype=np.int8)
    one, other = np.sign(votes.sum(axis=2, dtype=np.int32)).T
    return bool(one @ other >= AGREEMENT * np.count_nonzero(one * other))


class Steps(NamedTuple):
    """From each line to the next; all are (lines - 1, STRIPS), and NaN where nothing was seen.

    Attributes:
        sizes: the interquartile mean of the differences, which passes over the scene's edges.
        spreads: their interquartile range.
    """

    sizes: Doubles
    spreads: Doubles

    @classmethod
    def of(cls, plane: Samples) -> "Steps":
        """`plane` has NaN where it says nothing of the offsets."""
        strips = min(STRIPS, plane.shape[1])
        length = plane.shape[1] // strips
        with np.errstate(over="ignore", invalid="ignore"):
            steps = np.diff(plane[:, : strips * length], axis=0)
        steps = np.sort(steps.reshape(len(steps), strips, length), axis=2)
        counts = np.count_nonzero(~np.isnan(steps), axis=2, keepdims=True)
        first, stop, ranks = counts // 4, counts - counts // 4, np.arange(length)
        total = np.where((ranks >= first) & (ranks < stop), steps, 0).sum(axis=2, dtype=np.float64)
        low, high = (np.take_along_axis(steps, at, 2)[..., 0] for at in (first, stop - 1))
        with np.errstate(invalid="ignore"):
            sizes, spreads = total / (stop - first)[..., 0], np.float64(high) - low
        known = np.isfinite(sizes) & np.isfinite(spreads)
        return cls(np.where(known, sizes, np.nan), np.where(known, spreads, np.nan))


class Banding:
    """What the steps of one plane show.

    Attributes:
        std: the standard deviation of the offsets; 0 if there are none.
        noise: that of the pixels, roughly.
        evident: it is there beyond doubt, and unlike anything in a scene.
    """

    def __init__(self, steps: Steps) -> None:
        self.std, self.noise, self.evident, self._correlation = 0.0, 0.0, False, 0.0
        self._known = np.count_nonzero(~np.isnan(steps.sizes), axis=1) > 1
        if np.count_nonzero(self._known) < 4:
            return
        sizes = steps.sizes[self._known]
        size, spread = (np.median(abs(v[~np.isnan(v)])) for v in (sizes, steps.spreads))
        self._unit = float(max(size, spread))
        if not self._unit:
            return
        self.noise = float(spread) / (1.349 * math.sqrt(2))
        scaled = (
            np.clip(v[self._known], -LARGEST * self._unit, LARGEST * self._unit) / self._unit
            for v in steps
        )
        common, self._variances, busy = _agreed(*scaled)
        # Banding is as strong on plain lines as on busy ones. The scene's steps are not.
        plain = busy <= np.quantile(busy, max(PLAIN_SHARE, min(FEWEST_LINES / len(busy), 1)))
        self._variances += BUSY * np.maximum(busy - 2 * np.median(busy[plain]), 0)
        if pitch := _pitch(np.sign(common - np.median(common)), np.sign(np.diff(busy))):
            common = common - _repeating(common, pitch)
        # Clipped, so that a horizon does not tilt the trend.
        middle = np.median(common)
        reach = OUTLIER * MAD * np.median(abs(common - middle))
        self._steps = common - _running(np.clip(common, middle - reach, middle + reach), TREND)
        overall, double = _variance(self._steps), _variance(self._steps[1:] + self._steps[:-1])
        single = min(overall, (1 + 6 / math.sqrt(plain.sum())) * _variance(common[plain] - middle))
        error = float(np.median(self._variances[plain]))
        if single <= error:
            return
        self._correlation = float(np.clip(double / overall - 1, 0, MOST_CORRELATION))
        self.std = self._unit * math.sqrt((single - error) / (2 * (1 - self._correlation)))
        self.evident = (
            len(common) >= FEWEST_LINES
            and single > CLEAR**2 * error * (1 + FEWEST_LINES / len(common))
            and self.std > FAINTEST * self.noise
            and _turns(self._steps) < (WHITE - 1) / 2 + 1 / math.sqrt(len(common))
            and not pitch
        )

    def offsets(self) -> Doubles:
        """The posterior mean for each line, under a first-order autoregressive prior.

        The scene's own steps count as errors of the measurement. They are sparse and come in runs,
        so their variance is found again from what each round leaves unexplained.
        """
        from scipy.linalg import solveh_banded  # Slow to import, and seldom needed.

        count = len(self._known) + 1
        if not self.std:
            return np.zeros(count)
        variance, correlation = (self.std / self._unit) ** 2, self._correlation
        prior = np.array([[-correlation], [1 + correlation**2]]) * np.ones(count)
        prior[1, [0, -1]] = 1
        prior /= variance * (1 - correlation**2)
        usual = 2 * variance * (1 - correlation) + self._variances
        edges = np.where(np.square(self._steps) > OUTLIER**2 * usual, np.square(self._steps), 0)
        steps, weights, scene = np.zeros(count - 1), np.zeros(count - 1), usual / 16
        steps[self._known] = self._steps
        for _ in range(ROUNDS):
            weights[self._known] = 1 / (self._variances + scene + edges)
            bands = prior.copy()
            bands[0, 1:] -= weights
            bands[1] += np.convolve(weights, [1, 1])
            offsets = solveh_banded(bands, np.convolve(weights * steps, [-1, 1]))
            left = np.square(self._steps - np.diff(offsets)[self._known])
            scene = GROWTH * _running(left * (edges == 0), NEARBY) + 1e-6 * usual
        return self._unit * (offsets - offsets.mean())


def _variance(values: Doubles) -> float:
    """About 0, and without the outliers."""
    return float(MAD * np.median(abs(values))) ** 2


def _agreed(sizes: Doubles, spreads: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Each step as the strips agree on it, its variance, and its squared spread within them.

    Plain strips count most.
    """
    known = ~np.isnan(sizes)
    ordered, counts = np.sort(sizes, axis=1), known.sum(axis=1, keepdims=True)
    middle = sum(np.take_along_axis(ordered, at, 1) for at in ((counts - 1) // 2, counts // 2)) / 2
    sizes = np.where(known, sizes, middle)
    squares = np.square(sizes - middle)
    weights = known / (_running(squares, NEARBY) + squares / 4 + np.median(squares[known]) + 1e-12)
    weights /= weights.sum(axis=1, keepdims=True)
    common = np.sum(weights * sizes, axis=1)
    scatter = np.sum(weights * np.square(sizes - common[:, None]), axis=1) / (counts[:, 0] - 1)
    return (
        common,
        np.maximum(scatter, np.median(scatter) / 2),
        np.nansum(weights * np.square(spreads), axis=1),
    )


def _running(values: Doubles, length: int) -> Doubles:
    """Means along the first axis."""
    padding = [(length // 2, length // 2)] + [(0, 0)] * (values.ndim - 1)
    return sliding_window_view(np.pad(values, padding, "symmetric"), length, axis=0).mean(axis=-1)


def _pitch(steps: Doubles, changes: Doubles) -> int:
    """A period that the steps share with the lines' detail, as in type or a weave; else 0."""
    lags = np.arange(3, min(len(changes) // 5, LONGEST_PITCH))
    both = np.minimum(
        *(np.correlate(v, v, "full")[len(v) - 1 + lags] / len(v) for v in (steps, changes))
    )
    return int(lags[both.argmax()]) if both.max(initial=0) > 3 / math.sqrt(len(steps)) else 0


def _repeating(steps: Doubles, pitch: int) -> Doubles:
    """For each step, the median of those a few whole periods away."""
    padded = np.pad(steps, PERIODS * pitch, constant_values=np.nan)
    others = sliding_window_view(padded, 2 * PERIODS * pitch + 1)[:, ::pitch]
    return np.nanmedian(np.delete(others, PERIODS, axis=1), axis=1)


def _turns(steps: Doubles) -> float:
    """The correlation of neighbouring steps, from their signs: -1/2 for independent offsets."""
    return math.sin(math.pi / 2 * float(np.mean(np.sign(steps[1:]) * np.sign(steps[:-1]))))
