"""Noise as the finest detail of flat blocks shows it, which for white noise is all of it.

A block is flat if its lower frequencies hold no more than noise. Its level is read from the higher
ones, which are independent of them, so that choosing the quietest blocks biases nothing.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Floats, Frame, Samples
from bksvd_cli.model.noise.blocks import Blocks, cut_blocks, join_blocks
from bksvd_cli.model.noise.clipping import variance_left

SIDE = 8
MOST_BLOCKS = 11_000  # Enough for 1% even when only a tenth of them are flat.
FEWEST_FLAT = 24  # The quietest blocks stand in, this many or this share, when none is flat.
LEAST_FLAT_SHARE = 0.01
ROUNDS = 12
NORMAL_MAD = 0.6745  # The median size of a standard normal variable.
BRIGHTNESS_BINS = 14
MOST_CLIPPED = 0.3  # Where a larger share is clipped, too little noise is left to measure.
PILE = 0.002  # An extreme value that this share of the samples have is a limit.
DRAWN_TIES = 0.5  # In a drawn block, most pixels equal their neighbour...
DRAWN_TILT = 1.6  # ...and, unlike sparse photons, they favour the low frequencies.
FAINT = 1 / 128  # Of the range: ties among such small steps come from rounding.
CLEAN_MAJORITY = 25  # Noise-free blocks for each flat noisy one that make an image noise-free.
PHOTOGRAPH_SHARE = 0.1
PHOTOGRAPH_DETAIL = 1 / 64  # Of the range: a lens leaves less at the finest scale than type has.
VALUES_SORTED = 20_000
TILT_SHARE = 0.04
MEDIAN_TO_MEAN = 1.04  # For the ratio of two chi-squared variables, of 11 and 28 degrees.
TINY = 1e-12  # Beside a variance of about 1.

_FREQUENCY = np.add.outer(np.arange(SIDE), np.arange(SIDE)).ravel()
_LOW, _HIGH = (_FREQUENCY > 0) & (_FREQUENCY < SIDE), _FREQUENCY >= SIDE
_MIDDLE, _ODD = (_FREQUENCY >= 3) & (_FREQUENCY <= 6), _FREQUENCY % 2 == 1


def _means_of(*bands: Flags) -> Floats:
    return np.stack([band / band.sum() for band in bands], axis=1, dtype=np.float32)


_BAND_MEANS = _means_of(_LOW, _HIGH)
_TILT_MEANS = _means_of(_LOW & _ODD, _LOW & ~_ODD, _MIDDLE & _ODD, _MIDDLE & ~_ODD, _HIGH)


@dataclass(frozen=True)
class Survey:
    """One channel's blocks, reduced to a few numbers each.

    Attributes:
        low, high: mean power in the lower and the higher frequencies.
        usable: the block may hold noise: it is neither constant nor drawn.
        bins: which range of brightness each block is in.
        black, white: the values at which the channel is clipped, if it is.
        at_black, at_white: each block's share of samples at those values.
        quantum: the step between stored values; 0 if they are continuous.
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

    def unclipped(self, *, black: bool) -> "Survey":
        """With the power that clipping took given back: at saturation, and at black if asked."""
        shares = self.at_white + (self.at_black if black else 0)
        if not shares.any():
            return self
        # A block's own share follows its noise, so take that of the quiet blocks like it.
        typical = np.zeros_like(shares)
        for members in self.by_brightness():
            quiet = members[self.low[members] <= 2 * np.median(self.high[members])]
            quiet = quiet if len(quiet) else members
            typical[members] = shares[quiet].mean()
        usable = self.usable & (typical < MOST_CLIPPED) & (shares < 2 * typical + 0.1)
        left = variance_left(typical)
        usable = usable if usable.sum() >= FEWEST_FLAT else self.usable
        return replace(self, low=self.low / left, high=self.high / left, usable=usable)

    @property
    def middle(self) -> float:
        return float(np.median(self.means))

    def by_brightness(self) -> list[np.ndarray]:
        """The usable blocks of each range of brightness that has any."""
        members = (np.flatnonzero(self.usable & (self.bins == k)) for k in range(BRIGHTNESS_BINS))
        return [indices for indices in members if len(indices)]

    def variance(self) -> float:
        """The variance of the noise if it is white and the same at every brightness."""
        if not self.usable.any():
            return 0.0
        return flat_variance(self.low[self.usable], self.high[self.usable])[0]


def white_sigma(
    plane: Samples, unseen: Flags | None = None, limits: tuple[float, float] | None = None
) -> float:
    """The deviation of white noise in a (height, width) plane, in its units; 0 if it has none."""
    frame = Frame(plane[..., None], None if unseen is None else unseen[..., None])
    blocks = join_blocks([cut_blocks(frame, SIDE, MOST_BLOCKS)])
    if blocks is None:
        lost = frame.unseen()
        return neighbour_sigma(plane[... if lost is None else ~lost[..., 0]].ravel().astype(float))
    return math.sqrt(survey(blocks, 0, limits).unclipped(black=True).variance())


def neighbour_sigma(values: Doubles) -> float:
    """For values too few to fill a block: from the bends between neighbours."""
    if len(values) <= SIDE:
        return 0.0
    return float(np.median(np.abs(np.diff(values, 2)))) / (NORMAL_MAD * math.sqrt(6))


def tilt(coefficients: Floats) -> float:
    """The power of the middle frequencies over that of the high ones, in the flattest blocks.

    It is 1 for white noise. The blocks are chosen by one half of their coefficients and measured
    on the other, so that choosing biases nothing.
    """
    lows, middles, high = np.split(np.square(coefficients) @ _TILT_MEANS, [2, 4], axis=1)
    count = min(max(FEWEST_FLAT, int(TILT_SHARE * len(high))), len(high) - 1)
    flattest = np.argpartition(lows, count, axis=0)[:count]
    middle = np.take_along_axis(middles[:, ::-1], flattest, axis=0)
    # Medians, against hot pixels and edges along the axes; the factor makes up for their skew.
    return float(np.median(middle / (high[flattest, 0] + TINY))) * MEDIAN_TO_MEAN


def band_powers(coefficients: Floats) -> tuple[Doubles, Doubles]:
    """Each block's mean power in the lower frequencies, and in the higher ones."""
    low, high = (np.square(coefficients) @ _BAND_MEANS).T.astype(np.float64)
    return low, high


def flat_variance(low: Doubles, high: Doubles) -> tuple[float, int]:
    """The variance that is the mean `high` of the blocks whose `low` is under it; their count."""
    order = np.argsort(low)
    low, high = low[order], high[order]
    means = np.cumsum(high) / np.arange(1, len(high) + 1)
    fewest = min(max(FEWEST_FLAT, int(LEAST_FLAT_SHARE * len(low))), (len(low) + 1) // 2)
    variance, flat = float(np.median(high)), 0
    for _ in range(ROUNDS):
        flat = int(np.searchsorted(low, variance))
        variance = float(means[max(flat, fewest) - 1])
    return variance, flat


def survey(blocks: Blocks, channel: int, limits: tuple[float, float] | None) -> Survey:
    samples, means = blocks.samples[channel], blocks.means[channel]
    low, high = (power * blocks.unit**2 for power in band_powers(blocks.coefficients[channel]))
    values = np.unique(samples.ravel()[:: samples.size // VALUES_SORTED | 1]).astype(np.float64)
    darkest, brightest = samples.min(), samples.max()
    (black, at_black), (white, at_white) = (
        _pile(samples, extreme, limits) for extreme in (darkest, brightest)
    )
    usable = _may_hold_noise(samples, low, high, float(brightest) - float(darkest))
    if len(values) <= 2 and at_black.mean() + at_white.mean() == 1:
        usable[:] = False  # Black and white alone: a drawing, a mask or a halftone.
    return Survey(
        means, low, high, usable, brightness_bins(means, usable, BRIGHTNESS_BINS),
        black, white, at_black, at_white, _quantum(values),
    )  # fmt: skip


def brightness_bins(means: Doubles, usable: Flags, count: int) -> np.ndarray:
    """Ranges halfway between equally wide and equally full, so that rare levels get their own."""
    ordered = np.sort(means[usable])
    if not len(ordered) or ordered[0] == ordered[-1]:
        return np.zeros(len(means), np.intp)
    rank = np.linspace(0, 1, len(ordered))
    place = rank + np.sqrt((ordered - ordered[0]) / (ordered[-1] - ordered[0]))
    edges = ordered[np.searchsorted(place, 2 * np.arange(1, count) / count)]
    return np.searchsorted(edges, means)


def _pile(
    samples: Samples, extreme: float, limits: tuple[float, float] | None
) -> tuple[float | None, Doubles]:
    """`extreme` if the samples are clipped there, as at 4095 in 16 bits; each block's share."""
    there = samples == extreme
    if extreme in (limits or ()) or np.count_nonzero(there) > max(PILE * there.size, SIDE**2):
        return float(extreme), np.count_nonzero(there, axis=1) / there.shape[1]
    return None, np.zeros(len(samples))


def _may_hold_noise(samples: Samples, low: Doubles, high: Doubles, span: float) -> Flags:
    """False for constant and drawn blocks, and for all where those are the rule."""
    usable = low + high > 0
    ties = samples[:, 1:] == samples[:, :-1]
    if np.count_nonzero(ties) > PILE * ties.size:
        sparse = usable & (np.count_nonzero(ties, axis=1) > DRAWN_TIES * ties.shape[1])
        sparse &= low > (FAINT * span) ** 2
        if 2 * np.count_nonzero(low[sparse] > DRAWN_TILT * high[sparse]) > sparse.sum():
            usable &= ~sparse
    if 2 * usable.sum() < len(usable) and usable.any():
        variance, flat = flat_variance(low[usable], high[usable])
        # A photograph on a plain ground has no flat block either if its noise is correlated.
        photograph = usable.mean() > PHOTOGRAPH_SHARE and variance < (PHOTOGRAPH_DETAIL * span) ** 2
        usable &= photograph or CLEAN_MAJORITY * flat > np.count_nonzero(~usable)
    return usable


def _quantum(values: Doubles) -> float:
    """The step of the lattice that the sorted, distinct values lie on, or 0."""
    gaps = np.diff(values)
    if not len(gaps) or len(values) > VALUES_SORTED // 2:
        return 0.0
    steps = gaps[: SIDE**2] / gaps.min()
    return float(gaps.min()) if np.allclose(steps, steps.round(), atol=0.01) else 0.0
