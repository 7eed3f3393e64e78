"""Take restored regions in any order, and write them as a file once all are there."""

import pickle
import tempfile
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bksvd_cli.errors import FileError, ImageError
from bksvd_cli.files.formats import PNG, Format
from bksvd_cli.files.orientation import Turn
from bksvd_cli.files.output_spec import OutputSpec, output_spec
from bksvd_cli.files.planes import Contents, Layout, Output, Plane, Raster
from bksvd_cli.files.reader import ImageFile
from bksvd_cli.frames import Box, Samples

SPOOL_BYTES = 2**25  # Beyond this, a stack's finished planes wait on disk.


class ImageWriter:
    """The output of one `OutputSpec`. It holds samples in their stored type, never as floats."""

    def __init__(self, spec: OutputSpec, folder: Path | None = None) -> None:
        """`folder` has room for the planes that wait; by default, the system's temporary one."""
        self._spec = spec
        self._spool = tempfile.SpooledTemporaryFile(
            SPOOL_BYTES, dir=str(folder) if folder else None
        )  # noqa: SIM115
        self._held: dict[int, Raster] = {}
        self._missing: dict[int, int] = {}  # Pixels, by plane.
        self._spooled: dict[int, int] = {}  # Offsets, by plane.

    def __enter__(self) -> "ImageWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self._spool.close()

    def put(self, series: int, frame: int, box: Box, values: Samples) -> None:
        """Take floats in the input's units for `box` of a frame. Each pixel must come once."""
        picture, whole = self._spec.picture, self._spec.region(series)
        plane = picture.planes_of[series][frame]
        conversion, before = self._spec.conversions[plane], picture.region(plane, box)
        if values.shape != before.pixels.shape:
            raise ValueError(f"need values shaped {before.pixels.shape}, not {values.shape}")
        if plane not in self._held:
            self._held[plane], self._missing[plane] = _blank(whole, conversion.target), whole.area
        part, alpha = (
            self._held[plane].crop(box.within(whole)),
            picture.read_region(plane, box).alpha,
        )
        assert part.kept is not None
        conversion.store(values, before, alpha, part.pixels, part.kept)
        if part.alpha is not None:
            part.alpha[:] = conversion.alpha(alpha)
        self._missing[plane] -= box.area
        if not self._missing[plane] and len(picture.planes) > 1:
            self._spooled[plane] = self._spool.tell()
            pickle.dump(self._held.pop(plane), self._spool, pickle.HIGHEST_PROTOCOL)

    def write(self, stream: BinaryIO, stamp: str) -> None:
        """Write to an empty, seekable stream."""
        spec, source = self._spec, self._spec.picture.contents
        if len(self._missing) < len(source.planes) or any(self._missing.values()):
            raise ValueError("some regions have not been put")
        output = Output(
            spec.format,
            source,
            [conversion.target for conversion in spec.conversions],
            spec.metadata,
            stamp,
            self._finished,
            native=source.native if spec.keeps_format else None,
            crop=spec.crop,
            measures=spec.conversions[0].measures,
        )
        try:
            spec.format.codec().write(stream, output)
        except ImageError as error:
            raise FileError(spec.picture.name, error.cause, error.remedy) from error

    def _finished(self, plane: int) -> Raster:
        """In the output's orientation."""
        if (raster := self._held.get(plane)) is None:
            self._spool.seek(self._spooled[plane])
            raster = pickle.load(self._spool)
        target = Turn.of(self._spec.metadata.orientation)
        return raster.map(lambda array: target.to_stored(self._spec.picture.to_upright(array)))


def _blank(box: Box, layout: Layout) -> Raster:
    alpha = np.empty((*box.shape, layout.alphas), layout.dtype) if layout.alphas else None
    pixels = np.empty((*box.shape, layout.channels), layout.dtype)
    return Raster(pixels, alpha, kept=np.empty(box.shape, np.bool_))


def write_figure(stream: BinaryIO, pixels: Samples, stamp: str, format: Format = PNG) -> None:
    """Write 8-bit grey (height, width) or colour (height, width, 3 or 4) with only a stamp."""
    pixels = np.atleast_3d(pixels)
    layout = Layout.plain(*pixels.shape)
    figure = ImageFile(
        "the figure", PNG, Contents([Plane(layout, lambda: Raster.split(pixels, layout))])
    )
    with ImageWriter(output_spec(figure, format)) as writer:
        writer.put(0, 0, figure.series[0].box, pixels[..., : layout.channels])
        writer.write(stream, stamp)
