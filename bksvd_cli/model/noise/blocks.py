"""A bounded sample of square blocks and their cosine transforms: all that the estimators read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bksvd_cli.errors import ImageError
from bksvd_cli.frames import Doubles, Flags, Floats, Frame, Samples, result_type
from bksvd_cli.model.colour import cosines

WIDEST_SCALE = 1e36  # Deviations are float32, and must neither overflow nor vanish.
LARGEST_SAMPLE = 1e100  # Sums of squares must fit float64.
RESCALE = "Rescale the image, and mark any no-data value as NaN"
CLOSEST_STEP = 3  # Blocks that overlap more than this add time and no evidence.
ENOUGH_WHOLE = 0.6  # With a smaller share of whole blocks, the others are worth closing up.
SPARE_AREA = 1.1  # So that most windows hold enough seen pixels for a block.
LEAST_SEEN = 0.04  # Sparser pixels than this lie too far apart to tell noise from the picture.


@dataclass(frozen=True)
class Blocks:
    """Blocks in which every sample was seen.

    Attributes:
        samples: (channels, blocks, side * side), as stored.
        means: (channels, blocks).
        coefficients: shaped like `samples`; the DCT without mean and slopes.
        unit: what the coefficients are multiples of, to keep their squares within float32.
    """

    samples: Samples
    means: Doubles
    coefficients: Floats
    unit: float


@cache
def block_cosines(side: int) -> Floats:
    """The orthonormal DCT-II of a flattened block, a frequency a row."""
    return np.kron(cosines(side), cosines(side))


@cache
def _without_slopes(side: int) -> Floats:
    """`block_cosines` after the best plane is taken out, since even shading leaves a block flat."""
    slopes = np.indices((side, side)).reshape(2, -1) - (side - 1) / 2
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True)
    return (block_cosines(side) - block_cosines(side) @ slopes.T @ slopes).astype(np.float32)


def _transform(samples: Samples) -> Blocks:
    """Blocks from their (channels, blocks, side * side) samples."""
    side = math.isqrt(samples.shape[2])
    if max(float(samples.max()), -float(samples.min())) > LARGEST_SAMPLE:
        raise ImageError(f"it has values beyond {LARGEST_SAMPLE:g}", RESCALE)
    exact = result_type(samples)
    origin = samples[..., :1].astype(exact)
    largest = np.sqrt(np.finfo(np.float32).max) / side**3  # Keeps sums of squares finite.
    with np.errstate(over="ignore"):
        centred = samples - origin  # Before narrowing, so that a large offset costs no precision.
        steps = np.abs(centred[:, :, -1])
        reach = float(np.median(steps[steps > 0]) if steps.any() else np.abs(centred).max())
        unit = reach or 1.0
        if not 1 / WIDEST_SCALE < unit < WIDEST_SCALE:
            raise ImageError(
                f"its pixels differ by about {unit:.0e}, beyond the range of 32-bit floats",
                RESCALE,
            )
        centred /= unit
        narrow = centred.astype(np.float32, copy=False)
    coefficients = narrow.clip(-largest, largest, out=narrow) @ _without_slopes(side).T
    means = samples.mean(axis=2, dtype=np.float64)
    coefficients[..., 0] = 0
    return Blocks(samples, means, coefficients, unit)


def cut_blocks(frame: Frame, side: int, most: int) -> tuple[Samples, Samples | None]:
    """About `most` blocks at most, on an even grid, as (channels, blocks, side * side).

    With them come the rows and columns of their centres, unless they had to be pieced together.
    """
    pixels, unseen = frame.pixels, frame.unseen()
    lost: Flags = np.asarray(False if unseen is None else unseen.any(axis=2))
    if min(pixels.shape[:2]) < side:
        return _runs(pixels, np.broadcast_to(lost, pixels.shape[:2]), side, most), None
    blocks, step = _windows(pixels, side, most), _step(pixels, most)
    starts = np.mgrid[: len(pixels) - side + 1 : step, : pixels.shape[1] - side + 1 : step]
    centres = starts.reshape(2, -1) + side // 2
    if unseen is None:
        return blocks, centres
    lost_share = _windows(lost[..., None], side, most)[0].mean(axis=1)
    whole, touched = lost_share == 0, lost_share < 1
    if whole.sum() >= ENOUGH_WHOLE * touched.sum():
        return blocks[:, whole], centres[:, whole]
    seen_share = max(1 - float(np.median(lost_share[touched])), LEAST_SEEN)
    window = math.ceil(side * math.sqrt(SPARE_AREA / seen_share))
    if min(lost.shape) < window:
        return _runs(pixels, lost, side, most), None
    return _closed_up(pixels, lost, side, window, max(int(most * seen_share), 1)), None


def join_blocks(parts: Sequence[Samples]) -> Blocks | None:
    """The blocks of several frames, or None if there are none."""
    samples = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    return _transform(samples) if samples.size else None


def _step(pixels: Samples, most: int) -> int:
    """An odd one meets every phase of a JPEG's blocks."""
    return max(CLOSEST_STEP, math.ceil(math.sqrt(pixels[..., 0].size / most))) | 1


def _windows(pixels: Samples, side: int, most: int) -> Samples:
    step, channels = _step(pixels, most), pixels.shape[2]
    windows = sliding_window_view(pixels, (side, side), axis=(0, 1))[::step, ::step]
    return np.moveaxis(windows, 2, 0).reshape(channels, -1, side * side)


def _closed_up(pixels: Samples, lost: Flags, side: int, window: int, most: int) -> Samples:
    """Blocks made of the seen pixels of larger windows, kept in their order across and down.

    White noise stays white, and a flat area stays flat.
    """
    gaps = _windows(lost[..., None], window, most)[0]
    enough = (~gaps).sum(axis=1) >= side * side
    seen = np.argsort(gaps[enough], axis=1, kind="stable")[:, : side * side].reshape(-1, side, side)
    seen = np.take_along_axis(seen, np.argsort(seen % window, axis=2, kind="stable"), axis=2)
    windows = _windows(pixels, window, most)[:, enough]
    return np.take_along_axis(windows, seen.reshape(1, -1, side * side), axis=2)


def _runs(pixels: Samples, lost: Flags, side: int, most: int) -> Samples:
    """For an image thinner than a block: its seen pixels in order along it, folded into blocks."""
    if pixels.shape[0] < pixels.shape[1]:
        pixels, lost = pixels.swapaxes(0, 1), lost.T
    line, length = pixels[~lost].T, side * side
    if line.shape[1] < length:
        return np.empty((len(line), 0, length), pixels.dtype)
    step = max(side, line.shape[1] // most)
    return sliding_window_view(line, length, axis=1)[:, ::step].copy()
