"""Leica LIF. Each of its images is a scene, and so is each tile of a tile scan."""

import io
import math
from functools import partial
from typing import Any, BinaryIO

import liffile
import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.files.formats.microscopes import planes_along
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import MICROMETRES, FieldOfView, Metadata
from bksvd_cli.files.planes import Contents, Layout, Plane
from bksvd_cli.frames import Samples

TILES = "M"


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    file = liffile.LifFile(stream)
    planes: list[Plane] = []
    scenes, notes, others = list[FieldOfView](), [], []
    for image in file.images:
        sizes = {} if image.is_flim else dict(image.sizes)
        samples = sizes.pop("S", 1)
        if len(sizes) < 2 or "C" in list(sizes)[-2:]:
            others.append(f"{image.path} (no picture)")
            continue
        if not image.nbytes <= image.memory_block.size <= size - image.memory_block.offset:
            raise EOFError
        (across, width), (down, height) = sizes.popitem(), sizes.popitem()
        layout = Layout.plain(height, width, samples, np.dtype(image.dtype).newbyteorder("="))
        budget.spend(layout, math.prod(sizes.values()))
        steps = {axis: _step(image, axis) for axis in (*sizes, down, across)}
        # OME's planes always have the axes Y and X.
        renamed = {"Y": down, "X": across} | {down: "Y", across: "X"}
        if (down, across) != ("Y", "X"):
            notes.append(f"Scans along {across} and {down} are written as planes along X and Y.")
        spacing = {
            renamed.get(a, a): step
            for a, step in steps.items()
            if (a == "T") == (renamed.get(a, a) == "T")
        }
        spacing = {axis: step for axis, step in spacing.items() if axis in "XYZT"}
        tiles = sizes.pop(TILES, 1)
        axes = {renamed.get(axis, axis): axis for axis in sizes}
        for tile in range(tiles):
            frame = partial(_frame, image, axes, {TILES: tile} if tiles > 1 else {})
            outer = {ours: sizes[theirs] for ours, theirs in axes.items()}
            planes += planes_along(outer, layout, frame, _channel_names(image), len(scenes))
            name = f"{image.path} #{tile + 1}" if tiles > 1 else image.path
            scenes.append(FieldOfView.of(name, **spacing))
    if not planes:
        raise ImageError("this LIF file holds no picture", "Choose another")
    metadata = Metadata(
        scenes=tuple(scenes), acquisition=file.xml_header(), particular=tuple(others)
    )
    return Contents(planes, metadata, close=file.close, notes=tuple(notes))


def _frame(image: Any, axes: dict[str, str], fixed: dict[str, int], at: dict[str, int]) -> Samples:
    return image.frame(**fixed, **{axes[axis]: index for axis, index in at.items()})


def _step(image: Any, axis: str) -> float:
    """In micrometres, or in seconds."""
    places: Any = image.coords.get(axis, ()) if axis in "XYZT" else ()
    unit = 1 if axis == "T" else MICROMETRES["m"]
    return unit * (places[-1] - places[0]) / (len(places) - 1) if len(places) > 1 else 0


def _channel_names(image: Any) -> list[str]:
    """The dye where the file names it, and else the colour that the channel is shown in."""
    channels = image.xml_element.iterfind("Data/Image/ImageDescription/Channels/ChannelDescription")
    return [
        channel.findtext("ChannelProperty[Key='DyeName']/Value") or channel.get("LUTName", "")
        for channel in channels
    ]
