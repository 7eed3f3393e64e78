"""Take restored regions in any order, and write them as a file once all are there."""

from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bksvd_cli.errors import FileError, ImageError
from bksvd_cli.files.blocks import cells_of
from bksvd_cli.files.capabilities import Format
from bksvd_cli.files.formats import PNG
from bksvd_cli.files.output_spec import OutputSpec, output_spec
from bksvd_cli.files.planes import Contents, Layout, Output, Plane, Raster
from bksvd_cli.files.reader import ImageFile
from bksvd_cli.files.spool import Spool
from bksvd_cli.frames import Box, Pixels, Samples


class ImageWriter:
    """The output of one `OutputSpec`. It holds samples in their stored type, never as floats."""

    def __init__(self, spec: OutputSpec, folder: Path | None = None) -> None:
        """`folder` has room for the planes that wait; by default, the system's temporary one."""
        self._spec = spec
        layouts = [conversion.target for conversion in spec.conversions]
        self._spool = Spool(folder)
        self._missing = [layout.box.area for layout in layouts]
        self._untouched = set(range(len(layouts)))

    def __enter__(self) -> "ImageWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self._spool.close()

    def put(self, series: int, frame: int, box: Box, values: Samples) -> None:
        """Take floats in the input's units for `box` of a frame. Each pixel must come once."""
        plane = self._spec.picture.planes_of[series][frame]
        raster = _stored(self._spec, plane, box, values)
        for name in self._arrays(plane):
            self._spool.put((plane, name), self._spec.output_box(plane, box), getattr(raster, name))
        self._missing[plane] -= box.area
        if raster.kept is None or not raster.kept.all():
            self._untouched.discard(plane)

    def _arrays(self, plane: int) -> list[str]:
        """The parts of its `Raster` that the format's writer may need."""
        alpha = ["alpha"] if self._spec.conversions[plane].target.alphas else []
        return ["pixels", *alpha, *([] if self._spec.format.regions else ["kept"])]

    def _region(self, plane: int, box: Box) -> Raster:
        return Raster(**{name: self._spool.get((plane, name), box) for name in self._arrays(plane)})

    def write(self, stream: BinaryIO, stamp: str) -> None:
        """Write to an empty, seekable stream."""
        if any(self._missing):
            raise ValueError("some regions have not been put")
        spec = self._spec
        if spec.developed:
            whole = spec.conversions[0].target.box
            picture = spec.picture.developed(lambda: (spec.region(0), self._region(0, whole)))
            read = partial(picture.read_region, 0)
            _write_as_it_is(stream, replace(spec.developed, picture=picture), stamp, read)
        else:
            _write(stream, spec, _output(spec, stamp, self._region, self._untouched))


class StoreWriter:
    """An output that is a folder. Its blocks go straight to disk, each from any process."""

    def __init__(self, spec: OutputSpec, path: Path, stamp: str) -> None:
        self._spec, self.path, self.stamp = spec, path, stamp
        self._store = spec.format.codec().StoreOutput(path, _output(spec, stamp, _not_held))
        self.create, self.finish = self._store.create, self._store.finish

    def blocks(self, series: int) -> list[Box]:
        """The regions of a series' frames that can be put at the same time as any other."""
        plane = self._spec.picture.planes_of[series][0]
        boxes = cells_of(self._spec.conversions[plane].target.box, self._store.block_shape(plane))
        return [self._spec.input_box(plane, box) for box in boxes]

    def put(self, series: int, frame: int, box: Box, values: Samples) -> None:
        """As `ImageWriter.put`, between `create` and `finish`."""
        plane = self._spec.picture.planes_of[series][frame]
        raster = _stored(self._spec, plane, box, values)
        self._store.put(plane, self._spec.output_box(plane, box), raster)


def _not_held(plane: int, box: Box) -> Raster:
    raise ValueError("a store's regions are on disk")


def _stored(spec: OutputSpec, plane: int, box: Box, values: Samples) -> Raster:
    """Restored values as the samples of the output, in its orientation."""
    return _converted(spec, plane, spec.picture.read_region(plane, box), values)


def _converted(spec: OutputSpec, plane: int, source: Raster, values: Samples) -> Raster:
    conversion, before = spec.conversions[plane], spec.picture.as_frame(plane, source)
    if values.shape != before.pixels.shape:
        raise ValueError(f"need values shaped {before.pixels.shape}, not {values.shape}")
    pixels = np.empty(values.shape, conversion.target.dtype)
    kept = np.empty(values.shape[:2], np.bool_)
    conversion.store(values, before, source.alpha, pixels, kept)
    return Raster(pixels, conversion.alpha(source.alpha), kept=kept).map(spec.turned)


def _output(
    spec: OutputSpec,
    stamp: str,
    region: Callable[[int, Box], Raster],
    untouched: Container[int] = (),
) -> Output:
    source = spec.picture.contents
    return Output(
        spec.format,
        source,
        [conversion.target for conversion in spec.conversions],
        spec.metadata,
        stamp,
        region,
        untouched,
        native=source.native if spec.keeps_format else None,
        crop=spec.crop,
        measures=spec.conversions[0].measures,
        repaired=spec.repaired,
    )


def _write(stream: BinaryIO, spec: OutputSpec, output: Output) -> None:
    try:
        spec.format.codec().write(stream, output)
    except ImageError as error:
        raise FileError(spec.picture.name, error.cause, error.remedy) from error


def write_figure(stream: BinaryIO, pixels: Pixels, stamp: str, format: Format = PNG) -> None:
    """Write 8-bit grey (height, width) or colour (height, width, 3 or 4) with only a stamp."""
    height, width, *samples = pixels.shape
    layout = Layout.plain(height, width, samples[0] if samples else 1)

    def read(box: Box) -> Raster:
        part = replace(layout, height=box.shape[0], width=box.shape[1])
        return Raster.split(pixels[box.slices], part)

    figure = ImageFile("the figure", PNG, Contents([Plane(layout, partial(read, layout.box))]))
    _write_as_it_is(stream, output_spec(figure, format), stamp, read)


def _write_as_it_is(
    stream: BinaryIO, spec: OutputSpec, stamp: str, read: Callable[[Box], Raster]
) -> None:
    def region(plane: int, box: Box) -> Raster:
        source = read(spec.input_box(plane, box))
        if spec.conversions[plane].retypes:
            return _converted(spec, plane, source, source.pixels)
        return source.map(spec.turned)

    _write(stream, spec, _output(spec, stamp, region))
