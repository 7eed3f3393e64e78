"""The Python functions' arrays, as the series that files give too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.axes import Axes, Lengths
from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.frames import COLOUR_CHANNELS, Flags, Frame, NoiseMap, Restored, Samples, Series

MOST_UNNAMED_CHANNELS = 4  # A longer last axis is more likely a stack's width.


@dataclass(frozen=True)
class Reordering:
    """From an array with named axes to (frames..., height, width, channels), and back."""

    shape: tuple[int, ...]
    lengths: Lengths  # Of the named axes, which may split some of the array's.

    @classmethod
    def of(cls, shape: tuple[int, ...], axes: Axes) -> "Reordering":
        outer = axes.names.partition("Y")[0]
        split = max(len(shape) - len(axes.names) + len(outer), 0)
        lengths = axes.only(outer).lengths(shape[:split])
        inner, rest = axes.only(axes.names[len(outer) :]), shape[split:]
        fitting = inner.lengths(rest) if len(rest) == len(inner.names) else None
        if (
            lengths is None
            or fitting is None
            or fitting != tuple(zip(inner.names, rest, strict=True))
            or (outer and not split)
        ):
            raise axes.misfit(f"an array of shape {shape}")
        return cls(shape, lengths + fitting)

    @property
    def _names(self) -> str:
        return "".join(name for name, _ in self.lengths)

    @property
    def _last(self) -> str:
        """The axes of one frame."""
        return "YX" + next((name for name in "SC" if name in self._names), "")

    @property
    def _order(self) -> list[int]:
        return sorted(range(len(self.lengths)), key=lambda axis: self._last.find(self._names[axis]))

    @property
    def frames(self) -> Lengths:
        return tuple(axis for axis in self.lengths if axis[0] not in self._last)

    @property
    def may_be_colour(self) -> bool:
        """A C before the picture's own axes counts channels that are never mixed."""
        return "S" in self._names or self._names.endswith("C")

    def forth(self, array: Samples) -> Samples:
        moved = array.reshape([length for _, length in self.lengths]).transpose(self._order)
        return moved[..., None] if self._last == "YX" else moved

    def back(self, array: Samples) -> Samples:
        moved = array[..., 0] if self._last == "YX" else array
        return moved.transpose(np.argsort(self._order)).reshape(self.shape)


@dataclass(frozen=True)
class ArrayLayout:
    """How an array was turned into a series, to turn results back."""

    shape: tuple[int, ...]  # (..., height, width, channels), alpha included.
    channel_axis: int | None  # None if the array had no such axis.
    alpha: Samples | None  # (frames, height, width, 1)
    reordering: Reordering | None = None

    def returned(
        self, results: list[Restored], masked_like: object = None, filled: list[Flags] | None = None
    ) -> Samples | tuple[Samples, Samples]:
        """What the caller gets: the image, and with it any standard deviation.

        If `masked_like` is a masked array, they keep its mask, but for what was `filled`.
        """
        arrays = [self._rebuild([result.pixels for result in results])]
        if stds := [result.std for result in results if result.std is not None]:
            arrays.append(self._rebuild(stds, alpha=False))
        if isinstance(masked_like, np.ma.MaskedArray):
            mask, shape = np.ma.getmaskarray(masked_like), results[0].pixels.shape
            if filled:
                frames = [np.broadcast_to(np.atleast_3d(flags), shape) for flags in filled]
                mask = mask & (self._rebuild(frames, alpha=False) == 0)
            arrays = [np.ma.MaskedArray(array, mask.copy()) for array in arrays]
        return arrays[0] if len(arrays) == 1 else (arrays[0], arrays[1])

    def _rebuild(self, frames: list[Samples], *, alpha: bool = True) -> Samples:
        """An array shaped like the input. Its alpha is the input's, or zeros if not `alpha`."""
        stack = frames[0][None] if len(frames) == 1 else np.stack(frames)
        if self.alpha is not None:
            stack = np.concatenate([stack, self.alpha if alpha else np.zeros_like(self.alpha)], -1)
        stack = stack.reshape(self.shape)
        if self.reordering:
            return self.reordering.back(stack)
        if self.channel_axis is None:
            return stack[..., 0]
        return np.moveaxis(stack, -1, self.channel_axis)


def as_series(
    image: ArrayLike, channel_axis: int | None = None, axes: str | None = None
) -> tuple[Series, ArrayLayout]:
    """Read an array as frames.

    Without `channel_axis` it is (height, width) or (height, width, channels), and the last of 2 or
    4 channels is alpha if it looks like one. With it, axes before the last two others count frames,
    and every channel is restored. Three channels are taken for red, green and blue.
    """
    if axes is not None:
        return _named_series(np.asanyarray(image), channel_axis, Axes.parse(axes))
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
            'Name the axes, as with axes="ZYX", or the channels with channel_axis',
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
    colour, lengths = stack.shape[-1] == COLOUR_CHANNELS, tuple(("Q", n) for n in shape[:-3])
    series = Series.of(frames, colour=colour, limits=limits, axes=lengths)
    return series, ArrayLayout(shape, axis, alpha)


def _named_series(
    image: Samples, channel_axis: int | None, axes: Axes
) -> tuple[Series, ArrayLayout]:
    if channel_axis is not None:
        raise UsageError("Give axes or channel_axis, not both.")
    reordering = Reordering.of(image.shape, axes)
    series, layout = as_series(reordering.forth(image), -1)
    colour = series.colour and reordering.may_be_colour
    series = replace(series, colour=colour, axes=reordering.frames)
    return series, replace(layout, reordering=reordering)


def masks_for(mask: ArrayLike, layout: ArrayLayout) -> list[Flags]:
    """An array's mask as one for each frame. It is (height, width), or shaped like the array."""
    flags = np.asarray(mask)
    if flags.dtype.kind not in "buif":
        raise ImageError(f"an array of {flags.dtype} is not a mask", "Pass True where to fill")
    return _by_frame(flags.astype(bool, copy=False), layout, "mask")


def noise_map_for(stds: ArrayLike, layout: ArrayLayout) -> NoiseMap:
    """From standard deviations that are (height, width), or shaped like the array."""
    values = np.asarray(stds)
    if values.dtype.kind not in "uif" or (values < 0).any():
        raise ImageError(
            "the noise map is not made of numbers from 0 up", "Pass standard deviations"
        )
    frames = _by_frame(np.ma.filled(np.ma.asarray(stds, np.float32), np.nan), layout, "noise map")
    return lambda index, box: np.atleast_3d(frames[index][box.slices])


def _by_frame(array: Samples, layout: ArrayLayout, name: str) -> list[Samples]:
    *leading, _, _, channels = layout.shape
    if layout.reordering and array.shape == layout.reordering.shape:
        array = layout.reordering.forth(array)
    if array.shape == layout.shape[-3:-1]:
        return [array] * math.prod(leading)
    if array.ndim == len(layout.shape):
        own = np.moveaxis(array, -1 if layout.channel_axis is None else layout.channel_axis, -1)
        if own.shape[:-1] == layout.shape[:-1] and own.shape[-1] in (1, channels):
            own = own[..., : channels - (layout.alpha is not None)]
            return list(own.reshape(-1, *own.shape[-3:]))
    raise _misfit(array, layout, name)


def _misfit(array: Samples, layout: ArrayLayout, name: str) -> ImageError:
    return ImageError(
        f"a {name} of shape {array.shape} does not fit the image",
        f"Pass one of shape {layout.shape[-3:-1]}, or one shaped like the image",
    )


def _looks_like_alpha(channel: Samples) -> bool:
    """Alpha is mostly opaque or clear. So may sparse counts be, but few are the largest."""
    opaque, clear = np.count_nonzero(channel == channel.max()), np.count_nonzero(channel == 0)
    return bool(2 * (opaque + clear) > channel.size and 4 * opaque >= channel.size - clear)
