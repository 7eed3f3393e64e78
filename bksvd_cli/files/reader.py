"""Open an image file of any format as series of frames. `writer` writes it back."""

import io
import logging
import math
import threading
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from bksvd_cli.errors import BksvdError, FileError, ImageError
from bksvd_cli.files.formats import FORMATS, HEAD_BYTES, Format, identify
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.orientation import Turn
from bksvd_cli.files.planes import Colours, Contents, Layout, Raster, cut_short, damaged
from bksvd_cli.frames import Box, Frame, Series
from bksvd_cli.settings import MAX_PIXELS

LONGEST_CAUSE = 200  # Characters of a library's message; some quote whole headers.
HELD_BYTES = 2**25  # Of decoded planes, which spares decoding a stack's neighbours again.

# They remark on ordinary files, such as interlaced PNG. What matters is raised.
for _library in ("imagecodecs", "tifffile", "PIL"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)
warnings.filterwarnings("ignore", module=r"(PIL|imageio|tifffile)\b")


class ImageFile:
    """An open file. Planes are decoded on access, and only the latest few are held.

    Attributes:
        series: what there is to restore.
        planes_of: for each series, the plane that each of its frames is.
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

        kinds: dict[tuple[Hashable, Layout], list[int]] = {}
        for index, plane in enumerate(self.planes):
            kinds.setdefault((plane.channel, plane.layout), []).append(index)
        self.planes_of = list(kinds.values())
        self.series = list(map(self._series, self.planes_of))

    def _series(self, indices: Sequence[int]) -> Series:
        first = self.planes[indices[0]]
        return Series(
            lambda frame, box: self.region(indices[frame], box),
            len(indices),
            (*first.layout.shape, first.layout.channels),
            colour=first.layout.colours in (Colours.RGB, Colours.CMYK),
            limits=first.layout.limits,
            axes=_axes_of([self.planes[index].place for index in indices]),
            mosaic=first.mosaic,
            names=first.names,
        )

    def read(self, plane: int) -> Raster:
        """The samples of one plane, as stored. They are shared, so do not write to them."""
        with self._lock:
            if plane not in self._latest:
                layout = self.planes[plane].layout
                size = math.prod(layout.shape) * layout.channels * layout.dtype.itemsize
                while self._latest and (len(self._latest) + 1) * size > HELD_BYTES:
                    del self._latest[next(iter(self._latest))]
                with decoding(self.name):
                    self._latest[plane] = self.planes[plane].decode()
            return self._latest[plane]

    def read_region(self, plane: int, box: Box) -> Raster:
        return self.read(plane).crop(box)

    def region(self, plane: int, box: Box) -> Frame:
        """A region of a plane, as restoration takes it."""
        raster, layout = self.read_region(plane, box), self.planes[plane].layout
        pixels, hidden = raster.pixels, raster.hidden
        if raster.alpha is not None:
            clear = raster.alpha[..., :1] == 0
            hidden = clear if hidden is None else hidden | clear
        return Frame(
            pixels,
            nodata=None if layout.nodata is None else pixels == layout.dtype.type(layout.nodata),
            hidden=hidden if hidden is not None and hidden.any() else None,
        )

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


def _axes_of(places: Sequence[tuple[tuple[str, int], ...]]) -> tuple[tuple[str, int], ...]:
    """The axes of planes at these places, if they fill a grid in its order."""
    axes = tuple((name, last + 1) for name, last in places[-1] if last)
    return axes if math.prod(length for _, length in axes) == len(places) else ()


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
def open_image(
    source: Path | bytes, *, name: str | None = None, max_pixels: int = MAX_PIXELS
) -> Iterator[ImageFile]:
    """Read a file's headers. Its format is known from its content; `name` is for messages."""
    name = name or (str(source) if isinstance(source, Path) else "-")
    with ExitStack() as resources:
        stream = resources.enter_context(_open(source, name))
        with decoding(name):
            format = _format_in(stream)
            contents = format.codec().read(stream, PixelBudget(max_pixels))
            picture = ImageFile(name, format, contents)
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
