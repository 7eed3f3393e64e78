"""The records that files and algorithms exchange."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indices = NDArray[np.int32]
Flags = NDArray[np.bool_]
Samples = NDArray[Any]  # In the file's own type and units.

COLOUR_CHANNELS = 3


def result_type(samples: Samples) -> type[np.floating]:
    """The narrowest float that holds every value of the samples' type."""
    return np.result_type(samples.dtype, np.float32).type


def channel_spans(count: int, *, colour: bool) -> list[slice]:
    """The channels that are restored together: the colours, and every other one alone."""
    together = min(COLOUR_CHANNELS, count) if colour else 1
    return [slice(*span) for span in pairwise([0, *range(together, count + 1)])]


@dataclass(frozen=True)
class Frame:
    """One picture, without alpha.

    Attributes:
        pixels: (height, width, channels), in native byte order; never bool.
        nodata: broadcasts to `pixels`; True where the file declares that it has no value. NaN and
            infinities count as well without being marked here. Inpainting fills these by default.
        hidden: broadcasts to `pixels`; True under full transparency. Never read and never filled.
    """

    pixels: Samples
    nodata: Flags | None = None
    hidden: Flags | None = None

    def unseen(self) -> Flags | None:
        """Where `pixels` holds no observation, in its shape; None if it does everywhere."""
        marks = [mark for mark in (self.nodata, self.hidden) if mark is not None]
        if self.pixels.dtype.kind == "f":
            marks.append(~np.isfinite(self.pixels))
        marks = [np.broadcast_to(mark, self.pixels.shape) for mark in marks if mark.any()]
        return np.logical_or.reduce(marks) if marks else None

    def crop(self, box: "Box") -> "Frame":
        """A view of one region."""
        nodata, hidden = (
            None if mark is None else np.broadcast_to(mark, self.pixels.shape)[box.slices]
            for mark in (self.nodata, self.hidden)
        )
        return Frame(self.pixels[box.slices], nodata, hidden)


@dataclass(frozen=True)
class Series:
    """Frames that share a noise model and a dictionary: a still, or one channel of a stack.

    Attributes:
        frames: may decode on each access, so hold one at a time.
        colour: the channels are red, green and blue (or C, M, Y and then K) of one scene, and are
            restored together. Otherwise each is restored alone.
        limits: the values at which the format clips, such as (0, 255); None for floats.
    """

    frames: Sequence[Frame]
    colour: bool = False
    limits: tuple[float, float] | None = None


class Box(NamedTuple):
    """A region in array coordinates; `bottom` and `right` lie just outside it."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, margin: int, height: int, width: int) -> "Box":
        """Widened on each side, as far as an image of that size allows."""
        return Box(
            max(self.top - margin, 0),
            max(self.left - margin, 0),
            min(self.bottom + margin, height),
            min(self.right + margin, width),
        )

    def within(self, outer: "Box") -> "Box":
        """The same region, counted from the corner of `outer`."""
        top, left = outer.top, outer.left
        return Box(self.top - top, self.left - left, self.bottom - top, self.right - left)


class Estimate(NamedTuple):
    """Planes (channels, height, width), and if asked for, the variance of each sample's error."""

    planes: Floats
    variance: Floats | None = None


@dataclass(frozen=True)
class Restored:
    """A frame's result, as floats in its units and shape, neither rounded nor clipped.

    Attributes:
        deviation: each sample's standard deviation, if it was asked for.
        filled: how many pixels were filled in, as masked or as hot.
    """

    pixels: Samples
    deviation: Floats | None = None
    filled: int = 0
