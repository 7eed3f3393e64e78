"""One channel's sample: what in it can show noise, where it is clipped, and its white level."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Samples
from bksvd_cli.model.noise.blocks import Blocks
from bksvd_cli.model.noise.clipping import variance_left
from bksvd_cli.model.noise.flat import (
    FEWEST_FLAT,
    SIDE,
    band_powers,
    brightness_bins,
    flat_variance,
    without_stripes,
)

Limits = tuple[float, float] | None

MOST_BLOCKS = 11_000  # Enough for 1% even when only a tenth of them are flat.
BRIGHTNESS_BINS = 14
MOST_CLIPPED = 0.3  # Where a larger share is clipped, too little noise is left to measure.
CHANCE_CLIPPED = 0.1  # A block with this much over twice the usual share touches a saturated area.
PILE = 0.002  # An extreme value that this share of the samples have is a limit.
LEAST_PLAUSIBLE = 0.1  # Of the blocks that vary. Type on clean paper leaves fewer.
FEWEST_LEVELS = 32  # Fewer distinct values are counts or inks, not a rounded scale.
VALUES_SORTED = 10_000  # To find the step between stored values.


@dataclass(frozen=True)
class Survey:
    """One channel's blocks, reduced to a few numbers each.

    Attributes:
        low, high: mean power in the lower and the higher frequencies.
        usable: the block may hold noise: it varies, and not far more than the gauge allows.
        bins: which range of brightness each block is in.
        black, white: the values at which the channel is clipped, if it is.
        at_black, at_white: each block's share of samples at those values.
        quantum: the step between stored values; 0 if they are continuous.
        rounding: the variance that those steps add, which compression can hide.
    """

    means: Doubles
    low: Doubles
    high: Doubles
    usable: Flags
    bins: np.ndarray
    black: float | None
    white: float | None
    at_black: Doubles
    at_white: Doubles
    quantum: float
    rounding: float

    def only(self, plausible: Flags) -> "Survey":
        """Without the other blocks; and without any if the few that are left are chance."""
        usable = self.usable & plausible
        usable &= usable.sum() >= LEAST_PLAUSIBLE * self.usable.sum()
        return replace(
            self, usable=usable, bins=brightness_bins(self.means, usable, BRIGHTNESS_BINS)
        )

    @cached_property
    def unclipped(self) -> "Survey":
        """With the power that clipping took given back."""
        return self._corrected(self.at_white + self.at_black)

    @cached_property
    def unsaturated(self) -> "Survey":
        """Corrected at saturation only: zeros among photon counts are true values."""
        return self.unclipped if self.black is None else self._corrected(self.at_white)

    def _corrected(self, shares: Doubles) -> "Survey":
        if not shares.any():
            return self
        # A block's own share follows its noise, so take that of the flat blocks like it.
        typical = np.zeros_like(shares)
        for members in self.by_brightness:
            quiet = members[self.low[members] <= np.median(self.high[members])]
            quiet = quiet if len(quiet) else members
            typical[members] = shares[quiet].mean()
        usable = self.usable & (typical < MOST_CLIPPED) & (shares < 2 * typical + CHANCE_CLIPPED)
        left = variance_left(typical)
        usable = usable if usable.sum() >= FEWEST_FLAT else self.usable
        return replace(self, low=self.low / left, high=self.high / left, usable=usable)

    @property
    def middle(self) -> float:
        return float(np.median(self.means))

    @cached_property
    def by_brightness(self) -> list[np.ndarray]:
        """The usable blocks of each range of brightness that has any."""
        members = (np.flatnonzero(self.usable & (self.bins == k)) for k in range(BRIGHTNESS_BINS))
        return [indices for indices in members if len(indices)]

    def variance(self) -> float:
        """The variance of the noise if it is white and the same at every brightness."""
        if not self.usable.any():
            return 0.0
        low, high = self.low[self.usable], self.high[self.usable]
        plain = without_stripes(low, high)
        variance, _ = flat_variance(low[plain], high[plain])
        return max(variance, self.rounding)


def survey(blocks: Blocks, channel: int, limits: Limits) -> Survey:
    samples, means = blocks.samples[channel], blocks.means[channel]
    low, high = (power * blocks.unit**2 for power in band_powers(blocks.coefficients[channel]))
    values = np.unique(samples.ravel()[:: samples.size // VALUES_SORTED | 1]).astype(np.float64)
    (black, at_black), (white, at_white) = (
        _pile(samples, extreme, limits) for extreme in (samples.min(), samples.max())
    )
    usable = low + high > 0
    if len(values) <= 2 and at_black.mean() + at_white.mean() == 1:
        usable[:] = False  # Black and white alone: a drawing, a mask or a halftone.
    quantum = _quantum(values)
    rounding = quantum**2 / 12 if len(values) >= FEWEST_LEVELS else 0
    return Survey(
        means, low, high, usable, brightness_bins(means, usable, BRIGHTNESS_BINS),
        black, white, at_black, at_white, quantum, rounding,
    )  # fmt: skip


def _pile(samples: Samples, extreme: float, limits: Limits) -> tuple[float | None, Doubles]:
    """`extreme` if the samples are clipped there, as at 4095 in 16 bits; each block's share."""
    there = samples == extreme
    if extreme in (limits or ()) or np.count_nonzero(there) > max(PILE * there.size, SIDE**2):
        return float(extreme), np.count_nonzero(there, axis=1) / there.shape[1]
    return None, np.zeros(len(samples))


def _quantum(values: Doubles) -> float:
    """The step of the lattice that the sorted, distinct values lie on, or 0."""
    gaps = np.diff(values)
    if not len(gaps) or len(values) > VALUES_SORTED // 2:
        return 0.0
    steps = gaps[: SIDE**2] / gaps.min()
    return float(gaps.min()) if np.allclose(steps, steps.round(), atol=0.01) else 0.0
