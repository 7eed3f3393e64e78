"""The Python functions' arrays, as the series that files give too."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.frames import COLOUR_CHANNELS, Flags, Frame, Restored, Samples, Series
from bksvd_cli.model.noise.record import NoiseModel
from bksvd_cli.reports import Progress, part_of

Choice = TypeVar("Choice", bound=StrEnum)

MOST_UNNAMED_CHANNELS = 4  # A longer last axis is more likely a stack's width.
FITTING_SHARE = 0.1  # Of a call's time.


def choose(kind: type[Choice], name: str) -> Choice:
    """The option called `name`."""
    if name not in list(kind):
        raise UsageError(f"{name!r} is not one of {', '.join(kind)}.")
    return kind(name)


class SharedOptions(TypedDict, total=False):
    """The keywords that `denoise` and `inpaint` both take, for their overloads."""

    sigma: float | None
    noise_model: NoiseModel | None
    quality: str | None
    method: str
    dictionary: ArrayLike | None
    iterations: int | None
    max_atoms: int | None
    update_coefficients: bool
    channel_axis: int | None
    seed: int
    jobs: int | None
    progress: Progress


def frame_progress(progress: Progress, index: int, count: int) -> Progress:
    """The part of a call's progress, after the fitting, that one of `count` frames covers."""
    return part_of(part_of(progress, FITTING_SHARE, 1), index / count, (index + 1) / count)


@dataclass(frozen=True)
class Layout:
    """How an array was turned into a series, to turn results back."""

    shape: tuple[int, ...]  # (..., height, width, channels), alpha included.
    channel_axis: int | None  # None if the array had no such axis.
    alpha: Samples | None  # (frames, height, width, 1)

    def returned(self, results: list[Restored]) -> Samples | tuple[Samples, Samples]:
        """What the caller gets: the image, and with it any deviation."""
        image = self._rebuild([result.pixels for result in results])
        deviations = [result.deviation for result in results if result.deviation is not None]
        return (image, self._rebuild(deviations, alpha=False)) if deviations else image

    def _rebuild(self, frames: list[Samples], *, alpha: bool = True) -> Samples:
        """An array shaped like the input. Its alpha is the input's, or zeros if not `alpha`."""
        stack = frames[0][None] if len(frames) == 1 else np.stack(frames)
        if self.alpha is not None:
            stack = np.concatenate([stack, self.alpha if alpha else np.zeros_like(self.alpha)], -1)
        stack = stack.reshape(self.shape)
        if self.channel_axis is None:
            return stack[..., 0]
        return np.moveaxis(stack, -1, self.channel_axis)


def as_series(image: ArrayLike, channel_axis: int | None = None) -> tuple[Series, Layout]:
    """Read an array as frames.

    Without `channel_axis` it is (height, width) or (height, width, channels), and the last of 2 or
    4 channels is alpha if it looks like one. With it, axes before the last two others count frames,
    and every channel is restored. Three channels are taken for red, green and blue.
    """
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "buif" or pixels.size == 0:
        raise ImageError(
            f"an array of {pixels.dtype} with shape {pixels.shape} is not a picture",
            "Pass real numbers, and at least one pixel",
        )
    native = np.dtype(np.uint8) if pixels.dtype == bool else pixels.dtype.newbyteorder("=")
    native = np.dtype(np.float64) if native.itemsize > 8 else native
    pixels = pixels.astype(native, copy=False)
    unnamed = channel_axis is None and pixels.ndim == 3 and pixels.shape[2] <= MOST_UNNAMED_CHANNELS
    axis = -1 if unnamed else channel_axis
    if not (
        pixels.ndim == 2 if axis is None else pixels.ndim > 2 and -pixels.ndim <= axis < pixels.ndim
    ):
        raise ImageError(
            f"the shape {pixels.shape} is neither (height, width) nor (height, width, channels)",
            "Name the channels with channel_axis; for a grey stack, add an axis of length 1",
        )

    def channels_last(array: Samples) -> Samples:
        return array[..., None] if axis is None else np.moveaxis(array, axis, -1)

    shape = channels_last(pixels).shape
    stack, alpha = channels_last(pixels).reshape(-1, *shape[-3:]), None
    if unnamed and shape[-1] % 2 == 0 and _looks_like_alpha(stack[..., -1]):
        stack, alpha = stack[..., :-1], stack[..., -1:]
    hidden = alpha[0] == 0 if alpha is not None and alpha.any() else None
    marks: Sequence[Flags | None] = [None] * len(stack)
    if np.ma.is_masked(image):
        masks = channels_last(np.ma.getmaskarray(np.ma.asarray(image)))[..., : stack.shape[-1]]
        marks = list(masks.reshape(stack.shape))
    frames = [Frame(plane, mark, hidden) for plane, mark in zip(stack, marks, strict=True)]
    limits = None if native.kind == "f" else (np.iinfo(native.str).min, np.iinfo(native.str).max)
    return Series(frames, stack.shape[-1] == COLOUR_CHANNELS, limits), Layout(shape, axis, alpha)


def _looks_like_alpha(channel: Samples) -> bool:
    """Alpha is mostly opaque or clear. So may sparse counts be, but few are the largest."""
    opaque, clear = np.count_nonzero(channel == channel.max()), np.count_nonzero(channel == 0)
    return bool(2 * (opaque + clear) > channel.size and 4 * opaque >= channel.size - clear)
