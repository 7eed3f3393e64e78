"""What a file format declares about itself, so that no other code asks which one it has."""

import importlib
from collections.abc import Container
from dataclasses import dataclass
from importlib.util import find_spec
from types import ModuleType

from bksvd_cli.errors import ImageError

# The metadata that can pass from one format to another, named as in messages.
ICC, EXIF, XMP = "ICC profile", "EXIF", "XMP"
RESOLUTION, TEXT, TIMING, NODATA = "resolution", "text", "animation timing", "no-data value"
MOSAIC, SPACING, NAMES = "Bayer pattern", "pixel sizes", "channel names"
ACQUISITION, COLOUR_CODE = "the microscope's settings", "colour space code"
AXES = "axes"


@dataclass(frozen=True, eq=False)
class Format:
    """A file format, and the most that it can hold.

    Attributes:
        module: in `formats`, with `read`, and unless it is only read `write` and
            `read_stamp`. Dialects share one.
        suffixes: the usual one first.
        signature: a pattern for the start of a file.
        dialect: tells the module which of its formats to write.
        needs: the extra that installs its library, and the library's module.
        written_as: for a format that is only read, the nearest one that loses nothing.
        types: NumPy's names for the types of sample; None for any.
        tops: the highest values, short of their type's, that it can state.
        top_is_white: such samples are scaled to a wider type, where counts would be kept.
        bilevel: it holds plain grey of one bit.
        channels: the counts of channels beside alpha; None for any.
        alphas: how many alpha channels it holds; `soft_alpha` if they may be partly opaque.
        mixed_pages: its pages may differ in size and type.
        longest_side: in pixels.
        metadata: what it takes over from another format.
        longest_block: of EXIF or XMP, in bytes.
        orientation: as in EXIF; the order in which a new file stores the upright picture.
        any_orientation: a new file can state another, in a tag that readers of maps respect.
        lossy: writing always changes the pixels; `may_be_lossy` if it does for some files.
        sensor_data: it holds only what a camera's sensor saw, before development.
        store: it is a folder of many files.
        quantised: it holds only 256 colours a frame.
        maps: it suits floats that measure a picture, such as its uncertainty.
        regions: it is written region by region, so a plane need not fit in memory.
    """

    name: str
    module: str
    suffixes: tuple[str, ...]
    signature: bytes | None = None
    dialect: str | None = None
    needs: tuple[str, str] | None = None
    written_as: "Format | None" = None
    types: tuple[str, ...] | None = ("uint8",)
    tops: Container[int] = ()
    top_is_white: bool = False
    bilevel: bool = False
    channels: tuple[int, ...] | None = (1, 3)
    cmyk: bool = False
    alphas: int = 0
    soft_alpha: bool = True
    pages: bool = False
    mixed_pages: bool = False
    longest_side: int = 2**31 - 1
    metadata: tuple[str, ...] = ()
    longest_block: int = 2**31 - 1
    orientation: int = 1
    any_orientation: bool = False
    lossy: bool = False
    may_be_lossy: bool = False
    sensor_data: bool = False
    store: bool = False
    quantised: bool = False
    maps: bool = False
    regions: bool = False

    def codec(self) -> ModuleType:
        """Its module, which is imported when the format is first met."""
        if self.needs and find_spec(self.needs[1]) is None:
            extra, library = self.needs[0], self.needs[1].replace("_", "-")
            raise ImageError(
                f"{self.name} needs {library}, which is not installed",
                f'Run pip install ".[{extra}]" in the folder of the bksvd source, '
                f"or pip install {library}",
            )
        return importlib.import_module(f"{__package__}.formats.{self.module}")

    def is_like(self, other: "Format") -> bool:
        """Whether the two are dialects of one format, so that all metadata can be kept."""
        return self.module == other.module

    def holds(self, dtype: str) -> bool:
        return self.types is None or dtype in self.types

    def holds_channels(self, count: int) -> bool:
        return self.channels is None or count in self.channels
