"""Conditioning patches on their seen pixels. See `model/inpaint/conditioning.py`.

A patch of 8x8 is one vector. Observations are taken one at a time, which builds the Cholesky factor
of their covariance, so that no matrix is permuted or inverted, and the variances come for nothing.
"""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.compiler import kernel, step
from bksvd_cli.kernels.lanes import (
    LANES,
    Pointer,
    larger,
    load,
    pointer,
    splat,
    store,
    tagged,
    total,
)
from bksvd_cli.kernels.matching import choose_nearest, score_window
from bksvd_cli.kernels.matrices import ONE, ZERO, multiply
from bksvd_cli.kernels.overlap import cut_patch

SIZE = 8
PIXELS = SIZE * SIZE
PER_PIXEL = np.float32(1 / PIXELS)
SHIFT_IGNORED = np.float32(0.9)  # Of a gap in brightness, so that 1% of its square is distance.
SQUARED_SHIFT_IGNORED = np.float32(PIXELS * (1 - (1 - SHIFT_IGNORED) ** 2))
BRIGHTNESS_VARIANCE = np.float32(4)  # Of a patch's mean, in variances of its pixels: all but free.
ROUNDING_FLOOR = np.float32(5e-5)  # Of a pixel's variance: float32 cannot factor below that.
SUMS = 3  # For each channel: the estimates, their squares and their variances.


class Scene(NamedTuple):
    """Planes of (height, width)."""

    values: Floats  # (channels, height, width): what was seen, and the estimate so far elsewhere.
    guide: Floats  # The mean of the channels.
    doubts: Floats  # Each pixel's noise, in variances of its patch; negative if it is not observed.
    trusts: Floats  # Each pixel's weight in the distance between patches.
    means: Floats  # Of the guide's patch with that corner.
    penalties: Floats  # A factor of 1 or more on the distance to the patch with that corner.


class Prior(NamedTuple):
    """What is added to a group's covariance. The numbers are float32."""

    smooth: Floats  # (PIXELS, PIXELS), to be scaled by how far the group lies from its reference.
    white: np.float32
    nugget: np.float32
    alike: np.float32  # Patches nearer than this are weighted alike.


class ConditioningScratch(NamedTuple):
    keys: Floats  # Shaped like the search window.
    group: Indices  # (members,)
    patches: Floats  # (members + 1, channels, PIXELS), the reference first.
    rows: Floats  # (members, PIXELS)
    covariance: Floats  # (PIXELS, PIXELS)
    factor: Floats  # (PIXELS, PIXELS)
    surprises: Floats  # (channels,)


@step
def _find_group(scene: Scene, corner: int, scratch: ConditioningScratch) -> None:
    """The patches most like the reference, whatever their brightness; itself is left out."""
    (rows, columns), width = scratch.keys.shape, scene.guide.shape[1]
    keys, means = pointer(scratch.keys), pointer(scene.means)
    window = score_window(scene.guide, corner, SIZE, scratch.keys)
    for row in range(rows):
        for column in range(0, columns, LANES):
            at, there = row * columns + column, window + row * width + column
            gap = load(means, there, LANES) - means[corner]
            distance = larger(load(keys, at, LANES) - gap * gap * SQUARED_SHIFT_IGNORED, 1)
            store(keys, at, tagged(distance * load(pointer(scene.penalties), there, LANES), at))
    keys[(corner - window) // width * columns + (corner - window) % width] = np.inf
    choose_nearest(scratch.keys, window, width, len(scratch.group), pointer(scratch.group))


@step
def _cut_channels(values: Floats, corner: int, patches: Pointer) -> None:
    channels, height, width = values.shape
    for channel in range(channels):
        start = pointer(values) + (channel * height * width + corner)
        cut_patch(start, width, SIZE, patches + channel * PIXELS)


@step
def _covariance(
    scene: Scene, corner: int, prior: Prior, scratch: ConditioningScratch
) -> tuple[np.float32, np.float32]:
    """Fill `scratch.covariance`. Return a pixel's variance, and the white part of that."""
    (channels, _, width), members = scene.values.shape, len(scratch.group)
    group, rows = pointer(scratch.group), pointer(scratch.rows)
    covariance, reference = pointer(scratch.covariance), pointer(scratch.patches)
    cut_patch(pointer(scene.trusts) + corner, width, SIZE, rows)
    trusts = load(rows, 0, PIXELS) / total(load(rows, 0, PIXELS))
    _cut_channels(scene.values, corner, reference)
    candidates, length = reference + channels * PIXELS, channels * PIXELS
    for member in range(members):
        _cut_channels(scene.values, group[member], candidates + member * length)
    weights = distances = ZERO
    for member in range(members):
        candidate, squares = candidates + member * length, splat(0, PIXELS)
        for at in range(0, length, PIXELS):
            gaps = load(candidate, at, PIXELS) - load(reference, at, PIXELS)
            gaps -= total(gaps * trusts) * SHIFT_IGNORED
            squares += gaps * gaps
        distance = total(squares * trusts) / np.float32(channels)
        patch = load(candidate, member % channels * PIXELS, PIXELS)
        patch -= total(patch) * PER_PIXEL
        root = np.sqrt((distance + prior.alike) * pointer(scene.penalties)[group[member]])
        scale = ONE / (root * np.sqrt(root))
        store(rows, member * PIXELS, patch * scale)
        weights, distances = weights + scale * scale, distances + scale * scale * distance
    multiply(rows, 1, PIXELS, rows, (PIXELS, members, PIXELS), False, covariance)

    per_weight, trace = ONE / weights, ZERO
    for pixel in range(PIXELS):
        trace += covariance[pixel * PIXELS + pixel]
    distance = distances * per_weight
    variance = trace * per_weight * PER_PIXEL + prior.nugget
    white = prior.nugget + prior.white * distance + ROUNDING_FLOOR * (variance + distance)
    for pixel in range(PIXELS):
        row = load(covariance, pixel * PIXELS, PIXELS) * per_weight
        row += load(pointer(prior.smooth), pixel * PIXELS, PIXELS) * distance
        store(covariance, pixel * PIXELS, row + BRIGHTNESS_VARIANCE * variance)
    return variance, white


@step
def _observe(
    scene: Scene,
    corner: int,
    variance: np.float32,
    white: np.float32,
    scratch: ConditioningScratch,
    out: Pointer,
) -> None:
    channels, height, width = scene.values.shape
    values, doubts = pointer(scene.values) + corner, pointer(scene.doubts) + corner
    covariance, factor = pointer(scratch.covariance), pointer(scratch.factor)
    surprises, variances = pointer(scratch.surprises), out + channels * PIXELS
    for channel in range(channels):
        mean = total(load(pointer(scratch.patches), channel * PIXELS, PIXELS)) * PER_PIXEL
        store(out, channel * PIXELS, splat(mean, PIXELS))
        surprises[channel] = ONE
    for pixel in range(PIXELS):
        variances[pixel] = covariance[pixel * PIXELS + pixel] + white
    count, exact = 0, ONE
    for pixel in range(PIXELS):
        at = pixel // SIZE * width + pixel % SIZE
        if doubts[at] < 0:
            continue
        column = load(covariance, pixel * PIXELS, PIXELS)
        for earlier in range(0, count * PIXELS, PIXELS):
            column -= load(factor, earlier, PIXELS) * factor[earlier + pixel]
        scale = ONE / np.sqrt(max(variances[pixel], white) + doubts[at] * variance)
        column *= scale
        store(factor, count * PIXELS, column)
        store(variances, 0, larger(load(variances, 0, PIXELS) - column * column, white))
        for channel in range(channels):
            estimate = out + channel * PIXELS
            surprise = (values[channel * height * width + at] - estimate[pixel]) * scale
            store(estimate, 0, load(estimate, 0, PIXELS) + column * surprise)
            surprises[channel] += surprise * surprise
        count, exact = count + 1, exact + np.float32(doubts[at] == 0)
    for channel in range(channels):
        variances[PIXELS + channel] = surprises[channel] / exact


@kernel
def condition(
    scene: Scene,
    references: Indices,
    prior: Prior,
    scratch: ConditioningScratch,
    posteriors: Floats,
) -> None:
    """Fill posteriors (n_references, channels + 2, PIXELS) for the patches with those corners.

    Each has a row of estimates for each channel, then the variances, then for each channel the
    factor by which its seen pixels strayed more than their variances said.
    """
    for g in range(len(references)):
        corner, out = references[g], pointer(posteriors) + g * posteriors.shape[1] * PIXELS
        _find_group(scene, corner, scratch)
        variance, white = _covariance(scene, corner, prior, scratch)
        _observe(scene, corner, variance, white, scratch, out)


@kernel
def add_posteriors(
    posteriors: Floats, references: Indices, values: Floats, slots: Indices, sums: Floats
) -> None:
    """Add each estimate's change from `values` to its pixel's row of sums, by its precision.

    slots (height, width) names that row, or is negative. sums (n_slots, 1 + SUMS * channels) starts
    with the weight.
    """
    channels, height, width = values.shape
    for g in range(len(references)):
        estimates = pointer(posteriors) + g * posteriors.shape[1] * PIXELS
        variances = estimates + channels * PIXELS
        for pixel in range(PIXELS):
            at = references[g] + pixel // SIZE * width + pixel % SIZE
            slot = pointer(slots)[at]
            if slot < 0:
                continue
            row, weight = pointer(sums) + slot * sums.shape[1], ONE / variances[pixel]
            row[0] += weight
            for channel in range(channels):
                old = pointer(values)[channel * height * width + at]
                change = estimates[channel * PIXELS + pixel] - old
                row[1 + channel] += weight * change
                row[1 + channels + channel] += weight * change * change
                row[1 + 2 * channels + channel] += variances[PIXELS + channel]
