"""Finding stars and spots: peaks of a matched filter that stand free of their surroundings."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Floats
from bksvd_cli.kernels import peaks
from bksvd_cli.model.blurs import blur, blur_aligned

FILTERS = ((0.9, 4), (1.8, 7))  # A Gaussian's standard deviation, and the radius of its sky's ring.
BLOCK = 16  # Pixels that share one noise level.
STEP = 4  # Pixels between those on which the noise is measured.
FAINTEST = 3.0  # Standard deviations of the filter's noise; below, peaks of noise are everywhere.
SUSPECT = 2.3  # Where sources reach down to the noise, a peak this high may be one more.
FALSE_ALARMS = 0.01  # The peaks of pure noise that may pass for sources, in a plane.
ODDS = 1.2  # Fainter peaks are taken while they are this many times as common as in pure noise,
SURPLUS = 8  # and at least this many more.
RESTORED_WEIGHT = 1.5  # A peak that outlived denoising is that much surer than one in the noise.
ROUGHEST = 0.15  # Of a peak's height: a sky that varies more is part of something larger.
FIELD = 0.75  # The share of its peaks that stand free, in a field of stars or spots.
EVEN = 0.4  # Of the noise: how rough an even sky may be under the lowest peak.
SKEW_KEPT = 2 / (3 * math.sqrt(math.pi))  # Of white noise's skewness, by a filter of width 1.
CLIP, CLIPPED_MEAN = 2.5, 0.7724  # The mean size of the Gaussian samples that lie within CLIP.
WILDEST = 12.0  # Standard deviations. Beyond, a sample is an outlier and says nothing of the noise.

_ANGLES = np.arange(peaks.PAIRS) * np.pi / peaks.PAIRS
_DIRECTIONS = np.column_stack([np.sin(_ANGLES), np.cos(_ANGLES)])


class Sources(NamedTuple):
    """One entry for each.

    Attributes:
        places: (sources, 2), the row and column to a fraction of a pixel.
        heights: of the filtered peak above its sky, in standard deviations of the filter's noise.
        noise: the standard deviation of white noise that would disturb its flux as much.
        believed: the others are only suspected.
    """

    places: Doubles
    heights: Doubles
    noise: Doubles
    believed: Flags

    @classmethod
    def none(cls) -> "Sources":
        return cls(np.empty((0, 2)), np.empty(0), np.empty(0), np.empty(0, bool))

    def only(self, chosen: Flags) -> "Sources":
        return Sources._make(field[chosen] for field in self)


def find_sources(restored: Floats, removed: Floats, least: float, smooth: float) -> Sources:
    """In a plane, given as its estimate and what was removed; both are from `aligned_empty`.

    They are in units of the root mean square noise.
    The noise is read from what was removed, so it may be correlated, or vary from place to place.
    Peaks are judged against a noise of no less than `least`.
    Outside a field of sources, a sky counts as even if its roughness is under this `smooth` share
    of the peak's height.
    """
    levels, some = _local_levels(removed), np.ascontiguousarray(removed[::STEP, ::STEP])
    local = levels.repeat(BLOCK // STEP, 0).repeat(BLOCK // STEP, 1)[: len(some), : some.shape[1]]
    noisy = local > 0
    if not some[noisy].any():
        return Sources.none()
    local = local[noisy]
    scaled = np.clip(some[noisy] / local, -WILDEST, WILDEST)
    skew = max(float(np.mean(scaled * scaled * scaled) / np.mean(scaled * scaled) ** 1.5), 0.0)
    spared = max(1 / math.sqrt(np.mean(some * some)), 1)  # As by a low strength.
    found = []
    for width, radius in FILTERS:
        kept, lost = blur_aligned(restored, width), blur_aligned(removed, width)
        white = 1 / (2 * math.sqrt(math.pi) * width)  # What the filter leaves of white noise.
        gain = max(_filter_noise(kept, lost, noisy, local, spared), white)
        floored = np.where(levels > 0, np.maximum(gain * levels, white * least), 0)
        places, heights, noise, roughness = _peaks(restored, kept, lost, floored, radius)
        plain = _as_gaussian(heights, skew * SKEW_KEPT / width)
        even = roughness < smooth * plain + EVEN
        believed, suspected = _judged(plain, roughness, even, restored.size, width)
        found.append(Sources(places, heights, noise / white, believed).only(believed | suspected))
    return merged(found, restored.shape, [radius for _, radius in FILTERS])


def merged(
    found: Sequence[Sources], shape: tuple[int, ...], radii: Sequence[int] | None = None
) -> Sources:
    """Those of several filters or channels, each once. A suspect hides none that is believed."""
    taken, kept = np.zeros(shape, bool), [Sources.none()]
    for believed in (True, False):
        for sources, radius in zip(found, radii or repeat(FILTERS[0][1]), strict=False):
            if (chosen := sources.believed == believed).any():
                some = sources.only(chosen)
                kept.append(some.only(_claim(taken, some.places, radius)))
    return Sources(*map(np.concatenate, zip(*kept, strict=True)))


def _claim(taken: Flags, places: Doubles, radius: int) -> Flags:
    """Which places are not yet `taken`. Their surroundings then are."""
    pixels, near = np.rint(places).astype(np.intp), np.arange(1 - radius, radius)
    new = ~taken[pixels[:, 0], pixels[:, 1]]
    down, across = (np.clip(pixels[new, a, None] + near, 0, taken.shape[a] - 1) for a in (0, 1))
    taken[down[:, :, None], across[:, None]] = True
    return new


def _local_levels(removed: Floats) -> Floats:
    """The root mean square by block. One beside a noisier block counts as nearly as noisy."""
    squares = np.square(removed[::2])
    for axis, step in enumerate((BLOCK // 2, BLOCK)):
        starts = np.arange(0, squares.shape[axis], step)
        counts = np.diff(starts, append=squares.shape[axis]).astype(np.float32)
        squares = np.add.reduceat(squares, starts, axis) / np.expand_dims(counts, 1 - axis)
    return np.sqrt(np.maximum(blur(squares, 1.0)[: len(squares), : squares.shape[1]], squares / 2))


def _filter_noise(kept: Floats, lost: Floats, noisy: Flags, local: Floats, spared: float) -> float:
    """The filtered input's noise, over the `local` levels at the samples that are `noisy`.

    What was removed understates it, and the input's steps overstate it among many sources. So it
    starts from the one, and rises to the steps that are not far out.
    """
    removed = lost[::STEP, ::STEP]
    filtered = removed + kept[::STEP, ::STEP]
    around = (np.roll(filtered, 2, axis=1) + np.roll(filtered, -2, axis=1)) / 2  # A slope cancels.
    steps = abs(filtered - around)[noisy] / (local * np.float32(math.sqrt(1.5)))
    gain = least = float(np.mean(abs(removed[noisy]) / local)) * math.sqrt(math.pi / 2)
    for _ in range(3):
        near = steps < CLIP * gain * spared
        shown = float(steps @ near) / max(int(near.sum()), 1) / CLIPPED_MEAN
        gain, spared = max(shown, least), 1.0
    return gain


def _peaks(
    restored: Floats, kept: Floats, lost: Floats, levels: Floats, radius: int
) -> tuple[Doubles, Doubles, Doubles, Floats]:
    """The peaks above SUSPECT, as in `Sources`, and their skies' roughness over their noise."""
    # The sum of both views peaks where the surer one does.
    both, tops = np.empty_like(kept), np.zeros(kept.shape, bool)
    peaks.mark_peaks(kept, lost, np.float32(1 + RESTORED_WEIGHT), both, tops)
    flat, width = np.flatnonzero(tops), kept.shape[1]
    rows, columns = np.divmod(flat.astype(np.int32), np.int32(width))
    noise, own, extra = levels[rows // BLOCK, columns // BLOCK], kept.take(flat), lost.take(flat)
    ceilings = own + np.maximum(extra - SUSPECT * noise, -SUSPECT / RESTORED_WEIGHT * noise)
    ring = np.rint(radius * _DIRECTIONS).astype(np.int32)
    work, skies = np.empty((2, peaks.PAIRS), np.float32), np.empty((2, len(flat)), np.float32)
    peaks.ring_skies(restored, rows, columns, ring, ceilings, work, skies)
    high = np.flatnonzero((skies[0] < ceilings) & (noise > 0))
    flat, noise, above, shifts = flat[high], noise[high], own[high] - skies[0, high], []
    for step in (width, 1):  # The vertex of a parabola.
        rise, fall = (both.take(flat) - both.take(flat + way) for way in (-step, step))
        shifts.append((rise - fall) / (2 * (rise + fall)))
    places = np.column_stack([rows[high] + shifts[0], columns[high] + shifts[1]])
    heights = np.maximum(above + extra[high], RESTORED_WEIGHT * above) / noise
    return places, heights.astype(float), noise.astype(float), skies[1, high] / noise


def _judged(
    heights: Doubles, roughness: Floats, even: Flags, area: int, width: float
) -> tuple[Flags, Flags]:
    """Which are believed, and which suspected.

    In a field of sources, those that stand free count. Elsewhere, only those on an even sky do:
    most peaks of a photograph are texture, and what was removed from those is mostly noise.
    """
    order = np.argsort(-heights, kind="stable")
    ranked, free = heights[order], (roughness < ROUGHEST * heights + 1)[order]
    # The expected peaks above a height, in a smooth Gaussian field: Adler (1981).
    false = area * ranked * np.exp(-np.square(ranked) / 2) / ((2 * np.pi) ** 1.5 * 2 * width**2)
    sure, reach = false < FALSE_ALARMS, 0
    if np.count_nonzero(free & (false < 1)) <= FIELD * (np.count_nonzero(false < 1) + 2):
        chosen = sure & even[order]
    else:  # Fainter ones are taken as far as they outnumber the peaks of noise.
        surplus = np.where(ranked > FAINTEST, np.cumsum(free & ~sure) - ODDS * false, 0)
        reach = int(surplus.argmax()) + 1 if surplus.max() >= SURPLUS else 0
        chosen = free & (sure | (np.arange(len(order)) < reach))
    verdicts = np.empty((2, len(order)), bool)
    verdicts[:, order] = chosen, free & ~chosen & (ranked > SUSPECT) & (reach > 0)
    return verdicts[0], verdicts[1]


def _as_gaussian(heights: Doubles, skew: float) -> Doubles:
    """Equally rare heights in Gaussian noise, for few photons: Wilson & Hilferty (1931)."""
    return 6 / skew * (np.cbrt(1 + skew * heights / 2) - 1) + skew / 6 if skew > 1e-3 else heights
