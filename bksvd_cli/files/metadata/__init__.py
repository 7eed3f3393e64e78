"""Metadata in the form in which it passes from one format to another."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

from bksvd_cli.files.formats import STAMP_PREFIX

COMMENT = "Comment"  # The key of a text that has none of its own.
METRES_PER_INCH = 0.0254
CENTIMETRES_PER_INCH = 2.54
DEFAULT_DURATION = 100  # Milliseconds a frame, for pages that become an animation.
LONGEST_STAMP = 4096
_STAMP = re.compile(re.escape(STAMP_PREFIX.encode()) + rb"\d[ -~]*")


@dataclass(frozen=True)
class Metadata:
    """What a file says about its picture.

    Attributes:
        exif: a TIFF structure, without thumbnails.
        resolution: dots per inch, across and down.
        orientation: as in EXIF, from 1 to 8.
        plays: how often an animation runs; 0 is for ever.
        axes: the name and length of each axis that the planes lie along, slowest first.
        particular: names of what only the file's own format can hold.
        dropped: names of what no output keeps, because it would be false there.
    """

    icc: bytes | None = None
    exif: bytes | None = None
    xmp: bytes | None = None
    resolution: tuple[float, float] | None = None
    text: tuple[tuple[str, str], ...] = ()
    orientation: int = 1
    plays: int = 0
    axes: tuple[tuple[str, int], ...] = ()
    particular: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()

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
