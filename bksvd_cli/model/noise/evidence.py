"""The gauge's readings of a sample, and how well a model explains them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Floats, Frame, Samples
from bksvd_cli.kernels.bands import BLOCK
from bksvd_cli.model.colour import opponent_basis
from bksvd_cli.model.noise import gauge, levels
from bksvd_cli.model.noise.bands import block_means, total_level
from bksvd_cli.model.noise.clipping import variance_left
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.flat import brightness_bins
from bksvd_cli.model.noise.model import ChannelGroup, NoiseSpectrum
from bksvd_cli.model.noise.stabilising import centred_values, rotate
from bksvd_cli.model.noise.survey import Survey
from bksvd_cli.model.pyramid import box_means
from bksvd_cli.parallel import ordered_map

LEAST_SIDE, FEWEST_BLOCKS = 24, 16  # The gauge needs this much to see.
RIM = 1  # Blocks. Beside an area without noise, the gauge reads low.
TONES = 6
QUIET = 0.25  # Of the typical level. Below it lies a surround, or the dark part of a counted image.


@dataclass(frozen=True)
class Evidence:
    """The blocks of all parts that were seen and that vary, along the last axis.

    Attributes:
        parts: the readings of each part whole, in multiples of `unit`.
        readings: those of the blocks, of the planes that have noise.
        means: (channels, blocks), in the file's units.
        clipped: (channels, blocks), the share of samples at a limit.
    """

    parts: Sequence[gauge.Readings]
    readings: gauge.Readings
    means: Doubles
    clipped: Floats
    floor: float
    unit: float

    @classmethod
    def of(
        cls, parts: Sequence[Frame], surveys: Sequence[Survey], unit: float
    ) -> "Evidence | None":
        """None if there is too little to see."""
        if min(min(part.pixels.shape[:2]) for part in parts) < LEAST_SIDE:
            return None
        middles = np.array([survey.middle for survey in surveys])
        grey = len(surveys) > 1 and all(map(_is_grey, parts))
        basis = opponent_basis(np.ones(len(surveys))).astype(np.float32)[: 1 if grey else None]

        def split(part: Frame) -> tuple[list[gauge.Bands], Doubles, Floats, Flags]:
            values = centred_values(part, middles, unit)
            bands = gauge.bands_of(rotate(basis, values))
            means = np.array(list(map(block_means, values))) * np.float64(unit)
            means += middles[:, None, None]
            varies = bands[0].powers[0, : means.shape[1], : means.shape[2]] > 0
            known = varies & levels.seen_blocks(part) & ~_constant_blocks(values)
            inner = known & (box_means(known, 2 * RIM + 1) > 1 - 1e-3)
            known = inner if 2 * inner.sum() > known.sum() else known
            return bands, means, _clipped_shares(part, surveys), known

        bands, means, clipped, known = zip(*ordered_map(split, parts), strict=True)
        if sum(map(np.count_nonzero, known)) < FEWEST_BLOCKS:
            return None
        contrast = gauge.Contrast.of([planes[0] for planes in bands])
        read = list(ordered_map(lambda planes: gauge.read_noise(planes, contrast), bands))

        def joined(arrays: Sequence[Samples]) -> Samples:
            return np.concatenate([a[..., k] for a, k in zip(arrays, known, strict=True)], axis=-1)

        readings = gauge.Readings(*map(joined, zip(*read, strict=True)))
        return cls(read, readings, joined(means), joined(clipped), contrast.floor, unit)

    def without_quiet(self) -> "tuple[Evidence, float]":
        """Only the blocks with noise like most of the image's, and the least level among those."""
        totals = np.exp(levels.log_level(self.readings))
        least = QUIET * float(np.quantile(totals, 0.5, weights=totals, method="inverted_cdf"))
        loud = totals > least
        return replace(
            self, readings=gauge.Readings(*(part[..., loud] for part in self.readings)),
            means=self.means[:, loud], clipped=self.clipped[:, loud],
        ), least * self.unit  # fmt: skip

    def finest_at(self, centres: Sequence[Samples | None], counts: Sequence[int]) -> Doubles:
        """The finest band's level at pixels of each part; infinite where those are not known."""
        found = [
            np.full(count, np.inf) if at is None else part.levels[:, 0].max(axis=0)[*at // BLOCK]
            for part, at, count in zip(self.parts, centres, counts, strict=True)
        ]
        return np.concatenate(found, dtype=np.float64) * self.unit

    def tilt(self) -> float:
        """How far the spectrum is from white, in the plane where it is furthest.

        Blocks count by their noise, so that a quiet border does not speak for the picture.
        """
        logs = np.log(self.readings.levels)
        tilts, weights = logs[:, 2:4].mean(axis=1) - logs[:, 0], total_level(self.readings.levels)
        middles = np.quantile(tilts, 0.5, axis=1, weights=weights, method="inverted_cdf")
        return float(np.abs(middles).max())

    def _believed(self) -> Floats:
        return levels.believed(self.readings, self.floor)

    def level(self) -> float:
        """The root mean square noise of a channel."""
        powers = np.square(total_level(self._believed()), dtype=np.float64)
        return float(np.sqrt(powers.mean(axis=1).sum() / len(self.means))) * self.unit

    def plane_levels(self) -> Doubles:
        """Each plane's level if the channels have variance 1."""
        totals = np.zeros(len(self.means))
        totals[: len(self.readings.levels)] = np.median(total_level(self.readings.levels), axis=1)
        return totals / np.sqrt(np.mean(totals**2))

    def _excess(self, curves: Sequence[Curve]) -> Doubles:
        """In logarithms: how much more noise each block has than the curves give it."""
        variances = np.array(list(map(Curve.variance, curves, self.means)))
        # Zeros among photon counts are not clipped, and the curve allows for them.
        variances *= [
            1 + 0 * s if c.gain else variance_left(s)
            for c, s in zip(curves, self.clipped, strict=True)
        ]
        planes = len(self.readings.levels)
        expected = variances.sum(axis=0) / planes / self.unit**2 + self.floor**2
        return levels.log_level(self.readings) - np.log(expected) / 2

    def misfit(self, curves: Sequence[Curve]) -> float:
        """The mean error of the curves' shape, in logarithms."""
        excess = self._excess(curves)
        return float(np.mean(np.abs(excess - np.median(excess))))

    def unevenness(self, curves: Sequence[Curve]) -> tuple[bool, float]:
        """Whether the level varies by place, and then the root mean square factor on the curves."""
        excess = levels.beyond_doubt(self._excess(curves), self.readings.doubts[0])
        if not levels.is_uneven(excess):
            return False, 1.0
        return True, float(np.sqrt(np.mean(np.exp(2 * excess))))

    def spectra(self, group: ChannelGroup) -> tuple[NoiseSpectrum, ...]:
        """Those that the group's curves leave to be explained, each with its curve by tone."""
        stds = [c.curve.deviation(m) for c, m in zip(group.channels, self.means, strict=True)]
        powers = np.square(self._believed() * (self.unit / np.mean(stds, axis=0)))
        brightness = group.brightness(self.means)
        bins = brightness_bins(brightness, np.ones(len(brightness), bool), TONES)
        members = [bins == tone for tone in np.unique(bins)]
        knots = tuple(float(brightness[tone].mean()) for tone in members)
        spectra = [NoiseSpectrum.white(0)] * len(self.means)
        for index, (bands, totals) in enumerate(
            zip(powers, total_level(np.sqrt(powers)) ** 2, strict=True)
        ):
            tone = Curve(
                knots, tuple(float(totals[tone].mean() / totals.mean()) for tone in members)
            )
            spectra[index] = NoiseSpectrum(tuple(np.sqrt(bands.mean(axis=1)).tolist()), tone)
        return tuple(spectra)


def _is_grey(part: Frame) -> bool:
    first, *others = np.moveaxis(part.pixels, -1, 0)
    return all(np.array_equal(first, other, equal_nan=True) for other in others)


def _constant_blocks(values: Floats) -> Flags:
    """Those in which no pixel differs from the one above."""
    changes = np.zeros(values.shape[1:], bool)
    changes[1:] = (values[:, 1:] != values[:, :-1]).any(axis=0)
    return block_means(changes) == 0


def _clipped_shares(part: Frame, surveys: Sequence[Survey]) -> Floats:
    planes = zip(np.moveaxis(part.pixels, -1, 0), surveys, strict=True)
    return np.array([levels.clipped_shares(plane, s.black, s.white) for plane, s in planes])
