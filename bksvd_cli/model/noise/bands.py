"""A plane as five bands of frequency, in which noise is measured and made white."""

from collections.abc import Iterable
from functools import cache
from itertools import pairwise

import numpy as np

from bksvd_cli.frames import Doubles, Floats, Samples
from bksvd_cli.kernels import bands as kernels
from bksvd_cli.kernels.bands import BLOCK
from bksvd_cli.kernels.lanes import aligned_copy, aligned_empty, padded
from bksvd_cli.model.blurs import blur_aligned, taps_of

WIDTHS = (0.6, 1.1, 2.0, 4.0, 8.0)  # Of the Gaussians whose differences are the bands.
FREQUENCIES = 128  # Along an axis, for sums over the spectrum.

_OFFSETS = (np.arange(BLOCK) + 0.5) / BLOCK - 0.5
_RAMP = aligned_copy([np.maximum(-_OFFSETS, 0), 1 - np.abs(_OFFSETS), np.maximum(_OFFSETS, 0)])


@cache
def responses() -> Doubles:
    """Each band's gain (bands, FREQUENCIES, FREQUENCIES), at the frequencies of a DCT."""
    angles = (np.arange(FREQUENCIES) + 0.5) * np.pi / FREQUENCIES
    lines = [np.ones(FREQUENCIES)]
    for taps in map(taps_of, WIDTHS):
        lines.append(np.cos(np.outer(angles, np.arange(len(taps)) - len(taps) // 2)) @ taps)
    return -np.diff([np.outer(line, line) for line in lines], axis=0)


@cache
def _white_powers() -> Floats:
    return np.square(responses()).mean(axis=(1, 2)).astype(np.float32)


@cache
def shares() -> Floats:
    """How much of the variance of white noise lies with each band."""
    means = responses().mean(axis=(1, 2))
    return (means / means.sum()).astype(np.float32)


def levels_of(table: Doubles) -> list[float]:
    """The bands' levels, for noise with these standard deviations at a DCT's frequencies."""
    if table.size == 1:
        return [table.item()] * len(WIDTHS)
    places = np.minimum((np.arange(FREQUENCIES) + 0.5) * len(table) / FREQUENCIES, len(table) - 1)
    between = np.maximum(1 - np.abs(places[:, None] - np.arange(len(table))), 0)
    powers = np.exp(2 * between @ np.log(table) @ between.T)
    return np.sqrt((np.square(responses()) * powers).mean(axis=(1, 2)) / _white_powers()).tolist()


def centre_frequencies() -> Doubles:
    """Of the bands, in cycles a pixel."""
    radii = np.hypot(*np.indices((FREQUENCIES, FREQUENCIES)) + 0.5) / (2 * FREQUENCIES)
    return (np.square(responses()) * radii).mean(axis=(1, 2)) / _white_powers()


def total_level(levels: Samples) -> Floats:
    """The standard deviation of noise with these levels, (planes, bands, ...), in each plane."""
    return np.sqrt(np.tensordot(shares(), np.square(levels), (0, 1)))


def despiked(plane: Samples, reach: float) -> Floats:
    """With each pixel held to within `reach` times its neighbours' range of them."""
    plane = np.ascontiguousarray(plane, np.float32)
    out = plane.copy()
    kernels.despike(plane, np.float32(reach), out)
    return out


def whole_blocks(planes: Samples) -> Samples:
    """The blocks at the border are completed by mirroring."""
    return _mirrored_to(planes, *(padded(side, BLOCK) for side in planes.shape[-2:]))


def block_means(plane: Samples) -> Floats:
    whole = whole_blocks(plane)
    lines = whole.reshape(-1, BLOCK, whole.shape[1]).sum(axis=1, dtype=np.float32)
    lines = lines.reshape(len(lines), -1, BLOCK)
    return lines @ np.full(BLOCK, BLOCK**-2, np.float32)


def at_pixels(blocks: Samples, shape: tuple[int, ...]) -> Floats:
    """A value for each block, interpolated to a plane of this shape."""
    ones = np.ones((1, *(BLOCK * side for side in blocks.shape)), np.float32)
    return weighted_sum(ones, blocks[None])[: shape[0], : shape[1]]


def weighted_sum(planes: Floats, gains: Samples) -> Floats:
    """Of planes that hold whole blocks, each times its gains by block, which are interpolated."""
    zeros, out = np.zeros((2, *planes.shape[1:]), np.float32)
    _add_bands([(plane, zeros) for plane in planes], gains, out)
    return out


def _mirrored_to(planes: Samples, rows: int, columns: int) -> Samples:
    extra = [(0, 0)] * (planes.ndim - 2) + [
        (0, rows - planes.shape[-2]),
        (0, columns - planes.shape[-1]),
    ]
    return planes if planes.shape[-2:] == (rows, columns) else np.pad(planes, extra, "symmetric")


def _add_bands(pairs: Iterable[tuple[Floats, Floats]], gains: Samples, out: Floats) -> None:
    """Add the difference within each pair, times its gains."""
    if out.shape != (BLOCK * gains.shape[1], BLOCK * gains.shape[2]):
        raise ValueError(f"need a gain for each block of {out.shape}, not {gains.shape[1:]}")
    edged = aligned_copy(np.pad(gains, ((0, 0), (1, 1), (1, 1)), "edge"))
    for (finer, coarser), own in zip(pairs, edged, strict=True):
        kernels.add_band(finer, coarser, own, _RAMP, out)


class Bands:
    """The blurs of a plane, which is mirrored to a multiple of `multiple` pixels a side.

    Attributes:
        blurs: the plane itself, and then ever wider blurs. A band is the difference of two.
        powers: (bands, rows, columns) by block, scaled so that white noise gives its variance.
    """

    def __init__(self, plane: Samples, multiple: int = BLOCK) -> None:
        self.shape = plane.shape
        whole = aligned_copy(_mirrored_to(plane, *(padded(n, multiple) for n in plane.shape)))
        self.blurs = [whole, *(blur_aligned(whole, width) for width in WIDTHS)]
        powers = aligned_empty(len(WIDTHS), *(side // BLOCK for side in whole.shape))
        for (finer, coarser), power in zip(pairwise(self.blurs), powers, strict=True):
            kernels.block_powers(finer, coarser, power)
        self.powers: Floats = powers / _white_powers()[:, None, None]

    def weighted(self, gains: Samples, rest: float | Samples) -> Floats:
        """The sum of the bands times their gains by block, and of the remainder times `rest`."""
        rows, columns = (side // BLOCK for side in self.blurs[0].shape)
        out = self.blurs[-1] * rest
        _add_bands(pairwise(self.blurs), _mirrored_to(gains, rows, columns), out)
        return out[: self.shape[0], : self.shape[1]]
