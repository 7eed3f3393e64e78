"""Leica LIF. Each of its images is a scene, and so is each tile of a tile scan."""

import io
import math
from collections import Counter
from functools import partial
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element

import liffile
import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.files.blocks import RecentBlocks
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
    _name_apart(file.xml_element)
    planes: list[Plane] = []
    recent = RecentBlocks()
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
            frame = partial(_frame, image, recent, axes, {TILES: tile} if tiles > 1 else {})
            outer = {ours: sizes[theirs] for ours, theirs in axes.items()}
            planes += planes_along(outer, layout, frame, _channel_names(image), len(scenes))
            name = f"{image.path} #{tile + 1}" if tiles > 1 else image.path
            scenes.append(FieldOfView.of(name, **spacing))
    if not planes:
        raise ImageError("this LIF file holds no picture", "Choose another")
    metadata = Metadata(
        scenes=tuple(scenes), acquisition=file.xml_header(), particular=tuple(others)
    )
    return Contents(planes, metadata, close=recent.clear, notes=tuple(notes))


def _name_apart(root: Element) -> None:
    """The liffile for Python 3.11 lists only the last of the images that share a name."""
    for folder in root.iter("Children"):
        seen = Counter[str]()
        for element in folder.iterfind("Element"):
            seen[name := element.get("Name", "")] += 1
            if seen[name] > 1:
                element.set("Name", f"{name} ({seen[name]})")


def _frame(
    image: Any, recent: RecentBlocks, axes: dict[str, str], tile: dict[str, int], at: dict[str, int]
) -> Samples:
    place = tile | {axes[axis]: index for axis, index in at.items()}
    if "S" in image.sizes and image.memory_block.size > image.nbytes:
        # `frame` takes the padding of colour rows for pixels, which shears the picture.
        whole = recent.get(image.path, image.asarray)
        return whole[tuple(place.get(axis, slice(None)) for axis in image.sizes)]
    return image.frame(**place)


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
        for channel in sorted(channels, key=lambda channel: int(channel.get("BytesInc")))
    ]
