"""A tile in the file's units, turned into planes with white noise of variance 1, and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bksvd_cli.frames import Box, Doubles, Flags, Floats, Frame, Samples
from bksvd_cli.model.blurs import blur
from bksvd_cli.model.cells import interleaved
from bksvd_cli.model.noise import gauge, levels
from bksvd_cli.model.noise.bands import Bands, at_pixels, block_means, total_level
from bksvd_cli.model.noise.clipping import variance_left
from bksvd_cli.model.noise.curve import ANSCOMBE
from bksvd_cli.model.noise.model import ChannelGroup
from bksvd_cli.model.noise.stabilising import (
    TONE_WIDTH,
    Stabiliser,
    finite_values,
    rotate,
    spread,
    stable,
)
from bksvd_cli.model.noise.tails import KEPT, taming
from bksvd_cli.model.noise.whitening import FlatWhitening, ShapedWhitening, Whitening
from bksvd_cli.model.pyramid import smooth_fill
from bksvd_cli.model.refiner import RefinerInput
from bksvd_cli.parallel import ordered_map

LEAST_STRENGTH = 1e-3  # Keeps the planes finite.
POWER_STEP = 5  # Pixels between those that a mean of the noise is taken on.
MEAN_WIDTH = 12.0  # What is cut off heavy tails goes back over this blur, so that the mean holds.
MAP_WIDTH = 1.0  # A map that was made from noisy counts must not follow their noise.


@dataclass(frozen=True)
class Prepared:
    """One tile of a group's channels.

    Attributes:
        seen: (height, width); None if all was.
        strengths: for each plane, the factor on its noise.
        tail_power: the mean variance that was cut off the noise's heavy tails.
        given: as in `Preparer`.
        hot: (height, width, channels), the samples that --hot-pixels fills.
    """

    stabiliser: Stabiliser
    whitening: Whitening
    seen: Flags | None
    strengths: Doubles
    tail_power: float
    given: float = 1.0
    hot: Flags | None = None

    @cached_property
    def depth(self) -> Floats:
        """The noise of a stabilised channel; it broadcasts to a plane."""
        stds = self.whitening.stds
        return np.sqrt(np.einsum("cij,cij->ij", stds, stds) / len(self.stabiliser.values))

    def picture(self) -> tuple[Floats, Flags | None]:
        """The white planes as they are coded, and what is seen of them.

        A mosaic is one grey picture again. Its dictionary and its groups follow the filter's
        pattern, and keep detail that its parts, or their differences, would show as noise.
        """
        white, seen = self.whitening.white, self.seen
        if not self.stabiliser.group.is_mosaic:
            return white, seen
        return interleaved(white)[None], None if seen is None else seen.repeat(2, 0).repeat(2, 1)

    def values_for(self, estimate: Floats) -> Samples:
        """The file's values (channels, height, width), for an estimate of the white planes."""
        change = self.whitening.change_for(estimate)
        change[self.strengths <= LEAST_STRENGTH] = 0
        return self.stabiliser.values_after(change, min(float(self.strengths[0]), 1) * self.depth)

    def noise_power(self, values: Samples, box: Box) -> float:
        """The mean variance of the noise in a region, in the file's units, around `values`."""
        some = np.s_[:, box.top : box.bottom : POWER_STEP, box.left : box.right : POWER_STEP]
        planes = np.broadcast_to(self.whitening.stds, self.whitening.white.shape)[some]
        stds = self.stabiliser.stds_of(planes, values[some], stabilised=False)
        return float(np.mean(np.square(stds, dtype=np.float64))) + self.tail_power

    def noise_stds(self) -> Floats:
        """Of each sample, in the file's units."""
        smooth = np.array([blur(plane, TONE_WIDTH) for plane in self.stabiliser.planes])
        around = self.stabiliser.values_after(smooth - self.stabiliser.planes, 0)
        return self.stabiliser.stds_of(self.whitening.stds, around, stabilised=False)


class Refinement:
    """A patch estimate as the refiner takes it, and the way back to the file's units."""

    def __init__(
        self,
        tile: Prepared,
        values: Samples,
        grade: float,
        joint: tuple[Floats, Floats] | None = None,
    ) -> None:
        """`joint` is a stack's estimate of the white planes, with the neighbours' clues."""
        self.stabiliser, self._values = tile.stabiliser, values
        self._units = tile.stabiliser.units_at(values)
        removed = self.towards(tile.stabiliser.values)
        if tile.seen is not None:
            removed *= tile.seen
        unit = tile.depth * np.float32(tile.given * math.sqrt(len(values) / len(tile.strengths)))
        more = (self.towards(tile.values_for(joint[0])), joint[1]) if joint else ()
        self.scene = RefinerInput(
            removed, tile.stabiliser.planes_of(values), unit, tile.whitening.levels, grade, *more
        )

    def towards(self, others: Samples) -> Floats:
        """The step from the estimate to other values, in stabilised planes."""
        steps = np.empty(others.shape, np.float32)
        for index, unit in enumerate(self._units):
            np.divide(
                others[index] - self._values[index], unit, out=steps[index], casting="same_kind"
            )
        return rotate(self.stabiliser.basis, steps)

    def change_for(self, correction: Floats) -> Samples:
        return self.stabiliser.mean_free(
            rotate(self.stabiliser.basis.T, correction * self.scene.unit), self._units
        )

    def stds_for(self, variance: Floats) -> Floats:
        return self.stabiliser.stds_of(np.sqrt(variance) * self.scene.unit, self._values)


@dataclass(frozen=True)
class Preparer:
    """How the noise of one group of channels is found in each tile.

    Attributes:
        contrast: of the series, if the gauge is to read each tile; else the model is followed.
        stack: each frame may have a level of its own.
        given: --sigma over the measured level. `strength` includes it, and the refiner believes it.
        helped: frames are restored with their neighbours.
    """

    group: ChannelGroup
    contrast: gauge.Contrast | None = None
    stack: bool = False
    strength: float = 1.0
    chroma: float = 1.0
    given: float = 1.0
    helped: bool = False

    def prepare(self, frame: Frame, stated: Floats | None = None) -> Prepared:
        """`stated` has each sample's standard deviation, (channels, height, width)."""
        group, (values, seen) = self.group, finite_values(frame, self.group)
        tail_power = _tame(values, group)
        stabiliser, count = Stabiliser(values, group, helped=self.helped), group.noisy_planes
        strengths = np.maximum(
            [self.strength] + [self.strength * self.chroma] * (count - 1), LEAST_STRENGTH
        )
        model = np.array([spectrum.levels for spectrum in group.spectra[:count]])
        depth = None if stated is None else _stated_depth(stated, stabiliser)
        whitening: Whitening
        if group.is_correlated:
            bands = gauge.bands_of(stabiliser.planes)
            local = self._gauged_levels(frame, bands)
            if depth is not None:
                totals = np.sqrt(np.square(total_level(local)).sum(axis=0) / len(values))
                local *= np.sqrt(block_means(np.square(depth))) / totals
            whitening = ShapedWhitening(bands, local, model.max(axis=1), strengths)
        else:
            if depth is None:
                depth = self._gauged_depth(frame, stabiliser, model[:, 0])
            whitening = FlatWhitening(stabiliser.planes, model[:, 0], depth, strengths)
        given = min(max(self.given, LEAST_STRENGTH), 1 / LEAST_STRENGTH)
        return Prepared(stabiliser, whitening, seen, strengths, tail_power, given)

    def _gauged_levels(self, frame: Frame, bands: Sequence[Bands]) -> Floats:
        if self.contrast is None or not (readable := levels.seen_blocks(frame)).any():
            return self._model_levels(bands)
        found = levels.believed(gauge.read_noise(bands, self.contrast), self.contrast.floor)
        return smooth_fill(found, readable)

    def _model_levels(self, bands: Sequence[Bands]) -> Floats:
        height, width = bands[0].shape
        brightness = block_means(bands[0].blurs[0][:height, :width]).astype(np.float64)
        spectra = self.group.spectra[: len(bands)]
        return np.array(
            [np.multiply.outer(s.levels, s.tone.deviation(brightness)) for s in spectra], np.float32
        )

    def _gauged_depth(self, frame: Frame, stabiliser: Stabiliser, model: Doubles) -> Floats | None:
        """None where the model holds throughout."""
        if self.contrast is None or not (readable := levels.seen_blocks(frame)).any():
            return None
        readings = gauge.read_noise(gauge.bands_of(stabiliser.planes), self.contrast)
        left = []
        for channel, values in zip(self.group.channels, stabiliser.values, strict=True):
            share = variance_left(levels.clipped_shares(values, channel.black, channel.white))
            if gain := channel.curve.gain:  # Few photons do not reach variance 1.
                own = channel.curve.variance(
                    block_means(values - channel.mean) + np.float64(channel.mean)
                )
                share = share * own / (own + ANSCOMBE * gain**2 * np.exp(-own / gain**2))
            left.append(share)
        expected = np.mean(model**2) * np.mean(left, axis=0) + self.contrast.floor**2
        excess = smooth_fill(
            (levels.log_level(readings) - np.log(expected) / 2).astype(np.float32), readable
        )
        depths = levels.depths(
            excess, readings.doubts[0], uneven=self.group.uneven, stack=self.stack
        )
        return depths[:1, :1] if not np.ptp(depths) else at_pixels(depths, frame.pixels.shape)


def contrast_of(parts: Sequence[Frame], group: ChannelGroup) -> gauge.Contrast:
    def brightness(part: Frame) -> Bands:
        return Bands(Stabiliser(finite_values(part, group)[0], group).planes[0])

    return gauge.Contrast.of(list(ordered_map(brightness, parts)))


def _tame(values: Samples, group: ChannelGroup) -> float:
    """Cut any heavy tails off the noise, in place. Return about the mean variance that goes."""
    power = 0.0
    for plane, channel in zip(values, group.channels, strict=True):
        if channel.tails:
            change = taming(stable(channel, plane).astype(np.float32), channel.tails)
            cut = channel.curve.unstabilise(channel.curve.stabilise(plane) + change) - plane
            plane += cut - spread(cut, channel.curve.deviation(plane), MEAN_WIDTH)
            power += np.mean(np.square(change) + 2 * KEPT * np.abs(change)) * channel.sigma**2
    return float(power) / len(values)


def _stated_depth(stated: Floats, stabiliser: Stabiliser) -> Floats:
    """A map's level on the stabilised scale, over all channels. Gaps in it are bridged."""
    around = np.array([v - (v[0, 0] + blur(v - v[0, 0], TONE_WIDTH)) for v in stabiliser.values])
    units = stabiliser.units_at(stabiliser.values - around)
    # A unit exceeds the noise of few photons. A map that agrees with the curve must still give 1.
    shares = [
        np.square(std / unit) + ANSCOMBE * np.square(channel.curve.gain / unit)
        for std, unit, channel in zip(stated, units, stabiliser.channels, strict=True)
    ]
    variances = np.mean(shares, axis=0, dtype=np.result_type(stated, stabiliser.values))
    known = np.isfinite(variances)
    variances = (
        smooth_fill(np.where(known, variances, 0), known) if known.any() else np.ones(known.shape)
    )
    return np.sqrt(np.maximum(blur(variances, MAP_WIDTH), LEAST_STRENGTH**2))
