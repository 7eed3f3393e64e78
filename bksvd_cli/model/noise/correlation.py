"""Whether noise is still correlated, between pixels or channels, once the channels are even."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles, Floats, Samples
from bksvd_cli.model.noise import flat, grain
from bksvd_cli.model.noise.blocks import Blocks, join_blocks
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.drawn import partly_drawn
from bksvd_cli.model.noise.model import ChannelGroup, NoiseSpectrum
from bksvd_cli.model.noise.white import Survey

WHITE_TILT = 1.4  # Low over high frequencies' power in flat blocks, up to which noise is white.
MILD_TILT = 3.5  # Up to here the finest detail still shows how noise depends on brightness.
BELOW_FINEST = 0.9  # A JPEG's own rounding adds most at the finest scale, where this is measured.
EQUAL_PLANES = 0.15  # Planes whose levels differ less come from independent channels.
SHARED_WITH_COLOUR = 0.7  # Brightness noise is white if the colour's is, and is this strong.
GREY = 0.02  # Colour noise below this share of the brightness noise: a grey picture saved as RGB.
LEAST_VARYING = 0.25  # Of the blocks, for a colour plane to be measured at all.
FEWEST_PHOTONS = 2.0  # With fewer, stabilised noise is neither even nor Gaussian.
LEAST_PLANE = 0.1  # Of the brightness noise; a plane without noise cannot be scaled to variance 1.
MOST_CLIPPED = 0.3  # Of a block.
HARDLY_CLIPPED = 0.02  # Clipping quietens a block, which matters if the quietest speak for all.


class PlaneNoise(NamedTuple):
    """Brightness or a colour difference: its noise at the finest scale, and `flat.tilt`."""

    level: float
    tilt: float
    present: bool


def with_grain(
    group: ChannelGroup,
    blocks: Blocks,
    surveys: list[Survey],
    large: list[Samples],
    *,
    forced: bool,
) -> ChannelGroup:
    """Add what the channels' curves leave unexplained.

    Args:
        blocks, surveys: the small blocks, on which the curves were measured.
        large: blocks for `measure_grains`, by frame; with none, the noise stays white.
        forced: take the flattest areas for correlated noise, whatever they look like.
    """
    usable = np.all(
        [
            survey.unclipped.usable
            & (channel.curve.variance(survey.means) >= FEWEST_PHOTONS * channel.curve.gain**2)
            for channel, survey in zip(group.channels, surveys, strict=True)
        ],
        axis=0,
    )
    if usable.sum() < grain.FEWEST_BLOCKS:
        return group
    blocks = blocks.where(usable)
    planes = _planes(group, blocks)
    plain = _with_levels(group, planes)
    if not large or (_all_white(planes) and not forced):
        return plain
    mild = planes[0].tilt <= MILD_TILT
    chosen = _undisturbed(
        large, surveys, [HARDLY_CLIPPED, MOST_CLIPPED] if mild else [MOST_CLIPPED]
    )
    if chosen is None:
        return plain
    if not mild:
        variance = sum(survey.variance() for survey in surveys) / len(surveys)
        channels = (replace(c, curve=Curve.even(variance, c.mean)) for c in group.channels)
        group = ChannelGroup.white(tuple(channels))
    present = [index for index, plane in enumerate(planes) if plane.present]
    # Where the channels' curves stand, the flattest blocks of any tone speak for all.
    brightness = np.zeros(len(chosen)) if mild else group.brightness(chosen.means)
    measured = grain.measure_grains(
        _coefficients(group, chosen)[present], brightness, trusting=forced
    )
    if not measured:
        return plain
    if planes[0].tilt <= WHITE_TILT and not forced:
        # As in a good JPEG. The curves give each channel variance 1 at the finest scale.
        rest = len(planes) - sum(plane.level**2 for plane in planes[1:])
        measured[0] = NoiseSpectrum.white(BELOW_FINEST * math.sqrt(max(rest, planes[0].level ** 2)))
    grains = [NoiseSpectrum.white(LEAST_PLANE * math.sqrt(measured[0].variance))] * len(planes)
    for index, found in zip(present, measured, strict=True):
        grains[index] = found
    return _with_sigmas(ChannelGroup(group.channels, tuple(grains)), chosen)


def _planes(group: ChannelGroup, blocks: Blocks) -> list[PlaneNoise]:
    planes: list[PlaneNoise] = []
    for coefficients in _coefficients(group, blocks):
        low, high = flat.band_powers(coefficients)
        varying = low > (GREY * planes[0].level) ** 2 if planes else np.ones(len(low), bool)
        if varying.mean() < LEAST_VARYING:
            planes.append(PlaneNoise(0, 1, present=False))
        else:
            variance, _ = flat.flat_variance(low[varying], high[varying])
            tilt = flat.tilt(coefficients if varying.all() else coefficients[varying])
            planes.append(PlaneNoise(math.sqrt(variance), tilt, present=True))
    return planes


def _all_white(planes: list[PlaneNoise]) -> bool:
    first, *others = planes
    if any(plane.tilt > WHITE_TILT for plane in others):
        return False
    # Texture can tilt the brightness everywhere, but it leaves the colour to bear witness.
    witnessed = others and min(plane.level for plane in others) > SHARED_WITH_COLOUR * first.level
    return bool(witnessed) or first.tilt <= WHITE_TILT


def _with_levels(group: ChannelGroup, planes: list[PlaneNoise]) -> ChannelGroup:
    """Noise that the channels share is stronger in one plane than in the others."""
    # The channels have variance 1, and so on average have the planes; clipping hides some of it.
    total = math.hypot(*(plane.level for plane in planes)) / math.sqrt(len(planes))
    levels = [plane.level / total if total else 1.0 for plane in planes]
    if min(levels) >= (1 - EQUAL_PLANES) * max(levels):
        return _without_texture(group, levels[1:])
    floor = LEAST_PLANE * max(levels)
    return replace(group, grains=tuple(NoiseSpectrum.white(max(level, floor)) for level in levels))


def _without_texture(group: ChannelGroup, colour_levels: list[float]) -> ChannelGroup:
    """Fine texture adds a little to every channel's level, and nearly nothing to the colours'."""
    if not colour_levels or not all(channel.curve.is_even for channel in group.channels):
        return group
    factor = min(sum(colour_levels) / len(colour_levels), 1)
    return ChannelGroup.white(tuple(channel.scaled(factor) for channel in group.channels))


def _undisturbed(large: list[Samples], surveys: list[Survey], shares: list[float]) -> Blocks | None:
    """Blocks that are not drawn, and clipped by less than the first share that leaves enough."""
    blocks = join_blocks(large)
    if blocks is None:
        return None
    clipped: Doubles = np.zeros(len(blocks))
    for samples, survey in zip(blocks.samples, surveys, strict=True):
        for limit in (survey.black, survey.white):
            if limit is not None:
                clipped += np.count_nonzero(samples == limit, axis=1) / blocks.samples[:, 0].size
    drawn = partly_drawn(blocks.samples)
    for share in shares:
        usable = ~drawn & (clipped < share)
        if usable.sum() >= grain.FEWEST_BLOCKS:
            return blocks.where(usable)
    return None


def _with_sigmas(group: ChannelGroup, blocks: Blocks) -> ChannelGroup:
    """Give each channel its share of the planes' noise. Processed noise is not simply clipped."""
    sigmas = np.sqrt(group.variances(blocks.means).mean(axis=1)).tolist()
    pairs = zip(group.channels, sigmas, strict=True)
    channels = (replace(channel, sigma=sigma, black=None, white=None) for channel, sigma in pairs)
    return ChannelGroup(tuple(channels), group.grains)


def _coefficients(group: ChannelGroup, blocks: Blocks) -> Floats:
    """The blocks' coefficients, once stabilised and rotated."""
    pairs = list(zip(group.channels, blocks.means, strict=True))
    scales = np.array([blocks.unit / c.curve.deviation(means) for c, means in pairs], np.float32)
    scaled = blocks.coefficients * scales[..., None]
    return np.tensordot(group.basis().astype(np.float32), scaled, 1) if len(pairs) > 1 else scaled
