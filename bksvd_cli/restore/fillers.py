"""Fitting the scale, the dictionary and the grain with which a series is filled."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.frames import Doubles, Flags, Floats, Samples, Series
from bksvd_cli.model.coding import Coder
from bksvd_cli.model.dictionary import start_dictionary
from bksvd_cli.model.holes.fill import Recipe
from bksvd_cli.model.holes.schedules import CODING, EFFORTS
from bksvd_cli.model.learning import learn
from bksvd_cli.reports import Progress, part_of
from bksvd_cli.restore.adapt import adapt, examples_from
from bksvd_cli.restore.arrays import COLOUR_CHANNELS
from bksvd_cli.restore.filling import Filler, Scale
from bksvd_cli.restore.tiles import sample_boxes
from bksvd_cli.settings import InpaintSettings, Method, Quality

CONTRAST_PERCENTILES = (1, 99)  # So that stars and hot pixels do not set the scale.
VALUES_SORTED = 20_000
MODEL_ERROR = 1 / 80  # Of the contrast: what a sparse code of a noise-free picture leaves.
VISIBLE_NOISE = (0.025, 0.04)  # Of the contrast: from no grain in thin damage, to all of it.

Sample = tuple[Samples, Flags]
"""Pixels (height, width, channels), and where they were seen (channels, height, width)."""


def fit_fillers(
    series: Series,
    sigmas: Doubles,
    settings: InpaintSettings,
    dictionary: ArrayLike | None,
    progress: Progress,
) -> tuple[tuple[Filler, ...], tuple[str, ...]]:
    """A filler for the colour channels and one for each other, and what to warn of.

    Args:
        series: with its damage marked as no data.
        sigmas: the noise of each channel.
    """
    samples = []
    for _, frame, box in sample_boxes(series, settings.seed):
        part = frame.crop(box)
        unseen = part.unseen()
        seen = np.ones(part.pixels.shape, bool) if unseen is None else ~unseen
        samples.append((part.pixels.copy(), np.moveaxis(seen, -1, 0).copy()))
    count = len(sigmas)
    together = min(COLOUR_CHANNELS, count) if series.colour else 1
    fillers, warnings = [], []
    for first, stop in pairwise([0, *range(together, count + 1)]):
        channels, sigma = slice(first, stop), np.sqrt(np.mean(np.square(sigmas[first:stop])))
        offsets, contrast = _levels(samples, channels, series)
        scale = Scale(channels, offsets, float(np.hypot(MODEL_ERROR * contrast, sigma)) or 1.0)
        greys = [
            (scale.planes_of(pixels, seen[channels]).mean(axis=0), seen[channels].all(axis=0))
            for pixels, seen in samples
        ]
        span = part_of(progress, first / count, stop / count)
        if settings.method is Method.TUNED:
            visible = np.interp(sigma, np.multiply(VISIBLE_NOISE, contrast), (0, 1))
            recipe = _tuned_recipe(greys, settings, dictionary, span)
            fillers.append(Filler(scale, recipe, float(visible * sigma / scale.unit)))
        else:
            adapted = adapt(
                greys, settings, colour=stop - first > 1, dictionary=dictionary, progress=span
            )
            grid, weighted = adapted.schedule.grid, adapted.schedule.weighted
            passes = EFFORTS[Quality.FAST].passes
            recipe = Recipe(adapted.coder, grid, passes, weighted, coding_only=True)
            fillers.append(Filler(scale, recipe, None))
            warnings += getattr(adapted, "warnings", ())
    return tuple(fillers), tuple(warnings)


def _levels(samples: list[Sample], channels: slice, series: Series) -> tuple[Doubles, float]:
    """Each channel's median, and the range that most values of the widest one lie in."""
    medians, contrasts, ranges = [], [], []
    for c in range(channels.start, channels.stop):
        values = np.concatenate([pixels[..., c][seen[c]] for pixels, seen in samples])
        if not len(values):  # The few seen pixels lie outside the samples.
            frame = series.frames[0]
            values = frame.pixels[..., c][~np.asarray(frame.unseen())[..., c]]
        values = values if len(values) else np.zeros(1)
        some = values[:: len(values) // VALUES_SORTED | 1].astype(np.float64)
        low, median, high = np.percentile(some, sorted([*CONTRAST_PERCENTILES, 50]), method="lower")
        medians.append(median)
        contrasts.append(high - low)
        ranges.append(float(values.max()) - float(values.min()))
    return np.array(medians), max(contrasts) or max(ranges)


def _tuned_recipe(
    greys: list[tuple[Floats, Flags]],
    settings: InpaintSettings,
    dictionary: ArrayLike | None,
    progress: Progress,
) -> Recipe:
    """A given `dictionary` is used as it is, unless the settings ask for iterations."""
    effort = EFFORTS[settings.effort]
    start = start_dictionary() if dictionary is None else np.asarray(dictionary)
    lessons = effort.lessons
    if settings.iterations is not None or dictionary is not None:
        lessons = replace(lessons, rounds=settings.iterations or 0)
    atoms, costs = learn(
        examples_from(greys, round(start.shape[1] ** 0.5)), start, lessons,
        max_atoms=settings.max_atoms, seed=settings.seed, progress=progress,
    )  # fmt: skip
    coder = Coder(atoms, CODING, costs=costs, max_atoms=settings.max_atoms)
    return Recipe(coder, effort.grid, effort.passes)
