"""Open an image file of any format as series of frames. `plans` and `writing` write it back."""

import io
import logging
import threading
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from bksvd_cli.errors import BksvdError, FileError, ImageError
from bksvd_cli.files.formats import FORMATS, HEAD_BYTES, Format, identify
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.orientation import Turn
from bksvd_cli.files.planes import Colours, Contents, Layout, Raster, cut_short, damaged
from bksvd_cli.frames import Box, Frame, Samples, Series
from bksvd_cli.settings import MAX_PIXELS

LONGEST_CAUSE = 200  # Characters of a library's message; some quote whole headers.

# They remark on ordinary files, such as interlaced PNG. What matters is raised.
for _library in ("imagecodecs", "tifffile", "PIL"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)
warnings.filterwarnings("ignore", module=r"(PIL|imageio|tifffile)\b")


class Part(NamedTuple):
    """The pixels of a plane that make one frame: all, or every second from an offset."""

    row: int = 0
    column: int = 0
    step: int = 1

    def of(self, array: Samples) -> Samples:
        return array[self.row :: self.step, self.column :: self.step]


MOSAIC_PARTS = tuple(Part(row, column, 2) for row in (0, 1) for column in (0, 1))


class Member(NamedTuple):
    """A part of a plane, and its place among the series."""

    part: Part
    series: int
    frame: int


class Picture:
    """An open file. Planes are decoded on access, and only the latest is held.

    Attributes:
        series: what there is to restore.
        members: for each plane, the frames that it consists of.
    """

    def __init__(self, name: str, format: Format, contents: Contents) -> None:
        self.name, self.format, self.contents = name, format, contents
        self.planes, self.lossy = contents.planes, contents.lossy
        self._turn = Turn.of(contents.metadata.orientation)
        self.to_upright, self.to_stored = self._turn.to_upright, self._turn.to_stored
        self.shape = self.planes[0].layout.shape
        self.upright_shape = self._turn.shape(*self.shape)
        self._lock = threading.Lock()
        self._latest: dict[int, Raster] = {}

        groups: dict[tuple[Hashable, Layout, Part], tuple[int, list[int]]] = {}
        self.members: list[list[Member]] = []
        for index, plane in enumerate(self.planes):
            self.members.append([])
            for part in MOSAIC_PARTS if plane.mosaic else (Part(),):
                key = plane.channel, plane.layout, part
                series, indices = groups.setdefault(key, (len(groups), []))
                self.members[-1].append(Member(part, series, len(indices)))
                indices.append(index)
        self._kinds = [(layout, part) for _, layout, part in groups]
        self.series = [
            Series(
                _Frames(self, indices, part),
                colour=layout.colours in (Colours.RGB, Colours.CMYK),
                limits=layout.limits,
            )
            for (_, layout, part), (_, indices) in groups.items()
        ]

    def read(self, plane: int) -> Raster:
        """The samples of one plane, as stored. They are shared, so do not write to them."""
        with self._lock:
            if plane not in self._latest:
                self._latest.clear()
                with decoding(self.name):
                    self._latest[plane] = self.planes[plane].decode()
            return self._latest[plane]

    def frame(self, plane: int, part: Part) -> Frame:
        raster, layout = self.read(plane), self.planes[plane].layout
        pixels, hidden = part.of(raster.pixels), raster.hidden
        if raster.alpha is not None:
            clear = raster.alpha[..., :1] == 0
            hidden = clear if hidden is None else hidden | clear
        return Frame(
            pixels,
            nodata=None if layout.nodata is None else pixels == layout.dtype.type(layout.nodata),
            hidden=part.of(hidden) if hidden is not None and hidden.any() else None,
        )

    def series_shape(self, series: int) -> tuple[int, int]:
        """The stored height and width of the planes that a series comes from."""
        return self._kinds[series][0].shape

    def part(self, series: int) -> Part:
        return self._kinds[series][1]

    def select(self, series: int, array: Samples) -> Samples:
        """Of an array shaped like a stored plane, the pixels that a series' frames cover."""
        return self.part(series).of(array)

    def stored_box(self, box: Box) -> Box:
        """Where a region of the upright view lies in the stored planes."""
        height, width = self.upright_shape
        if not (0 <= box.top < box.bottom <= height and 0 <= box.left < box.right <= width):
            region = f"{box.left},{box.top},{box.right - box.left},{box.bottom - box.top}"
            raise FileError(
                self.name,
                f"the region {region} does not lie inside the {width}x{height} picture",
                "Give --crop as X,Y,W,H, counted from the top left corner",
            )
        return self._turn.stored_box(box, *self.shape)


class _Frames(Sequence[Frame]):
    def __init__(self, picture: Picture, planes: Sequence[int], part: Part) -> None:
        self._picture, self._planes, self._part = picture, planes, part

    def __len__(self) -> int:
        return len(self._planes)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Frames(self._picture, self._planes[index], self._part)
        return self._picture.frame(self._planes[index], self._part)


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Turn any failure into a FileError: on damaged input, decoders raise every kind there is."""
    try:
        try:
            yield
        except BksvdError:
            raise
        except EOFError as error:
            raise cut_short() from error
        except MemoryError as error:
            raise ImageError(
                "the picture does not fit in memory", "Check that the file is whole, or split it"
            ) from error
        except Exception as error:
            cause = " ".join(str(error).split())[:LONGEST_CAUSE].rstrip(".")
            raise damaged(f"it cannot be decoded ({cause or type(error).__name__})") from error
    except ImageError as error:
        raise FileError(name, error.cause, error.remedy) from error


def _open(source: Path | bytes, name: str) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    try:
        stream = source.open("rb")
    except OSError as error:
        cause = f"it cannot be read ({error.strerror})"
        raise FileError(name, cause, "Check the name and the permissions") from error
    if stream.seekable():
        return stream
    with stream:  # A named pipe, as the shell's <(...) makes.
        return io.BytesIO(stream.read())


def _format_in(stream: BinaryIO) -> Format:
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    if not head:
        raise ImageError("the file is empty", "Copy or export it again")
    format = identify(head)
    if format is None:
        names = ", ".join(format.name for format in FORMATS[:-1])
        raise ImageError("this is not an image in a known format", f"Use one of {names}")
    return format


@contextmanager
def open_picture(
    source: Path | bytes, *, name: str | None = None, max_pixels: int = MAX_PIXELS
) -> Iterator[Picture]:
    """Read a file's headers. Its format is known from its content; `name` is for messages."""
    name = name or (str(source) if isinstance(source, Path) else "-")
    with ExitStack() as resources:
        stream = resources.enter_context(_open(source, name))
        with decoding(name):
            format = _format_in(stream)
            contents = format.codec().read(stream, PixelBudget(max_pixels))
            picture = Picture(name, format, contents)
        resources.callback(contents.close)
        resources.callback(picture._latest.clear)  # A cycle through its frames would hold it.
        yield picture


def read_stamp(path: Path) -> str | None:
    """The stamp of a file that this program wrote; None for any other, readable or not."""
    try:
        with decoding(str(path)), path.open("rb") as stream:
            return _format_in(stream).codec().read_stamp(stream)
    except FileError:
        return None
