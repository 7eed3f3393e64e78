"""Write a planned output, restoring each frame when the format's writer asks for it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np

from bksvd_cli.errors import FileError, ImageError
from bksvd_cli.files.formats import PNG, Format
from bksvd_cli.files.orientation import Turn
from bksvd_cli.files.pictures import Picture
from bksvd_cli.files.planes import Contents, Layout, Output, Plane, Raster
from bksvd_cli.files.plans import Plan, plan_output
from bksvd_cli.frames import Box, Frame, Samples

Restore = Callable[[int, int, Frame], Samples]
"""From a series' index, a frame's index and the whole frame to floats shaped like the region."""


def write_picture(stream: BinaryIO, plan: Plan, stamp: str, restore: Restore) -> None:
    """Write to an empty, seekable stream, calling `restore` once a frame in the planes' order."""
    source = plan.picture.contents
    output = Output(
        plan.format,
        source,
        [conversion.target for conversion in plan.conversions],
        plan.metadata,
        stamp,
        partial(_render, plan, restore),
        native=source.native if plan.keeps_format else None,
        crop=plan.crop,
        measures=plan.conversions[0].measures,
    )
    try:
        plan.format.codec().write(stream, output)
    except ImageError as error:
        raise FileError(plan.picture.name, error.cause, error.remedy) from error


def write_figure(stream: BinaryIO, pixels: Samples, stamp: str, format: Format = PNG) -> None:
    """Write 8-bit grey (height, width) or colour (height, width, 3 or 4) with only a stamp."""
    pixels = np.atleast_3d(pixels)
    layout = Layout.plain(*pixels.shape)
    contents = Contents([Plane(layout, lambda: Raster.split(pixels, layout))])
    plan = plan_output(Picture("the figure", PNG, contents), format)
    write_picture(stream, plan, stamp, lambda series, index, frame: frame.pixels)


def _render(plan: Plan, restore: Restore, plane: int) -> Raster:
    picture, conversion = plan.picture, plan.conversions[plane]
    box = plan.crop or Box(0, 0, *conversion.source.shape)
    alpha = picture.read(plane).alpha
    alpha = None if alpha is None else alpha[box.slices]
    shape = box.bottom - box.top, box.right - box.left
    pixels = np.empty((*shape, conversion.target.channels), conversion.target.dtype)
    kept = np.empty(shape, np.bool_)
    for part, series, index in picture.members[plane]:
        frame, region = picture.frame(plane, part), plan.region(series)
        result = restore(series, index, frame)
        frame = frame.crop(region) if region else frame
        if result.shape != frame.pixels.shape:
            raise ValueError(f"need a result shaped {frame.pixels.shape}, not {result.shape}")
        conversion.store(result, frame, alpha, part.of(pixels), part.of(kept))
    return _turned(Raster(pixels, conversion.alpha(alpha), kept=kept), plan)


def _turned(raster: Raster, plan: Plan) -> Raster:
    source = Turn.of(plan.picture.contents.metadata.orientation)
    target = Turn.of(plan.metadata.orientation)
    arrays = {name: array for name, array in vars(raster).items() if array is not None}
    turned = {name: target.to_stored(source.to_upright(array)) for name, array in arrays.items()}
    return replace(raster, **turned)
