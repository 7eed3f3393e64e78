"""Nikon ND2. Each stage position is a scene."""

import io
import math
import shutil
import tempfile
from contextlib import ExitStack
from functools import partial
from typing import Any, BinaryIO

import nd2
import numpy as np

from bksvd_cli.files.formats.microscopes import planes_along
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import SECONDS, FieldOfView, Metadata
from bksvd_cli.files.planes import Contents, Layout, Plane
from bksvd_cli.frames import Samples


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    with ExitStack() as resources:
        if isinstance(stream, io.BytesIO):  # The library maps its file into memory.
            piped, stream = stream, resources.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(piped, stream)
            stream.seek(0)
        file = resources.enter_context(nd2.ND2File(stream))
        sizes = dict(file.sizes)
        shape = [sizes.pop(axis, 1) for axis in "YXS"]
        layout = Layout.plain(shape[0], shape[1], shape[2], np.dtype(file.dtype))
        budget.spend(layout, math.prod(sizes.values()))
        loops = {axis: length for axis, length in sizes.items() if axis != "C"}

        def frame(scene: int, position: dict[str, int]) -> Samples:
            at = [scene if axis == "P" else position[axis] for axis in loops]
            stored = file.read_frame(np.ravel_multi_index(at, tuple(loops.values())) if at else 0)
            # A copy, since the mapped file will be closed. Colour cameras store blue first.
            return stored.reshape(-1, *shape)[position.get("C", 0), ..., ::-1].copy()

        names = [channel.channel.name for channel in file.metadata.channels or ()]
        count, planes = sizes.pop("P", 1), list[Plane]()
        for scene in range(count):
            planes += planes_along(sizes, layout, partial(frame, scene), names, scene)
        metadata = Metadata(
            scenes=tuple(_field_of_view(file, scene) for scene in range(count)),
            acquisition="\n".join(f"{key}: {text}" for key, text in file.text_info.items()),
            particular=("regions and binary layers",)
            * bool(not file.is_legacy and (file.rois or file.binary_data)),
        )
        return Contents(planes, metadata, close=resources.pop_all().close)


def _field_of_view(file: Any, scene: int) -> FieldOfView:
    loops = {loop.type: loop.parameters for loop in file.experiment}
    points = getattr(loops.get("XYPosLoop"), "points", [])
    name = points[scene].name if scene < len(points) else ""
    steps = {}
    for channel in (file.metadata.channels or ())[:1]:
        calibration = zip(
            "XYZ", channel.volume.axesCalibration, channel.volume.axesCalibrated, strict=True
        )
        steps = {axis: step for axis, step, known in calibration if known}
    period = getattr(loops.get("TimeLoop"), "periodMs", 0) * SECONDS["ms"]
    return FieldOfView.of(name or "", **steps, T=period)
