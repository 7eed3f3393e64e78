"""The Wiener filter on groups of similar patches. `model/groups.py` has the equations."""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.compiler import kernel, step
from bksvd_cli.kernels.lanes import LANES, Pointer, load, pointer, splat, store, total
from bksvd_cli.kernels.matrices import ONE, ZERO, invert, multiply, transpose
from bksvd_cli.kernels.overlap import add_patch, cut_patch

PATCH_MATRICES = 4  # How many matrices of (members, pixels) the scratch space holds,
MEMBER_MATRICES = 6  # and how many of (members, members), the first being the identity.
ROUNDING_FLOOR = np.float32(1e-5)  # Of a Gram matrix's trace: float32 cannot invert below that.


class Wiener(NamedTuple):
    """The filter's constants, as float32."""

    pixel_ridge: np.float32
    patch_share: np.float32
    trust: np.float32


@step
def _gather(planes: Floats, group: Pointer, k: int, size: int, length: int, rows: Pointer) -> None:
    """One row for each member, with its channels end to end and zeros behind them."""
    channels, height, width = planes.shape
    for member in range(k):
        patch = rows + member * length
        for channel in range(channels):
            corner = pointer(planes) + (channel * height * width + group[member])
            cut_patch(corner, width, size, patch + channel * size * size)
        store(patch, channels * size * size, splat(0, LANES))


@step
def _centre(
    pilot: Pointer, noisy: Pointer, k: int, length: int, trust: np.float32, out: Pointer
) -> None:
    """Centre `pilot`, turn `noisy` into its centred residual, and start `out` from the mean."""
    share = ONE / np.float32(k)
    for column in range(0, length, LANES):
        first = load(pilot, column, LANES)  # Summing differences from it keeps their precision.
        mean = mean_residual = splat(0, LANES)
        for at in range(column, k * length, length):
            values = load(pilot, at, LANES)
            mean += values - first
            mean_residual += load(noisy, at, LANES) - values
        mean, mean_residual = mean * share + first, mean_residual * share
        for at in range(column, k * length, length):
            values = load(pilot, at, LANES)
            store(noisy, at, load(noisy, at, LANES) - values - mean_residual)
            store(pilot, at, values - mean)
            store(out, at, mean + mean_residual * trust)


@step
def _removed_share(
    gram: Pointer, k: int, ridge: np.float32, identity: Pointer, panels: Pointer, out: Pointer
) -> None:
    """out = ridge (gram + ridge I)^-1. The floor raises only the inner ridge, so removes less."""
    trace = ZERO
    for i in range(k):
        trace += gram[i * k + i]
    safe_ridge = ridge + ROUNDING_FLOOR * trace
    scale = ONE / (trace + safe_ridge)
    for at in range(0, k * k, LANES):
        store(out, at, (load(gram, at, LANES) + load(identity, at, LANES) * safe_ridge) * scale)
    invert(out, k, identity, panels)
    for at in range(0, k * k, LANES):
        store(out, at, (load(identity, at, LANES) * 2 - load(out, at, LANES)) * (scale * ridge))


@step
def _filter(
    k: int,
    pixels: int,
    length: int,
    variance: np.float32,
    wiener: Wiener,
    rows: Pointer,
    small: Pointer,
) -> float:
    """Add the filtered group to its mean, and return the share of noise let through."""
    tall, square = (k + 1) * length, k * k
    pilot, residual, out, transposed = rows, rows + tall, rows + 2 * tall, rows + 3 * tall
    identity, gram, removed = small, small + square, small + 2 * square
    cross, mixing, panels = small + 3 * square, small + 4 * square, small + 5 * square
    over_pixels, over_members = (k, pixels, k), (k, k, length)

    transpose(pilot, k, length, transposed)
    multiply(pilot, length, 1, transposed, over_pixels, False, gram)
    multiply(residual, length, 1, transposed, over_pixels, False, cross)
    ridge = variance * wiener.pixel_ridge * np.float32(k)
    _removed_share(gram, k, ridge, identity, panels, removed)
    multiply(cross, k, 1, removed, (k, k, k), False, mixing)
    squares, per_ridge = splat(0, LANES), ONE / ridge
    for at in range(0, square, LANES):
        kept = load(identity, at, LANES) - load(removed, at, LANES)
        squares += kept * kept
        store(mixing, at, (kept + load(mixing, at, LANES) * per_ridge) * (ONE - wiener.patch_share))

    if wiener.patch_share > 0:
        ridge = variance * np.float32(pixels)
        _removed_share(gram, k, ridge, identity, panels, removed)
        for at in range(0, square, LANES):
            kept = (load(identity, at, LANES) - load(removed, at, LANES)) * wiener.patch_share
            store(removed, at, kept)
            store(mixing, at, load(mixing, at, LANES) + kept)
        multiply(removed, k, 1, residual, over_members, True, out)
    multiply(mixing, k, 1, pilot, over_members, True, out)
    return total(squares) / np.float32(pixels) + ONE / np.float32(k)


@kernel
def filter_groups(
    pilot: Floats,
    noisy: Floats,
    variances: Floats,
    groups: Indices,
    size: int,
    wiener: Wiener,
    taper: Floats,
    rows: Floats,
    small: Floats,
    top: int,
    sums: Floats,
) -> None:
    """Filter each group, and add its patches into a band of the image that starts at row `top`.

    pilot, noisy (channels, height, width); variances (height, width), the noise of the patch with
    that corner; groups (n_groups, k), flat corners. Scratch space: rows (PATCH_MATRICES, k + 1,
    padded pixels) and small (MEMBER_MATRICES, k, k). The last plane of sums (channels + 1, band
    height, width) takes each patch's weight at its corner.
    """
    channels, _, width = pilot.shape
    k, length, plane = groups.shape[1], rows.shape[2], sums.shape[1] * width
    pilots = pointer(rows)
    residuals, out = pilots + (k + 1) * length, pilots + 2 * (k + 1) * length
    for g in range(len(groups)):
        group, variance = pointer(groups) + g * k, ZERO
        for member in range(k):
            variance += pointer(variances)[group[member]]
        _gather(pilot, group, k, size, length, pilots)
        _gather(noisy, group, k, size, length, residuals)
        _centre(pilots, residuals, k, length, wiener.trust, out)
        variance /= np.float32(k)
        weight = ONE / _filter(
            k, channels * size * size, length, variance, wiener, pilots, pointer(small)
        )
        for member in range(k):
            corner = pointer(sums) + (group[member] - top * width)
            for channel in range(channels):
                patch = out + (member * length + channel * size * size)
                add_patch(patch, size, weight, pointer(taper), width, corner + channel * plane)
            corner[channels * plane] += weight
