"""From a sample of frames to a noise model: the simplest that explains the gauge's readings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bksvd_cli.frames import Box, Doubles, Frame
from bksvd_cli.model.cells import CELL_PLACES
from bksvd_cli.model.noise import flat
from bksvd_cli.model.noise.blocks import Blocks, cut_blocks, join_blocks
from bksvd_cli.model.noise.brightness import bold_line, even_curve, fit_curves
from bksvd_cli.model.noise.clipping import share_clipped
from bksvd_cli.model.noise.counts import few_photons
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.evidence import Evidence
from bksvd_cli.model.noise.model import Channel, ChannelGroup, NoiseSpectrum
from bksvd_cli.model.noise.mosaic_curve import shared_curve
from bksvd_cli.model.noise.stabilising import finite_values, rotate, stable
from bksvd_cli.model.noise.survey import MOST_BLOCKS, Limits, Survey, survey
from bksvd_cli.model.noise.tails import heavy_tails
from bksvd_cli.parallel import ordered_map
from bksvd_cli.settings import NoiseKind

GLANCE = 0.1  # This share of the blocks is enough to find the clipping.
COARSE_QUANTUM = 1.5  # Noise under this many steps of the stored values is not Gaussian at a limit.
MOST_UNEQUAL = 30.0  # Colours whose noise differs more would gain nothing from each other.
USUAL_RANGE = (0.005, 0.999)  # Quantiles of brightness; bright things are rare in a micrograph.
PLAUSIBLE = 2.0  # A block whose finest detail is this many times the gauge's level is picture.
# In logarithms: with no more between the coarse bands and the finest, it is white.
WHITE_TILT = 0.2
CLEARLY_BETTER = 0.7  # A curve with no law behind it must leave at most this share of the misfit.
NO_WORSE = 1.1  # And one that the flat blocks speak for, at most this.
UNCLIPPED, FEWEST_UNCLIPPED = 3.0, 1000  # Standard deviations from a limit, and such blocks.
MOST_TEXTURE = 0.2  # Of a variance. A larger gap has another cause.
TAIL_SIDE = 256  # Enough to count outliers.
BORNE_OUT = 0.3  # A limit with less than this share of the samples that it should clip is none.
EQUAL_PLANES = 0.15  # Planes whose levels differ less come from independent channels.


def estimate_groups(
    parts: Sequence[Frame], limits: Limits, kind: NoiseKind, *, glance: bool = False
) -> list[ChannelGroup]:
    """One group for all the channels, or one each if some have next to no noise.

    A `glance` gives a rough white level and the clipping, without the gauge.
    """
    count, area = parts[0].pixels.shape[2], sum(part.pixels[..., 0].size for part in parts)
    density = MOST_BLOCKS * (GLANCE if glance else 1) / area
    wanted = [(part, flat.SIDE, math.ceil(density * part.pixels[..., 0].size)) for part in parts]
    cuts = list(ordered_map(lambda each: cut_blocks(*each), wanted))
    blocks = join_blocks([samples for samples, _ in cuts])
    if blocks is None and count == 1:
        return [_too_small(parts[0])]
    if blocks is not None:
        surveys = list(ordered_map(partial(survey, blocks, limits=limits), range(count)))
        sigmas = np.sqrt([each.variance() for each in surveys])
        if count == 1 or sigmas.min() * MOST_UNEQUAL > sigmas.max():
            if kind in (NoiseKind.AUTO, NoiseKind.POISSON) and (group := _counted(blocks, surveys)):
                return [group]
            if count == CELL_PLACES:
                group = _without_gauge(surveys, kind)
                return [group if glance else _of_mosaic(group, parts, surveys, kind)]
            evidence = None if glance else Evidence.of(parts, surveys, blocks.unit)
            if evidence is None:
                return [_without_gauge(surveys, kind)]
            ceilings = evidence.finest_at(
                [centres for _, centres in cuts], [s.shape[1] for s, _ in cuts]
            )
            surveys = [each.only(each.high < (PLAUSIBLE * ceilings) ** 2) for each in surveys]
            group = _by_colour(_with_gauge(surveys, ceilings, evidence, kind), blocks, surveys)
            return [_with_tails(group, parts) if kind is NoiseKind.AUTO else group]
    alone = ([part.channels(slice(index, index + 1)) for part in parts] for index in range(count))
    return [group for each in alone for group in estimate_groups(each, limits, kind, glance=glance)]


def _counted(blocks: Blocks, surveys: Sequence[Survey]) -> ChannelGroup | None:
    """If any channel has few photons. The others then count photons too."""
    curves = list(map(few_photons, blocks.samples, surveys))
    if not any(curves):
        return None
    channels = []
    for curve, each in zip(curves, surveys, strict=True):
        if curve:  # Its empty blocks count, and its noise is too skewed for clipping to be undone.
            channel = _channel(replace(each, usable=np.ones_like(each.usable)), curve)
            channels.append(replace(channel, black=None, white=None))
        else:
            channels.append(_channel(each, fit_curves(each).photons))
    return ChannelGroup.white(tuple(channels))


def _without_gauge(surveys: Sequence[Survey], kind: NoiseKind) -> ChannelGroup:
    """For mosaics, and images too small or too broken for it, the flat blocks decide alone."""
    if kind is NoiseKind.WHITE:
        curves = list(map(even_curve, surveys))
    else:
        candidates = list(map(fit_curves, surveys))
        counted = kind is NoiseKind.POISSON or any(each.evident for each in candidates)
        curves = [each.photons if counted else each.even for each in candidates]
    return ChannelGroup.white(tuple(map(_channel, surveys, curves)))


def _of_mosaic(
    group: ChannelGroup, parts: Sequence[Frame], surveys: Sequence[Survey], kind: NoiseKind
) -> ChannelGroup:
    if kind is not NoiseKind.WHITE and (curve := shared_curve(group, parts, surveys[0])):
        return ChannelGroup.white(tuple(_channel(survey, curve) for survey in surveys))
    return group


def _with_gauge(
    surveys: Sequence[Survey], ceilings: Doubles, evidence: Evidence, kind: NoiseKind
) -> ChannelGroup:
    """`ceilings` has the gauge's level at each of the surveys' blocks."""
    if kind is NoiseKind.WHITE or not any(s.usable.any() for s in surveys):
        return _with_planes(_without_gauge(surveys, kind), evidence)
    if kind is NoiseKind.POISSON:
        curves = _or_bolder([fit_curves(each).photons for each in surveys], surveys, evidence)
        return _with_planes(ChannelGroup.white(tuple(map(_channel, surveys, curves))), evidence)
    correlated = kind is NoiseKind.CORRELATED or evidence.tilt() > WHITE_TILT
    curves = _simplest_curves(surveys, evidence, correlated=correlated)
    if not correlated and evidence.unevenness(curves)[0]:
        curves = _without_surround(curves, surveys, ceilings, evidence)
    group = ChannelGroup.white(tuple(map(_channel, surveys, curves)))
    if correlated:
        return _with_spectra(group, evidence)
    group = _with_planes(group, evidence)
    if not group.is_noisy:
        return group
    uneven, factor = evidence.unevenness(curves)
    channels = (replace(channel, sigma=channel.sigma * factor) for channel in group.channels)
    return replace(group, channels=tuple(channels), uneven=uneven)


def _simplest_curves(
    surveys: Sequence[Survey], evidence: Evidence, *, correlated: bool
) -> list[Curve]:
    """The flat blocks propose, and the gauge, which sees the other blocks too, decides."""
    candidates = list(map(fit_curves, surveys))
    even, photons, free, evident = map(list, zip(*candidates, strict=True))
    if not all(curve.variances[0] for curve in even):
        return even
    chosen = even
    if not correlated:  # Otherwise the finest detail says little.
        photons = _or_bolder(photons, surveys, evidence)
    lawful = 2 * sum(evident) > len(candidates) and not correlated
    lawful = lawful and not evidence.unevenness(photons)[0]
    if evidence.misfit(photons) < (NO_WORSE if lawful else CLEARLY_BETTER) * evidence.misfit(even):
        chosen = photons
    if correlated or not evidence.unevenness(chosen)[0] or evidence.unevenness(free)[0]:
        return chosen
    return free if evidence.misfit(free) < CLEARLY_BETTER * evidence.misfit(chosen) else chosen


def _or_bolder(photons: list[Curve], surveys: Sequence[Survey], evidence: Evidence) -> list[Curve]:
    bold = [bold_line(each) or curve for each, curve in zip(surveys, photons, strict=True)]
    return photons if bold == photons else min(photons, bold, key=evidence.misfit)


def _without_surround(
    curves: list[Curve], surveys: Sequence[Survey], ceilings: Doubles, evidence: Evidence
) -> list[Curve]:
    """A quiet lid or page has the flattest blocks, and can pass for the dark end of a curve."""
    loud, least = evidence.without_quiet()
    surveys = [each.only((ceilings > least) & (each.high > least**2)) for each in surveys]
    if loud.means.size == evidence.means.size or not all(each.usable.any() for each in surveys):
        return curves
    others = _simplest_curves(surveys, loud, correlated=False)
    if loud.misfit(others) < CLEARLY_BETTER * loud.misfit(curves):
        return others
    return list(map(even_curve, surveys)) if all(curve.is_even for curve in curves) else curves


def _with_planes(group: ChannelGroup, evidence: Evidence) -> ChannelGroup:
    """White noise that the channels share is stronger in one plane than in the others."""
    if len(group.channels) == 1 or not group.is_noisy:
        return group
    levels = evidence.plane_levels()
    if levels.min() < (1 - EQUAL_PLANES) * levels.max():
        return replace(group, spectra=tuple(map(NoiseSpectrum.white, levels)))
    return group


def _by_colour(group: ChannelGroup, blocks: Blocks, surveys: Sequence[Survey]) -> ChannelGroup:
    """Fine texture adds a little to every channel's white level, and none to the colours'."""
    plain = group == ChannelGroup.white(group.channels) and group.is_noisy
    if not (plain and len(surveys) > 1 and all(c.curve.is_even for c in group.channels)):
        return group
    kept = np.logical_and.reduce([each.usable for each in surveys])
    squares = blocks.samples[0].reshape(-1, flat.SIDE, flat.SIDE)
    for lines in (
        squares,
        squares.swapaxes(1, 2),
    ):  # One that reaches into a border has less noise.
        kept &= (lines != lines[..., :1]).any(axis=2).all(axis=1)
    for channel, means in zip(group.channels, blocks.means, strict=True):
        for limit in {channel.black, channel.white} - {None}:
            kept &= np.abs(means - limit) > UNCLIPPED * channel.sigma
    if kept.sum() < FEWEST_UNCLIPPED:
        return group
    rotation = group.basis()[1:] * blocks.unit / [channel.sigma for channel in group.channels]
    colours = rotate(rotation, blocks.coefficients[:, kept])
    variance = np.mean([flat.flat_variance(*flat.band_powers(each))[0] for each in colours])
    return group.scaled(math.sqrt(variance)) if 1 - MOST_TEXTURE < variance < 1 else group


def _with_spectra(group: ChannelGroup, evidence: Evidence) -> ChannelGroup:
    """Processed noise is not simply clipped, and its finest detail says little of its level."""
    channels = [replace(channel, black=None, white=None) for channel in group.channels]
    if all(channel.curve.is_even for channel in channels):
        level = evidence.level()
        channels = [replace(c, curve=Curve.even(level**2, c.mean), sigma=level) for c in channels]
    group = ChannelGroup.white(tuple(channels))
    group = replace(group, spectra=evidence.spectra(group))
    sigmas: Doubles = np.sqrt(group.variances(evidence.means).mean(axis=1))
    pairs = zip(channels, sigmas.tolist(), strict=True)
    return replace(group, channels=tuple(replace(channel, sigma=sigma) for channel, sigma in pairs))


def _with_tails(group: ChannelGroup, parts: Sequence[Frame]) -> ChannelGroup:
    if (
        group.is_correlated
        or group.uneven
        or not group.is_noisy
        or group.noisy_planes < len(group.channels)
    ):
        return group
    corners = [part.crop(Box(0, 0, TAIL_SIDE, TAIL_SIDE)) for part in parts[:: len(parts) // 2 + 1]]
    by_channel = zip(*(finite_values(corner, group)[0] for corner in corners), strict=True)
    channels = (
        replace(
            channel,
            tails=heavy_tails([stable(channel, plane).astype(np.float32) for plane in planes]),
        )
        for channel, planes in zip(group.channels, by_channel, strict=True)
    )
    return replace(group, channels=tuple(channels))


def _too_small(frame: Frame) -> ChannelGroup:
    """So few pixels cannot tell noise from the picture, and are left alone."""
    values = frame.seen_values().astype(np.float64)
    darkest, mean, brightest = np.quantile(values if values.size else 0, [0, 0.5, 1]).tolist()
    return ChannelGroup.white((Channel(Curve.even(0, mean), 0.0, darkest, mean, brightest),))


def _channel(survey: Survey, curve: Curve) -> Channel:
    means = survey.means[survey.usable] if survey.usable.any() else survey.means
    coarse = max(COARSE_QUANTUM * survey.quantum, curve.gain) ** 2

    def if_clipping(limit: float | None, shares: Doubles) -> float | None:
        if limit is None or (variance := curve.variance(np.array(limit))) <= coarse:
            return None
        expected = share_clipped(np.abs(survey.means - limit) / np.sqrt(variance)).mean()
        return limit if shares.mean() >= BORNE_OUT * expected else None

    black, white = (
        if_clipping(survey.black, survey.at_black),
        if_clipping(survey.white, survey.at_white),
    )
    # Zeros among photon counts are true values.
    clipped = survey.at_white + (0 if curve.gain and black is None else survey.at_black)
    clipped = clipped * (survey.black != survey.white)  # A constant channel is at no limit.
    sigma = math.sqrt(curve.variance(means).mean())
    darkest, brightest = np.quantile(means, USUAL_RANGE).tolist()
    return Channel(
        curve, sigma, darkest, float(means.mean()), brightest, black, white, float(clipped.mean())
    )
