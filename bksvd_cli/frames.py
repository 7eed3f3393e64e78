"""The records that files and algorithms exchange."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indices = NDArray[np.int32]
Flags = NDArray[np.bool_]
Samples = NDArray[Any]  # In the file's own type and units.

RELATED_AXES = "ZTQI"  # Depth, time and those with no name; not positions, angles or wavelengths.
COLOUR_CHANNELS = 3
COLOUR_NAMES = {3: ("red", "green", "blue"), 4: ("cyan", "magenta", "yellow", "black")}


def result_type(samples: Samples) -> type[np.floating]:
    """The narrowest float that holds every value of the samples' type."""
    return np.result_type(samples.dtype, np.float32).type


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

    def seen_values(self) -> Samples:
        """All the observations, in a flat array."""
        return self.pixels.ravel() if (lost := self.unseen()) is None else self.pixels[~lost]

    def without(self, lost: Flags) -> "Frame":
        """With more samples marked as having no data."""
        return replace(self, nodata=lost if self.nodata is None else self.nodata | lost)

    def crop(self, box: "Box") -> "Frame":
        """A view of one region."""
        return self._view(box.slices)

    def channels(self, span: slice) -> "Frame":
        """A view of some channels."""
        return self._view((..., span))

    def _view(self, index: Any) -> "Frame":
        nodata, hidden = (
            None if mark is None else np.broadcast_to(mark, self.pixels.shape)[index]
            for mark in (self.nodata, self.hidden)
        )
        return Frame(self.pixels[index], nodata, hidden)


class Box(NamedTuple):
    """A region in array coordinates; `bottom` and `right` lie just outside it."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)

    def overlap(self, other: "Box") -> "Box | None":
        box = Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))
        return box if min(box.shape) > 0 else None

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

    def placed_in(self, outer: "Box") -> "Box":
        """The inverse of `within`."""
        return self.within(Box(-outer.top, -outer.left, 0, 0))


@dataclass(frozen=True)
class LazyArray:
    """Samples that are read or computed a region at a time, as they are sliced, on any thread."""

    size: tuple[int, int]
    read: Callable[[Box], Samples]

    @classmethod
    def of(cls, change: Callable[..., Samples], *arrays: "Pixels") -> "LazyArray":
        """`change` must treat each pixel of the `arrays` by itself."""
        height, width = arrays[0].shape[:2]
        return cls((height, width), lambda box: change(*(array[box.slices] for array in arrays)))

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.size, *self[:1, :1].shape[2:]

    def __getitem__(self, index: slice | tuple[slice, slice]) -> Samples:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        top, bottom, _ = rows.indices(self.size[0])
        left, right, _ = columns.indices(self.size[1])
        return self.read(Box(top, left, bottom, right))


Pixels = Samples | LazyArray

NoiseMap = Callable[[int, Box], Floats]
"""Each sample's standard deviation in a region of a frame; it broadcasts to the pixels."""


@dataclass(frozen=True)
class Series:
    """Frames of one size and kind: a still, or one channel of a stack. They are read on demand.

    Attributes:
        reader: gives a region of the frame with an index.
        shape: (height, width, channels).
        colour: the channels are red, green and blue (or C, M, Y and then K) of one scene, and are
            restored together. Otherwise each is restored alone.
        limits: the values at which the format clips, such as (0, 255); None for floats.
        axes: the name and length of each axis that the frames lie along, slowest first: T for
            time, Z for depth, and other letters as tifffile has them. Empty if they are not known.
        mosaic: the colours of the 2x2 filter that it lies behind, in reading order, as "RGGB".
        names: what the file calls its channels, if anything.
        stated_std: gives the standard deviation that the file states for a region of a frame, with
            NaN where it states none. From a weight map it may be right only up to a factor.
        cells: the channels are the four places in a mosaic's cell, and are restored together.
    """

    reader: Callable[[int, Box], Frame]
    count: int
    shape: tuple[int, int, int]
    colour: bool = False
    limits: tuple[float, float] | None = None
    axes: tuple[tuple[str, int], ...] = ()
    mosaic: str | None = None
    names: tuple[str, ...] = ()
    stated_std: Callable[[int, Box], Floats] | None = None
    cells: bool = False

    @classmethod
    def of(cls, frames: Sequence[Frame], **kind: Any) -> "Series":
        """From frames that are in memory."""
        height, width, channels = frames[0].pixels.shape
        shape = height, width, channels
        return cls(lambda index, box: frames[index].crop(box), len(frames), shape, **kind)

    @property
    def box(self) -> Box:
        return Box(0, 0, *self.shape[:2])

    @property
    def frame_axes(self) -> tuple[tuple[str, int], ...]:
        """`axes`; if they are not known, several frames lie along one that has no name."""
        return self.axes or (("Q", self.count),) * (self.count > 1)

    @property
    def related_axes(self) -> list[int]:
        """Which of the `frame_axes` have frames that may help one another."""
        axes = enumerate(self.frame_axes)
        return [axis for axis, (name, length) in axes if name in RELATED_AXES and length > 1]

    @property
    def spans(self) -> list[slice]:
        """The channels that are restored together: the colours, and every other one alone."""
        count = self.shape[2]
        together = min(COLOUR_CHANNELS, count) if self.colour else count if self.cells else 1
        return [slice(*span) for span in pairwise([0, *range(together, count + 1)])]

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The file's own, or those of the colours; none if it does not name them all."""
        if len(self.names) == self.shape[2]:
            return self.names
        return COLOUR_NAMES.get(self.shape[2], ()) if self.colour else ()

    def count_pixels(self, flags: Flags) -> int:
        """How many of the file's pixels have a flagged sample. In cells, each sample is a pixel."""
        if self.cells:
            return int(np.count_nonzero(flags)) * (self.shape[2] // flags.shape[2])
        return int(np.count_nonzero(flags.any(axis=2)))

    def read(self, index: int, box: Box | None = None) -> Frame:
        return self.reader(index, box or self.box)

    def frames(self) -> Iterator[Frame]:
        return map(self.read, range(self.count))

    def showing(self, frame: Frame) -> "Series":
        """A still of the same kind."""
        still = Series.of([frame])
        return replace(
            self, reader=still.reader, count=1, shape=still.shape, axes=(), stated_std=None
        )


class Estimate(NamedTuple):
    """Planes (channels, height, width), and if asked for, the variance of each sample's error."""

    planes: Floats
    variance: Floats | None = None


class Tally(NamedTuple):
    """Sums for the report. The first three are over denoised samples, in the input's units.

    Attributes:
        removed, noise: the energy of what was taken out, and of the noise that the model has there.
        unseen: pixels, not samples, that have no value and were passed over.
        guessed: filled pixels that lie deep in a hole.
    """

    samples: int = 0
    removed: float = 0.0
    noise: float = 0.0
    unseen: int = 0
    guessed: int = 0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Restored:
    """Restored pixels, as floats in the input's units, neither rounded nor clipped.

    Attributes:
        std: each sample's standard deviation, if it was asked for.
        filled: how many pixels were filled in, as masked or as hot.
    """

    pixels: Samples
    std: Floats | None = None
    filled: int = 0
    tally: Tally = Tally()  # noqa: RUF009  It is immutable.


class Region(NamedTuple):
    """What restoration gives and a writer takes: the result for `box` of one frame of a series."""

    frame: int
    box: Box
    restored: Restored


def whole_frames(regions: Iterable[Region], box: Box) -> Iterator[Region]:
    """Join the regions that make up `box`, and give each frame as soon as it is complete."""
    begun: dict[int, tuple[Restored, int]] = {}
    for region in regions:
        if region.box == box:
            yield region
            continue
        part, shape = region.restored, (*box.shape, region.restored.pixels.shape[2])
        if region.frame not in begun:
            std = None if part.std is None else np.empty(shape, np.float32)
            begun[region.frame] = Restored(np.empty(shape, part.pixels.dtype), std), box.area
        whole, missing = begun.pop(region.frame)
        place = region.box.within(box).slices
        whole.pixels[place] = part.pixels
        if whole.std is not None:
            whole.std[place] = part.std
        whole = replace(
            whole, filled=whole.filled + part.filled, tally=whole.tally.plus(part.tally)
        )
        if missing > region.box.area:
            begun[region.frame] = whole, missing - region.box.area
        else:
            yield Region(region.frame, box, whole)
