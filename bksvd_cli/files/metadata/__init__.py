"""Metadata in the form in which it passes from one format to another."""

import io
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

STAMP_PREFIX = "bksvd "
COMMENT = "Comment"  # The key of a text that has none of its own.
METRES_PER_INCH = 0.0254
MICROMETRES = {  # In each unit of length, by its symbols and names.
    **dict.fromkeys(("m", "meter"), 1e6),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("µm", "um", "\\u00B5m", "micron", "microns", "micrometer"), 1.0),
    "\N{GREEK SMALL LETTER MU}m": 1.0,  # It looks like the micro sign above.
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("Å", "angstrom"), 1e-4),
    **dict.fromkeys(("pm", "picometer"), 1e-6),
}
SECONDS = {
    **dict.fromkeys(("d", "day"), 86400.0),
    **dict.fromkeys(("h", "hour"), 3600.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("µs", "us", "microsecond"), 1e-6),
    **dict.fromkeys(("ns", "nanosecond"), 1e-9),
}
CENTIMETRES_PER_INCH = 2.54
DEFAULT_DURATION = 100  # Milliseconds a frame, for pages that become an animation.
SRGB, UNSPECIFIED_COLOUR = (1, 13), 2
LONGEST_STAMP = 4096
_STAMP = re.compile(re.escape(STAMP_PREFIX.encode()) + rb"\d[ -~]*")


@dataclass(frozen=True)
class FieldOfView:
    """One field of view of a microscope.

    Attributes:
        spacing: the step along X, Y and Z in micrometres, and along T in seconds, where known.
    """

    name: str = ""
    spacing: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, name: str = "", **steps: float | None) -> "FieldOfView":
        known = ((axis, abs(float(step))) for axis, step in steps.items() if step)
        return cls(name, tuple((axis, step) for axis, step in known if math.isfinite(step)))


@dataclass(frozen=True)
class Metadata:
    """What a file says about its picture.

    Attributes:
        exif: a TIFF structure, without thumbnails.
        resolution: dots per inch, across and down.
        orientation: as in EXIF, from 1 to 8.
        plays: how often an animation runs; 0 is for ever.
        axes: the name and length of each axis that the planes lie along, slowest first.
        colour_code: the primaries and the transfer curve, as ITU-T H.273 numbers them.
        scenes: those that the planes are numbered by, if the file describes them.
        acquisition: a microscope's own record of its settings, as text.
        mosaic: the pattern that an output from another format is to state.
        from_palette: the picture was stored as indices, and is read as colours.
        copies: names of further pictures that show the same scene, and stay in the own format.
        particular: names of what only the file's own format can hold.
        dropped: names of what no output keeps, because it would be false there.
        dropped_by_crop, dropped_by_depth: the same, for a crop and for samples in new units.
    """

    icc: bytes | None = None
    exif: bytes | None = None
    xmp: bytes | None = None
    resolution: tuple[float, float] | None = None
    text: tuple[tuple[str, str], ...] = ()
    orientation: int = 1
    plays: int = 0
    axes: tuple[tuple[str, int], ...] = ()
    colour_code: tuple[int, int] | None = None
    scenes: tuple[FieldOfView, ...] = ()
    acquisition: str = ""
    mosaic: str | None = None
    from_palette: bool = False
    copies: tuple[str, ...] = ()
    particular: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    dropped_by_crop: tuple[str, ...] = ()
    dropped_by_depth: tuple[str, ...] = ()

    def comments(self) -> list[str]:
        """The text, for a format whose comments have no keys."""
        return [value if key == COMMENT else f"{key}: {value}" for key, value in self.text]

    def dots_per_metre(self) -> tuple[int, int]:
        across, down = self.resolution or (0, 0)
        largest = 2**31 - 1
        return min(round(across / METRES_PER_INCH), largest), min(
            round(down / METRES_PER_INCH), largest
        )


def resolution_from(
    across: float, down: float, units_per_inch: float
) -> tuple[float, float] | None:
    return (across * units_per_inch, down * units_per_inch) if across > 0 and down > 0 else None


def colour_code_from(primaries: int, transfer: int) -> tuple[int, int] | None:
    """Viewers take what is left unspecified for sRGB's."""
    if primaries == transfer == UNSPECIFIED_COLOUR:
        return None
    return (
        SRGB[0] if primaries == UNSPECIFIED_COLOUR else primaries,
        SRGB[1] if transfer == UNSPECIFIED_COLOUR else transfer,
    )


def is_stamp(text: bytes) -> bool:
    return _STAMP.fullmatch(text) is not None


def first_stamp(texts: Iterable[bytes]) -> str | None:
    return next((text.decode() for text in texts if is_stamp(text)), None)


def stamp_line(stamp: str) -> bytes:
    """The stamp as a last line, for formats without metadata."""
    return f"\n{stamp}\n".encode()


def trailing_stamp(stream: BinaryIO) -> str | None:
    stream.seek(max(stream.seek(0, io.SEEK_END) - LONGEST_STAMP, 0))
    return first_stamp(stream.read().split(b"\n")[-2:-1])


def as_text(comments: Iterable[bytes]) -> tuple[tuple[str, str], ...]:
    """Comments without keys as `Metadata.text`."""
    return tuple((COMMENT, comment.rstrip(b"\0").decode(errors="replace")) for comment in comments)
