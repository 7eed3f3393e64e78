"""Fitting the scale, the dictionary and the grain with which a series is filled."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.frames import Doubles, Flags, Floats, Frame, Samples, Series
from bksvd_cli.model.inpaint.fill import Recipe
from bksvd_cli.model.inpaint.presets import CODING, EFFORTS
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.model.sparse.dictionary import PATCH_SIZE, checked_atoms
from bksvd_cli.reports import Progress, part_of
from bksvd_cli.restore.adapt import adapt, training_patches, tuned_coder
from bksvd_cli.restore.inpaint.filling import Filler, Scale
from bksvd_cli.restore.sampling import VALUES_SORTED, median_and_contrast, sample_parts
from bksvd_cli.settings import InpaintSettings, NoiseKind, Quality

MODEL_ERROR = 1 / 80  # Of the contrast: what a sparse code of a noise-free picture leaves.
FAR_OUT = 2.0  # Times the range of the other values.
FEWEST_LEVELS = 8  # With fewer, the extremes are the inks of a drawing.
MOSTLY_SEEN = 0.75  # With a smaller share, few blocks are whole to measure noise on.
MOST_BELIEVED = 0.02  # Of the contrast: how much of a doubtful noise level is allowed to blur.
# Noise, as a share of the contrast, from which thin damage gets some grain, and all of it. If it is
# correlated it must be stronger, since the fill carries some of it across.
VISIBLE_NOISE = {False: (0.02, 0.035), True: (0.03, 0.05)}


def sample_of(series: Series, seed: int) -> Series:
    """Parts of a series that stand for it, one below another in a single frame.

    Its damage is marked as no data, and so is the room beside parts that are narrower.
    """
    parts = list(sample_parts(series, seed))
    if all(map(_is_blind, parts)):  # What little was seen lies elsewhere.
        wholes = (Frame(frame.pixels, frame.unseen()) for frame in series.frames())
        parts = [next((whole for whole in wholes if not _is_blind(whole)), parts[0])]
    width = max(part.pixels.shape[1] for part in parts)
    pixels, unseen = [], []
    for part in parts:
        room = ((0, 0), (0, width - part.pixels.shape[1]), (0, 0))
        lost = np.broadcast_to(False if part.nodata is None else part.nodata, part.pixels.shape)
        pixels.append(np.pad(np.where(lost, 0, part.pixels), room))
        unseen.append(np.pad(lost, room, constant_values=True))
    sample = Frame(np.concatenate(pixels), np.concatenate(unseen))
    for value in _fill_values(sample):
        sample = sample.without(sample.pixels == value)
    return series.showing(sample)


def _fill_values(sample: Frame) -> list[float]:
    """Such as -9999 where no file declares it: an extreme that lies far from all other values."""
    values = sample.pixels[~np.asarray(sample.nodata)]
    levels = np.unique(values[:: len(values) // VALUES_SORTED | 1]).astype(np.float64)
    if len(levels) < FEWEST_LEVELS:
        return []
    reach = FAR_OUT * (levels[-2] - levels[1])
    return [
        levels[end] for end, near in ((0, 1), (-1, -2)) if abs(levels[end] - levels[near]) > reach
    ]


def _is_blind(part: Frame) -> bool:
    return part.nodata is not None and bool(part.nodata.all())


def fit_fillers(
    sample: Series,
    noise: NoiseModel | None,
    settings: InpaintSettings,
    dictionary: ArrayLike | None,
    progress: Progress,
) -> tuple[Filler, ...]:
    """A filler for the colour channels, and one for each other.

    Args:
        sample: from `sample_of`.
        noise: as measured; None if the settings give it.
    """
    frame, fillers = sample.read(0), []
    count = frame.pixels.shape[2]
    sigmas = noise.channel_sigmas if noise else (settings.sigma or 0.0,) * count
    all_seen = np.logical_not(np.moveaxis(np.asarray(frame.nodata), -1, 0), order="C")
    correlated = noise is not None and noise.kind is NoiseKind.CORRELATED
    # Fine texture can pass for correlated noise, and between scattered gaps for any noise.
    doubtful = correlated or (settings.sigma is None and all_seen.mean() < MOSTLY_SEEN)
    tuned = not settings.follows_paper
    for channels in replace(sample, cells=False).spans:
        first, stop = channels.start, channels.stop
        seen, sigma = all_seen[channels], math.hypot(*sigmas[channels]) / math.sqrt(stop - first)
        offsets, contrast = _levels(frame.pixels[..., channels], seen)
        believed = (
            min(sigma, MOST_BELIEVED * contrast) if doubtful and not settings.denoise else sigma
        )
        unit = math.hypot(MODEL_ERROR * contrast, believed) or 1.0
        if settings.sigma and not tuned:  # The paper's coders then take the noise to be 1.
            unit = sigma / math.sqrt(stop - first)
        scale = Scale(channels, offsets, unit)
        grey = scale.planes_of(frame.pixels, seen).mean(axis=0), seen.all(axis=0)
        span = part_of(progress, first / count, stop / count)
        recipe = (_tuned_recipe if tuned else _paper_recipe)(grey, settings, dictionary, span)
        visible = float(np.interp(sigma, np.multiply(VISIBLE_NOISE[correlated], contrast), (0, 1)))
        fillers.append(Filler(scale, recipe, visible * sigma / unit if tuned else None))
    return tuple(fillers)


def _levels(pixels: Samples, seen: Flags) -> tuple[Doubles, float]:
    """Each channel's median, and the range that most values of the widest one lie in."""
    planes = zip(np.moveaxis(pixels, -1, 0), seen, strict=True)
    levels = np.array([median_and_contrast(p[s] if s.any() else np.zeros(1)) for p, s in planes])
    return levels[:, 0], float(levels[:, 1].max())


def _tuned_recipe(
    grey: tuple[Floats, Flags],
    settings: InpaintSettings,
    dictionary: ArrayLike | None,
    progress: Progress,
) -> Recipe:
    effort = EFFORTS[settings.effort]
    given = None if dictionary is None else checked_atoms(dictionary)
    examples = training_patches([grey], PATCH_SIZE if given is None else math.isqrt(given.shape[1]))
    coder = tuned_coder(examples, given, effort.learning, CODING, settings, progress)
    return Recipe(coder, effort.grid, effort.passes)


def _paper_recipe(
    grey: tuple[Floats, Flags],
    settings: InpaintSettings,
    dictionary: ArrayLike | None,
    progress: Progress,
) -> Recipe:
    """Sec. VI-B: code with the `dictionary`, or without one learn from the masked observations."""
    fitted = adapt([grey], settings, colour=False, dictionary=dictionary, progress=progress)
    return Recipe(
        fitted.coder, fitted.schedule.grid, EFFORTS[Quality.FAST].passes, as_in_paper=True
    )
