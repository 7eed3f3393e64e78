"""A colour mosaic as a picture of half its size, with a channel for each place in a 2x2 cell."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.frames import Box, Flags, Floats, Frame, NoiseMap, Region, Samples, Series
from bksvd_cli.model.bayer import bayer_pattern
from bksvd_cli.model.cells import apart, interleaved
from bksvd_cli.restore.sampling import sample_boxes
from bksvd_cli.settings import Bayer

PART_SIDE, MOST_PARTS = 256, 4  # Enough to see a filter's pattern.


def packed(plane: Samples, padding: float | None = 0, corner: Box | None = None) -> Samples:
    """From (height, width) or (height, width, 1), which lies at `corner` or starts on a cell.

    Cells that are cut get `padding`; with None, the nearest sample of the same colour.
    """
    height, width = plane.shape[:2]
    top, left = (corner.top % 2, corner.left % 2) if corner else (0, 0)
    extra = (top, (top + height) % 2), (left, (left + width) % 2)
    plane = plane.reshape(height, width)
    if padding is None:
        return np.dstack(list(apart(np.pad(plane, extra, "reflect"))))
    return np.dstack(list(apart(np.pad(plane, extra, constant_values=padding))))


def _unpacked(cells: Samples) -> Samples:
    return interleaved(np.moveaxis(cells, -1, 0))[..., None]


def cells_over(box: Box) -> Box:
    return Box(box.top // 2, box.left // 2, -(-box.bottom // 2), -(-box.right // 2))


def with_pattern(series: Series, bayer: Bayer | None, seen: Series | None = None) -> Series:
    """With the mosaic that the user declares, else the file's, else one that the pixels show.

    `seen` is the series with its damage marked, if it has any.
    """
    if bayer is Bayer.NONE:
        return replace(series, mosaic=None)
    if bayer and series.shape[2] > 1:
        raise ImageError(
            f"it has {series.shape[2]} channels, and a colour mosaic has one", "Leave out --bayer"
        )
    if bayer or series.mosaic or series.shape[2] > 1:
        return replace(series, mosaic=bayer or series.mosaic)
    places = list(sample_boxes(series, 0, PART_SIDE))
    some = places[:: -(-len(places) // MOST_PARTS)]
    return replace(series, mosaic=bayer_pattern([(seen or series).read(*at) for at in some]))


def map_of_cells(series: Series, stated: NoiseMap) -> NoiseMap:
    """The noise map that goes with `as_cells(series)`."""

    def read(index: int, cells: Box) -> Floats:
        return packed(stated(index, _pixels_of(cells, series)), np.nan)

    return read if series.mosaic else stated


def _pixels_of(cells: Box, series: Series) -> Box:
    return Box(*(2 * edge for edge in cells)).grown(0, *series.box.shape)


def as_cells(series: Series) -> Series:
    """The series itself, unless it is a mosaic."""
    if not series.mosaic:
        return series

    def read(index: int, cells: Box) -> Frame:
        frame = series.read(index, _pixels_of(cells, series))
        shape = frame.pixels.shape
        nodata = None if frame.nodata is None else packed(np.broadcast_to(frame.nodata, shape))
        hidden = packed(
            np.broadcast_to(False if frame.hidden is None else frame.hidden, shape), True
        )
        return Frame(packed(frame.pixels, None), nodata, hidden if hidden.any() else None)

    shape = (*cells_over(series.box).shape, 4)
    names = tuple("R/B" if place.isdigit() else place for place in series.mosaic)
    std = series.stated_std and map_of_cells(series, series.stated_std)
    return replace(
        series, reader=read, shape=shape, mosaic=None, names=names, cells=True, stated_std=std
    )


def masks_of_cells(series: Series, masks: Sequence[Flags] | None) -> Sequence[Flags] | None:
    """The masks that go with `as_cells(series)`. One that serves many frames is packed once."""
    if masks is None or not series.mosaic:
        return masks
    distinct = {id(mask): mask for mask in masks}
    cells = {key: packed(mask) for key, mask in distinct.items()}
    return [cells[id(mask)] for mask in masks]


def as_mosaic(regions: Iterable[Region], wanted: Box) -> Iterator[Region]:
    """Regions of cells as those of the mosaic, cut to the box that is `wanted`."""
    for frame, cells, restored in regions:
        whole = Box(*(2 * edge for edge in cells))
        box = whole.overlap(wanted) or wanted
        inside = box.within(whole).slices
        std = None if restored.std is None else _unpacked(restored.std)[inside]
        yield Region(
            frame, box, replace(restored, pixels=_unpacked(restored.pixels)[inside], std=std)
        )
