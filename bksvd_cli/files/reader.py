"""Open an image file of any format as series of frames. `writer` writes it back."""

import io
import logging
import math
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import BinaryIO

from bksvd_cli.errors import BksvdError, FileError, ImageError
from bksvd_cli.files.blocks import RecentBlocks, cells_of
from bksvd_cli.files.capabilities import Format
from bksvd_cli.files.formats import ZARR, format_in, is_store
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.mosaics import with_tagged_mosaics
from bksvd_cli.files.orientation import Turn
from bksvd_cli.files.planes import Colours, Contents, Layout, Plane, Raster, cut_short, damaged
from bksvd_cli.files.spool import CELL, Spool
from bksvd_cli.frames import Box, Floats, Frame, Series
from bksvd_cli.settings import MAX_PIXELS

LONGEST_CAUSE = 200  # Characters of a library's message; some quote whole headers.
HELD_BYTES = 2**25  # Of decoded planes, which spares decoding a stack's neighbours again.
WHOLE_BYTES = 2**28  # A file that decodes to more is read by region, where its format allows.

# They remark on ordinary files, such as interlaced PNG. What matters is raised.
for _library in ("imagecodecs", "tifffile", "PIL", "czifile", "liffile"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)
warnings.filterwarnings(
    "ignore", module=r"(PIL|czifile|imageio|liffile|mrcfile|nd2|tifffile|zarr)\b"
)


class ImageFile:
    """An open file. Planes are decoded on access, and only the latest few are held.

    Attributes:
        series: what there is to restore.
        planes_of: for each series, the plane that each of its frames is.
    """

    def __init__(
        self, name: str, format: Format, contents: Contents, max_pixels: int = MAX_PIXELS
    ) -> None:
        self.name, self.format, self.contents = name, format, contents
        self.max_pixels = max_pixels
        self.planes, self.lossy = contents.planes, contents.lossy
        self.turn = Turn.of(contents.metadata.orientation)
        self.to_upright, self.to_stored = self.turn.to_upright, self.turn.to_stored
        self.shape = self.planes[0].layout.shape
        self.upright_shape = self.turn.shape(*self.shape)
        self._lock = threading.Lock()
        self._latest, self._latest_std = RecentBlocks(HELD_BYTES), RecentBlocks(HELD_BYTES)
        self._aside: tuple[Spool, list[str]] | None = None
        self._large = sum(plane.layout.nbytes for plane in self.planes) > WHOLE_BYTES

        kinds: dict[tuple[int, Hashable, Layout], list[int]] = {}
        for index, plane in enumerate(self.planes):
            kinds.setdefault((plane.scene, plane.channel, plane.layout), []).append(index)
        self.planes_of = [
            sorted(indices, key=lambda index: self.planes[index].place)
            for indices in kinds.values()
        ]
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
            stated_std=first.std and (lambda frame, box: self._std(indices[frame])[box.slices]),
        )

    def _std(self, plane: int) -> Floats:
        decode = self.planes[plane].std
        assert decode is not None
        with self._lock, decoding(self.name):
            return self._latest_std.get(plane, decode)

    def read(self, plane: int) -> Raster:
        """The samples of one plane, as stored. They are shared, so do not write to them."""
        found = self.planes[plane]
        with self._lock, decoding(self.name):
            return self._latest.get(plane, found.decode, found.layout.nbytes)

    def read_region(self, plane: int, box: Box) -> Raster:
        if self._aside:
            spool, names = self._aside
            return Raster(**{name: spool.get(name, box) for name in names})
        decode = self.planes[plane].decode_region
        if decode is None or not self._large:
            return self.read(plane).crop(box)
        with self._lock, decoding(self.name):
            return decode(box)

    def begin_reading(self) -> None:
        """Decode what the first region will need, so that a damaged file fails early."""
        self.read_region(0, Box(0, 0, 1, 1))

    def set_aside(self, folder: Path | None) -> None:
        """Move a large still's samples to a folder with room, to be read back by region."""
        first, *others = self.planes
        by_region = self._large and first.decode_region
        if folder is None or others or by_region or first.layout.nbytes <= HELD_BYTES:
            return
        arrays = {name: array for name, array in vars(self.read(0)).items() if array is not None}
        spool = Spool(folder, room=0)
        self._aside = spool, list(arrays)
        for name, box in product(arrays, cells_of(first.layout.box, (CELL, CELL))):
            spool.put(name, box, arrays[name][box.slices])
        self._latest.clear()

    def developed(self, restored: Callable[[], tuple[Box, Raster]]) -> "ImageFile":
        """Sensor data as a finished picture. `restored` is asked once its pixels are read."""
        assert self.contents.development
        layout, develop = self.contents.development
        contents = Contents([Plane(layout, lambda: develop(*restored()))], self.contents.metadata)
        return ImageFile(self.name, self.format, contents, self.max_pixels)

    def close(self) -> None:
        self.contents.close()
        if self._aside:
            self._aside[0].close()
        for held in (self._latest, self._latest_std):  # A cycle through the series would hold them.
            held.clear()

    def region(self, plane: int, box: Box) -> Frame:
        """A region of a plane, as restoration takes it."""
        return self.as_frame(plane, self.read_region(plane, box))

    def as_frame(self, plane: int, raster: Raster) -> Frame:
        pixels, hidden, layout = raster.pixels, raster.hidden, self.planes[plane].layout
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
        return self.turn.stored_box(box, *self.shape)


def _axes_of(places: Sequence[tuple[tuple[str, int], ...]]) -> tuple[tuple[str, int], ...]:
    """The axes of planes at these places, if they fill a grid in its order."""
    lengths = [(name, last + 1) for name, last in places[-1]]
    if math.prod(length for _, length in lengths) != len(places):
        return ()
    grid = product(*([(name, index) for index in range(length)] for name, length in lengths))
    return tuple(axis for axis in lengths if axis[1] > 1) if list(grid) == list(places) else ()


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


@contextmanager
def open_image(
    source: Path | bytes,
    *,
    name: str | None = None,
    max_pixels: int = MAX_PIXELS,
    arrange: Callable[[Contents], Contents] | None = None,
) -> Iterator[ImageFile]:
    """Read a file's headers. Its format is known from its content; `name` is for messages."""
    name = name or (str(source) if isinstance(source, Path) else "-")
    with ExitStack() as resources:
        with decoding(name):
            opened: BinaryIO | Path
            if isinstance(source, Path) and is_store(source):
                format, opened = ZARR, source
            else:
                opened = resources.enter_context(_open(source, name))
                format = format_in(opened, Path(name).name)
            contents = format.codec().read(opened, PixelBudget(max_pixels))
            contents = arrange(contents) if arrange else contents
            picture = ImageFile(name, format, with_tagged_mosaics(contents), max_pixels)
        resources.callback(picture.close)
        yield picture


def read_stamp(path: Path) -> str | None:
    """The stamp of a file that this program wrote; None for any other, readable or not."""
    try:
        with decoding(str(path)):
            if is_store(path):
                return ZARR.codec().read_stamp(path)
            with path.open("rb") as stream:
                format = format_in(stream, path.name)
                return None if format.written_as else format.codec().read_stamp(stream)
    except FileError:
        return None
