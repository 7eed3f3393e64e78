"""The records that every format's reader gives and every format's writer takes."""

from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.files.capabilities import Format
from bksvd_cli.files.metadata import Metadata
from bksvd_cli.frames import Box, Flags, Floats, Samples

BYTE = np.dtype(np.uint8)
WORD = np.dtype(np.uint16)
SINGLE = np.dtype(np.float32)


class Colours(StrEnum):
    GREY = "grey"
    RGB = "RGB"
    CMYK = "CMYK"
    BANDS = "separate bands"
    OTHER = "Lab or YCbCr colour"


@dataclass(frozen=True)
class Layout:
    """The shape and meaning of a plane's samples.

    Attributes:
        channels: without alpha.
        top: the highest value, where that is less than the type allows (4095 for 12 bits).
        key: the one colour that is transparent; the alpha channel then only restates it.
        inverted: higher values are darker.
    """

    height: int
    width: int
    channels: int
    dtype: np.dtype[Any]
    colours: Colours
    alphas: int = 0
    top: int | None = None
    nodata: float | None = None
    key: tuple[int, ...] | None = None
    premultiplied: bool = False
    inverted: bool = False

    @classmethod
    def plain(
        cls, height: int, width: int, samples: int, dtype: np.dtype[Any] = BYTE, **more: Any
    ) -> "Layout":
        """Grey or RGB, with alpha where the count of samples is even."""
        channels, colours = (1, Colours.GREY) if samples < 3 else (3, Colours.RGB)
        return cls(height, width, channels, dtype, colours, samples - channels, **more)

    @classmethod
    def of_bits(cls, height: int, width: int, samples: int, bits: int, **more: Any) -> "Layout":
        """`plain`, in unsigned integers of up to 16 bits."""
        top = None if bits in (8, 16) else 2**bits - 1
        return cls.plain(height, width, samples, WORD if bits > 8 else BYTE, top=top, **more)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def box(self) -> Box:
        return Box(0, 0, self.height, self.width)

    @property
    def nbytes(self) -> int:
        return self.height * self.width * (self.channels + self.alphas) * self.dtype.itemsize

    @property
    def limits(self) -> tuple[int, int] | None:
        if self.dtype.kind == "f":
            return None
        return np.iinfo(self.dtype).min, self.top or np.iinfo(self.dtype).max

    @property
    def white(self) -> int:
        """The value of white, and of full opacity."""
        return self.limits[1] if self.limits else 1

    @property
    def bits(self) -> int:
        return self.top.bit_length() if self.top else 8 * self.dtype.itemsize


@dataclass(frozen=True)
class Raster:
    """A plane's samples, in native byte order, with white as the highest value.

    Attributes:
        pixels: (height, width, channels).
        alpha: (height, width, alphas).
        hidden: (height, width, 1); True where a mask stored apart from the plane hides it.
        kept: (height, width); in an output, True where restoring changed nothing.
    """

    pixels: Samples
    alpha: Samples | None = None
    hidden: Flags | None = None
    kept: Flags | None = None

    @classmethod
    def split(cls, samples: Samples, layout: Layout) -> "Raster":
        """From interleaved samples with alpha last."""
        samples = samples.reshape(*layout.shape, layout.channels + layout.alphas)
        alpha = samples[..., layout.channels :] if layout.alphas else None
        return cls(samples[..., : layout.channels], alpha)

    def map(self, change: Callable[[Samples], Samples]) -> "Raster":
        """With the same change to each of its arrays."""
        return Raster(**{k: change(array) for k, array in vars(self).items() if array is not None})

    def crop(self, box: Box) -> "Raster":
        return self.map(lambda array: array[box.slices])

    def joined(self) -> Samples:
        """Interleaved and contiguous, with alpha last."""
        if self.alpha is None:
            return np.ascontiguousarray(self.pixels)
        return np.concatenate([self.pixels, self.alpha], axis=2)


@dataclass(frozen=True)
class Plane:
    """One stored picture: a still, a page, a slice of a stack or a frame of an animation.

    Attributes:
        channel: planes with the same one, and the same layout, form a series.
        duration: in milliseconds, in an animation.
        mosaic: the colours of the 2x2 filter that it lies behind, in reading order, as "RGGB".
        place: its index along each axis but the channels', slowest first, as (("T", 3), ("Z", 0)).
        names: what the file calls its channels.
        scene: its index in `Metadata.scenes`.
        decode_region: gives a part without decoding the rest, where the format allows that.
        std: gives the standard deviation that the file states for each sample, as (height, width,
            channels), with NaN where it states none.
    """

    layout: Layout
    decode: Callable[[], Raster]
    channel: Hashable = 0
    duration: float | None = None
    mosaic: str | None = None
    place: tuple[tuple[str, int], ...] = ()
    names: tuple[str, ...] = ()
    scene: int = 0
    decode_region: Callable[[Box], Raster] | None = None
    std: Callable[[], Floats] | None = None


@dataclass(frozen=True)
class Contents:
    """What a reader found, before any pixel is decoded.

    Attributes:
        native: whatever else the same format's writer needs to keep everything.
        lossy: writing it in its own format would change pixels that restoring left alone.
        close: frees what the reader opened itself.
        development: for sensor data, the layout of the finished picture, and what makes that from
            a restored region of the plane.
        notes: what the user should know about how it was read.
    """

    planes: Sequence[Plane]
    metadata: Metadata = field(default_factory=Metadata)
    native: Any = None
    lossy: bool = False
    close: Callable[[], None] = lambda: None
    development: tuple[Layout, Callable[[Box, Raster], Raster]] | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Output:
    """What a writer is to write.

    Attributes:
        region: gives a part of a finished plane.
        untouched: the planes in which restoring changed nothing.
        native: the reader's own record, if the input had this format.
        measures: the samples describe the picture (a deviation, a residual) and are no picture.
        repaired: what is not `kept` was removed from the picture, and must not live on elsewhere.
    """

    format: Format
    source: Contents
    layouts: Sequence[Layout]
    metadata: Metadata
    stamp: str
    region: Callable[[int, Box], Raster]
    untouched: Container[int] = ()
    native: Any = None
    crop: Box | None = None
    measures: bool = False
    repaired: bool = False

    def read(self, plane: int) -> Raster:
        return self.region(plane, self.layouts[plane].box)


def damaged(cause: str) -> ImageError:
    return ImageError(f"the file is damaged: {cause}", "Copy or export it again")


def cut_short() -> ImageError:
    return ImageError("the file is truncated", "Copy or download it again")
