"""Nikon ND2. Each stage position is a scene."""

import math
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

SAME_STEP = 0.05  # The share by which the phases of a time lapse may differ in their step.


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    with ExitStack() as resources:
        file = resources.enter_context(nd2.ND2File(stream))
        sizes = dict(file.sizes)
        shape = [sizes.pop(axis, 1) for axis in "YXS"]
        layout = Layout.plain(shape[0], shape[1], shape[2], np.dtype(file.dtype))
        loops = {axis: length for axis, length in sizes.items() if axis != "C"}
        planned, notes = math.prod(loops.values()), []
        recorded = file.attributes.sequenceCount or planned
        if recorded < planned:
            outermost = next(iter(loops))
            sizes[outermost] = math.ceil(recorded * loops[outermost] / planned)
            notes.append(
                f"The acquisition stopped after {recorded} of {planned} frames. The output ends "
                "with the round that was under way, in which missing frames are black."
            )
        budget.spend(layout, math.prod(sizes.values()))

        def frame(scene: int, position: dict[str, int]) -> Samples:
            at = [scene if axis == "P" else position[axis] for axis in loops]
            if (index := np.ravel_multi_index(at, tuple(loops.values())) if at else 0) >= recorded:
                return np.zeros(shape, layout.dtype)
            # A copy, since the mapped file will be closed. Colour cameras store blue first.
            return (
                file.read_frame(index).reshape(-1, *shape)[position.get("C", 0), ..., ::-1].copy()
            )

        names = [channel.channel.name for channel in file.metadata.channels or ()]
        count, planes = sizes.pop("P", 1), list[Plane]()
        for scene in range(count):
            planes += planes_along(sizes, layout, partial(frame, scene), names, scene)
        metadata = Metadata(
            scenes=tuple(_field_of_view(file, scene) for scene in range(count)),
            acquisition="\n".join(f"{key}: {text}" for key, text in file.text_info.items()),
            particular=("regions and binary layers",) * _is_drawn_on(file),
        )
        return Contents(planes, metadata, close=resources.pop_all().close, notes=tuple(notes))


def _is_drawn_on(file: Any) -> bool:
    """Not by `binary_data`, which decodes the masks of all frames at once."""
    try:
        return bool(file.rois or any(file.custom_data.get("BinaryMetadata_v1", {}).values()))
    except Exception:  # A drawing that nd2 cannot parse does not spoil the pixels.
        return True


def _field_of_view(file: Any, scene: int) -> FieldOfView:
    loops = {loop.type: loop.parameters for loop in file.experiment}
    points = getattr(loops.get("XYPosLoop"), "points", [])
    name = points[scene].name if scene < len(points) else ""
    steps = {
        axis: channel.volume.axesCalibration[n]
        for channel in (file.metadata.channels or ())[:1]
        for n, axis in enumerate("XYZ")
        if channel.volume.axesCalibrated[n] and channel.volume.axesInterpretation[n] == "distance"
    }
    return FieldOfView.of(name or "", **steps, T=_time_step(loops))


def _time_step(loops: dict[str, Any]) -> float:
    """In seconds, as measured: a microscope may be much slower than it was asked to be."""
    phases = getattr(loops.get("NETimeLoop"), "periods", [loops.get("TimeLoop")])
    steps = [phase.periodDiff.avg or phase.periodMs or 0 for phase in phases if phase] or [0]
    return steps[0] * SECONDS["ms"] if np.allclose(steps, steps[0], rtol=SAME_STEP) else 0
