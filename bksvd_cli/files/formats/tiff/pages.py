"""What the reader tells the writer about a TIFF's pages, and the names of their tags."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from bksvd_cli.files.metadata.directories import Tag
from bksvd_cli.files.planes import Layout, Raster


class Code(IntEnum):
    WIDTH = 256
    HEIGHT = 257
    BITS = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    FILL_ORDER = 266
    DOCUMENT_NAME = 269
    DESCRIPTION = 270
    STRIP_OFFSETS = 273
    SAMPLES = 277
    ROWS_PER_STRIP = 278
    STRIP_BYTES = 279
    PLANAR = 284
    PREDICTOR = 317
    COLOUR_MAP = 320
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_BYTES = 325
    SUB_DIRECTORIES = 330
    EXTRA_SAMPLES = 338
    SAMPLE_FORMAT = 339
    XMP = 700
    PHOTOSHOP = 34377
    ICC = 34675
    HISTORY = 37395  # ImageHistory takes the stamp, so that Software stays as it was.
    GDAL_METADATA = 42112
    GDAL_NODATA = 42113


class Photometric(IntEnum):
    WHITE_IS_ZERO = 0
    GREY = 1
    RGB = 2
    PALETTE = 3
    CMYK = 5
    YCBCR = 6
    LAB = 8
    MOSAIC = 32803
    LINEAR_RAW = 34892


UNSPECIFIED, PREMULTIPLIED_ALPHA, STRAIGHT_ALPHA = 0, 1, 2
UNCOMPRESSED, DEFLATE = 1, 8


class PageKind(Enum):
    PLANE = auto()  # Restored.
    REDUCED = auto()  # A level of a pyramid: made anew from its plane.
    MASK = auto()  # Copied.


@dataclass(frozen=True)
class Storage:
    """How a page's samples are arranged and coded.

    Attributes:
        extras: the meaning of each sample beyond those of the photometric interpretation.
    """

    photometric: int
    extras: tuple[int, ...] = ()
    planar: bool = False
    compression: int = DEFLATE
    predicted: bool = True
    tile: tuple[int, int] | None = None

    def alpha_samples(self, samples: int) -> list[int]:
        first = samples - len(self.extras)
        return [first + index for index, extra in enumerate(self.extras) if extra != UNSPECIFIED]


@dataclass(frozen=True)
class Page:
    """One directory of the file.

    Attributes:
        decode: gives a region of it, or for None all of it.
        behind: its place in a stack that lists only its first page.
        plane: the plane that it is, or was reduced from; None for a mask.
        parent: the page that lists it as a sub-directory.
    """

    layout: Layout
    storage: Storage
    tags: Sequence[Tag]
    decode: Callable[..., Raster]
    offset: int = 0
    behind: int = 0
    role: PageKind = PageKind.PLANE
    plane: int | None = None
    parent: int | None = None
    reduced: bool = False
    has_regions: bool = True
    from_palette: bool = False


@dataclass(frozen=True)
class TiffStructure:
    """`needs_ome` if a record that no output can keep held the pixel sizes."""

    pages: Sequence[Page]
    order: str = "<"
    big: bool = False
    micromanager: Sequence[bytes] | None = None
    needs_ome: bool = False


class Placement(NamedTuple):
    """Where a page lies in its file's data set. The fields are those of a `Plane`."""

    channel: Hashable = 0
    place: tuple[tuple[str, int], ...] = ()
    names: tuple[str, ...] = ()
    scene: int = 0
