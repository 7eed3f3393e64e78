"""From frames to a noise model: no more than the evidence supports."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Frame, Samples
from bksvd_cli.model.noise import grain, white
from bksvd_cli.model.noise.blocks import Blocks, cut_blocks, join_blocks
from bksvd_cli.model.noise.brightness import fit_curve
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.record import Bundle, Channel, Grain
from bksvd_cli.model.noise.white import Survey
from bksvd_cli.settings import NoiseKind

Limits = tuple[float, float] | None

WHITE_TILT = 1.4  # Low over high frequencies' power in flat blocks, up to which noise is white.
MILD_TILT = 3.5  # Up to here the finest detail still shows how noise depends on brightness.
EQUAL_PLANES = 0.15  # Planes whose levels differ less come from independent channels.
SHARED_WITH_COLOUR = 0.7  # Brightness noise is white if the colour's is, and is this strong.
GREY = 0.02  # Colour noise below this share of the brightness noise: a grey picture saved as RGB.
LEAST_VARYING = 0.25  # Of the blocks, for a colour plane to be measured at all.
FEWEST_PHOTONS = 2.0  # With fewer, stabilised noise is neither even nor Gaussian.
LEAST_PLANE = 0.1  # Of the brightness noise; a plane without noise cannot be scaled to variance 1.
MOST_CLIPPED = MOST_CONSTANT = 0.3  # Of a block.
HARDLY_CLIPPED = 0.02  # Clipping quietens a block, which matters if the quietest speak for all.
COARSE_QUANTUM = 1.5  # Noise under this many steps of the stored values is not Gaussian at a limit.


class Plane(NamedTuple):
    """Brightness or a colour difference: its noise at the finest scale, and `white.tilt`."""

    level: float
    tilt: float
    present: bool


@dataclass
class Sample:
    """Blocks of some channels, gathered frame by frame so that only one frame is held at a time."""

    kind: NoiseKind
    small: list[Samples] = field(default_factory=list)
    large: list[Samples] = field(default_factory=list)
    scraps: list[Frame] = field(default_factory=list)  # Frames with too few pixels for a block.

    def add(self, frame: Frame, share: float) -> None:
        self.small.append(cut_blocks(frame, white.SIDE, int(share * white.MOST_BLOCKS)))
        if self.kind in (NoiseKind.AUTO, NoiseKind.CORRELATED):
            self.large.append(cut_blocks(frame, grain.SIDE, int(share * grain.MOST_BLOCKS)))
        if not self.small[-1].size and not self.scraps:
            self.scraps.append(frame)

    def split(self) -> Iterable["Sample"]:
        """A sample for each channel."""
        for c in range(len(self.small[0])):
            small, large = (
                [part[c : c + 1] for part in parts] for parts in (self.small, self.large)
            )
            yield Sample(self.kind, small, large, [channels_of(f, c, c + 1) for f in self.scraps])


def channels_of(frame: Frame, start: int, stop: int) -> Frame:
    nodata, hidden = (
        None if mark is None else np.broadcast_to(mark, frame.pixels.shape)[..., start:stop]
        for mark in (frame.nodata, frame.hidden)
    )
    return Frame(frame.pixels[..., start:stop], nodata, hidden)


def estimate_bundles(sample: Sample, limits: Limits) -> list[Bundle]:
    """One bundle for all the sample's channels, or one each if some have no noise."""
    blocks = join_blocks(sample.small)
    if blocks is None and len(sample.small[0]) == 1:
        return [_too_small(sample.scraps[0])]
    if blocks is None:
        frames = (part.scraps[0] for part in sample.split())
        return [bundle for frame in frames for bundle in _alone(frame, sample.kind, limits)]
    surveys = [white.survey(blocks, c, limits) for c in range(len(blocks.means))]
    bundle = Bundle.white(tuple(_channel(survey, sample.kind) for survey in surveys))
    if not bundle.is_noisy and len(surveys) > 1:
        return [bundle for part in sample.split() for bundle in estimate_bundles(part, limits)]
    if not bundle.is_noisy or sample.kind is NoiseKind.WHITE:
        return [bundle]
    return [_with_grain(bundle, blocks, surveys, sample)]


def _alone(frame: Frame, kind: NoiseKind, limits: Limits) -> list[Bundle]:
    sample = Sample(kind)
    sample.add(frame, 1)
    return estimate_bundles(sample, limits)


def _too_small(frame: Frame) -> Bundle:
    unseen = frame.unseen()
    values = (frame.pixels if unseen is None else frame.pixels[~unseen]).astype(np.float64).ravel()
    sigma = white.neighbour_sigma(values)
    darkest, mean, brightest = (
        np.quantile(values, [0, 0.5, 1]).tolist() if len(values) else [0.0] * 3
    )
    return Bundle.white((Channel(Curve.even(sigma**2, mean), sigma, darkest, mean, brightest),))


def _channel(survey: Survey, kind: NoiseKind) -> Channel:
    means = survey.means[survey.usable] if survey.usable.any() else survey.means
    if kind is NoiseKind.WHITE:
        curve = Curve.even(survey.unclipped(black=True).variance(), survey.middle)
    else:
        curve = fit_curve(survey, photons=kind is NoiseKind.POISSON)
    coarse = max(COARSE_QUANTUM * survey.quantum, curve.gain) ** 2
    black, white = (
        limit if limit is not None and curve.variance(np.array(limit)) > coarse else None
        for limit in (survey.black, survey.white)
    )
    # Zeros among photon counts are true values.
    clipped = survey.at_white + (0 if curve.gain and black is None else survey.at_black)
    sigma = math.sqrt(curve.variance(means).mean())
    darkest, brightest = np.quantile(means, [0.005, 0.999]).tolist()
    return Channel(
        curve, sigma, darkest, float(means.mean()), brightest, black, white, float(clipped.mean())
    )


def _coefficients(bundle: Bundle, blocks: Blocks) -> Floats:
    """The blocks' coefficients, once stabilised and rotated."""
    pairs = list(zip(bundle.channels, blocks.means, strict=True))
    scales = np.array([blocks.unit / c.curve.deviation(means) for c, means in pairs], np.float32)
    return np.tensordot(
        bundle.basis().astype(np.float32), blocks.coefficients * scales[..., None], 1
    )


def _with_grain(bundle: Bundle, blocks: Blocks, surveys: list[Survey], sample: Sample) -> Bundle:
    """Add what the channels' curves leave unexplained."""
    usable = np.all(
        [
            survey.unclipped(black=True).usable
            & (channel.curve.variance(survey.means) >= FEWEST_PHOTONS * channel.curve.gain**2)
            for channel, survey in zip(bundle.channels, surveys, strict=True)
        ],
        axis=0,
    )
    if usable.sum() < grain.FEWEST_BLOCKS:
        return bundle
    blocks, forced = blocks.where(usable), sample.kind is NoiseKind.CORRELATED
    planes = _planes(bundle, blocks)
    plain = _with_levels(bundle, planes)
    if not forced and _all_white(planes):
        return plain
    mild = planes[0].tilt <= MILD_TILT
    large = _large_blocks(sample, surveys, HARDLY_CLIPPED) if mild else None
    large = large or _large_blocks(sample, surveys, MOST_CLIPPED)
    if large is None:
        return plain
    if not mild:
        variance = np.mean([survey.variance() for survey in surveys])
        channels = (replace(c, curve=Curve.even(variance, c.mean)) for c in bundle.channels)
        bundle = Bundle.white(tuple(channels))
        planes = _planes(bundle, blocks)
    grains = _white_grains(planes)
    present = [index for index, plane in enumerate(planes) if plane.present]
    # Where the channels' curves stand, the flattest blocks of any tone speak for all.
    brightness = np.zeros(len(large)) if mild else bundle.brightness(large.means)
    measured = grain.measure_grains(
        _coefficients(bundle, large)[present], brightness, trusting=forced
    )
    if not measured:
        return plain
    for index, found in zip(present, measured, strict=True):
        grains[index] = found
    return _with_sigmas(Bundle(bundle.channels, tuple(grains)), large)


def _planes(bundle: Bundle, blocks: Blocks) -> list[Plane]:
    planes: list[Plane] = []
    for coefficients in _coefficients(bundle, blocks):
        low, high = white.band_powers(coefficients)
        varying = low > (GREY * planes[0].level) ** 2 if planes else np.ones(len(low), bool)
        if varying.mean() < LEAST_VARYING:
            planes.append(Plane(0, 1, present=False))
        else:
            variance, _ = white.flat_variance(low[varying], high[varying])
            tilt = white.tilt(coefficients if varying.all() else coefficients[varying])
            planes.append(Plane(math.sqrt(variance), tilt, present=True))
    return planes


def _all_white(planes: list[Plane]) -> bool:
    first, *others = planes
    if any(plane.tilt > WHITE_TILT for plane in others):
        return False
    # Texture can tilt the brightness everywhere, but it leaves the colour to bear witness.
    witnessed = others and min(plane.level for plane in others) > SHARED_WITH_COLOUR * first.level
    return bool(witnessed) or first.tilt <= WHITE_TILT


def _white_grains(planes: list[Plane]) -> list[Grain]:
    floor = LEAST_PLANE * (planes[0].level or 1)
    return [Grain.white(max(plane.level, floor)) for plane in planes]


def _with_levels(bundle: Bundle, planes: list[Plane]) -> Bundle:
    """Noise that the channels share is stronger in one plane than in the others."""
    levels = [plane.level for plane in planes]
    if min(levels) >= (1 - EQUAL_PLANES) * max(levels):
        return bundle
    return replace(bundle, grains=tuple(_white_grains(planes)))


def _large_blocks(sample: Sample, surveys: list[Survey], most_clipped: float) -> Blocks | None:
    """Those that are neither clipped nor partly constant, if there are enough."""
    blocks = join_blocks(sample.large) if sample.large else None
    if blocks is None:
        return None
    clipped = np.mean(
        [
            np.isin(samples, [limit for limit in (s.black, s.white) if limit is not None]).mean(1)
            for samples, s in zip(blocks.samples, surveys, strict=True)
        ],
        axis=0,
    )
    rows = blocks.samples.reshape(*blocks.means.shape, grain.SIDE, grain.SIDE)
    even_rows = (rows == rows[..., :1]).all(axis=(0, 3)).mean(axis=1)
    even_columns = (rows == rows[..., :1, :]).all(axis=(0, 2)).mean(axis=1)
    usable = (clipped < most_clipped) & (np.maximum(even_rows, even_columns) < MOST_CONSTANT)
    return blocks.where(usable) if usable.sum() >= grain.FEWEST_BLOCKS else None


def _with_sigmas(bundle: Bundle, blocks: Blocks) -> Bundle:
    """Give each channel its share of the planes' noise. Processed noise is not simply clipped."""
    sigmas = np.sqrt(bundle.variances(blocks.means).mean(axis=1)).tolist()
    pairs = zip(bundle.channels, sigmas, strict=True)
    channels = (replace(channel, sigma=sigma, black=None, white=None) for channel, sigma in pairs)
    return Bundle(tuple(channels), bundle.grains)
