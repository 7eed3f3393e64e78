"""Zeiss CZI, from czifile's subblocks. The tiles of a scene are joined as ZEN shows them."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

import czifile
import imagecodecs
import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.files.blocks import RecentBlocks
from bksvd_cli.files.formats.microscopes import plane_at
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import MICROMETRES, FieldOfView, Metadata
from bksvd_cli.files.planes import BYTE, Contents, Layout, Plane, Raster, damaged
from bksvd_cli.frames import Box, Samples

JPEG, LZW, ZSTD, ZSTD_WITH_HEADER = 1, 2, 5, 6
UNPACKERS: dict[int, Callable[..., Any]] = {
    LZW: imagecodecs.lzw_decode,
    ZSTD: imagecodecs.zstd_decode,
    ZSTD_WITH_HEADER: imagecodecs.zstd_decode,
}
DIMENSIONS = "Metadata/Information/Image/Dimensions"
ATTACHED = {"Label": "slide label", "SlidePreview": "slide preview"}


class Subblock(NamedTuple):
    """One stored tile. czifile's releases for Python 3.11 and for later ones name things apart."""

    scene: int
    position: tuple[tuple[str, int], ...]
    box: Box
    dtype: np.dtype[Any]
    samples: int
    segment: Callable[[], Any]

    @classmethod
    def of(cls, file: Any, entry: Any) -> "Subblock":
        new = hasattr(entry, "dims")
        axes = (entry.dims if new else entry.axes)[:-1]
        start, size = (dict(zip(axes, v, strict=False)) for v in (entry.start, entry.shape))
        top, left, scene = start.pop("Y"), start.pop("X"), start.pop("S", 0)
        if any(size[axis] > 1 for axis in start):
            cause = "a CZI whose blocks span several planes, as line scans do, cannot be restored"
            raise ImageError(cause, "Export it from ZEN as OME-TIFF")
        return cls(
            entry.scene_index if new else scene,
            tuple(start.items()),
            Box(top, left, top + size["Y"], left + size["X"]),
            np.dtype(entry.dtype).base.newbyteorder("="),
            entry.shape[-1],
            partial(entry.read_segment_data, file) if new else entry.data_segment,
        )

    def decode(self) -> Samples:
        """The release for Python 3.11 lacks zstd, fails on LZW, and swaps the colours of JPEG."""
        segment, shape = self.segment(), (*self.box.shape, self.samples)
        compression = segment.directory_entry.compression
        if compression not in (JPEG, *UNPACKERS):
            return segment.data().reshape(shape)
        data = bytes(segment.data(raw=True))
        if compression == JPEG:
            return imagecodecs.jpeg_decode(data).reshape(shape)
        header = data[: data[0]] if compression == ZSTD_WITH_HEADER else b""
        size = self.box.area * self.samples * self.dtype.itemsize
        stored = np.frombuffer(UNPACKERS[compression](data[len(header) :], out=size), BYTE)
        if header[1:] == b"\1\1" and self.dtype.itemsize == 2:  # All low bytes, then all high ones.
            stored = stored.reshape(2, -1).T.copy()
        return stored.ravel().view(self.dtype).reshape(shape)[..., 2::-1]  # Blue is first.


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    file = czifile.CziFile(stream)
    if max(file.header.directory_position, file.header.metadata_position) >= size:
        raise EOFError
    entries = [entry for entry in file.subblock_directory if entry.shape == entry.stored_shape]
    if any(entry.file_part for entry in entries):
        raise ImageError("this CZI is spread over several files", "Save it from ZEN as one")
    if any(entry.file_position >= size for entry in entries):
        raise EOFError
    scenes: dict[int, list[Subblock]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.mosaic_index or 0):
        block = Subblock.of(file, entry)
        scenes[block.scene].append(block)
    if not scenes:
        raise damaged("it holds no picture")
    xml = file.metadata() or "<none/>"
    root, recent = ElementTree.fromstring(xml), RecentBlocks()
    names = [each.get("Name", "") for each in root.iterfind(f"{DIMENSIONS}/Channels/Channel")]
    budget.admit_regions(size)
    planes: list[Plane] = []
    for number, scene in enumerate(sorted(scenes)):
        planes += _planes(scenes[scene], names, number, budget, recent)
    joined = len(planes) < len(entries)
    metadata = Metadata(
        scenes=tuple(_field_of_view(root, max(scene, 0)) for scene in sorted(scenes)),
        acquisition=xml,
        particular=(
            *("the parts of tiles that others cover",) * joined,
            *("pyramid",) * (len(entries) < len(file.subblock_directory)),
            *(
                ATTACHED[entry.name]
                for entry in file.attachment_directory
                if entry.name in ATTACHED
            ),
        ),
    )
    return Contents(planes, metadata, close=recent.clear)


def _field_of_view(root: ElementTree.Element, scene: int) -> FieldOfView:
    steps = {
        axis: MICROMETRES["m"] * float(metres)
        for axis in "XYZ"
        if (metres := root.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value"))
    }
    times = root.findtext(f"{DIMENSIONS}/T/Positions/List/Offsets", "").split()
    step = float(np.median(np.diff(np.array(times, float)))) if len(times) > 1 else 0
    step = float(root.findtext(f"{DIMENSIONS}/T/Positions/Interval/Increment") or step)
    named = root.find(f"{DIMENSIONS}/S/Scenes/Scene[@Index='{scene}']")
    return FieldOfView.of("" if named is None else named.get("Name", ""), **steps, T=step)


def _planes(
    blocks: Sequence[Subblock],
    names: Sequence[str],
    scene: int,
    budget: PixelBudget,
    recent: RecentBlocks,
) -> list[Plane]:
    corners = np.array([block.box for block in blocks])
    whole = Box(*corners[:, :2].min(axis=0).tolist(), *corners[:, 2:].max(axis=0).tolist())
    tiles, values = defaultdict(list), defaultdict(set)
    for block in blocks:
        tiles[block.position].append(block._replace(box=block.box.within(whole)))
        for axis, index in block.position:
            values[axis].add(index)
    ranks = {
        axis: {old: new for new, old in enumerate(sorted(its))} for axis, its in values.items()
    }
    planes = []
    for stored in sorted(tiles):
        first = tiles[stored][0]
        if first.dtype.kind not in "uif":
            raise ImageError("complex samples cannot be restored", "Export their magnitude")
        # ZEN ignores a fourth sample, which as alpha could hide the whole picture.
        layout = Layout.plain(*whole.shape, min(first.samples, 3), first.dtype)
        budget.spend(layout)
        position = [(a, i if a == "C" else ranks[a][i]) for a, i in stored]
        region = partial(_joined, tiles[stored], layout, recent)
        plane = plane_at(position, layout, partial(region, layout.box), names, scene)
        planes.append(replace(plane, decode_region=region))
    return planes


def _joined(tiles: Sequence[Subblock], layout: Layout, recent: RecentBlocks, box: Box) -> Raster:
    """What no tile covers is 0, and hidden."""
    samples = np.zeros((*box.shape, layout.channels), layout.dtype)
    bare = np.ones((*box.shape, 1), np.bool_)
    for tile in tiles:
        if part := tile.box.overlap(box):
            decoded = recent.get(tile, tile.decode)[..., : layout.channels]
            samples[part.within(box).slices] = decoded[part.within(tile.box).slices]
            bare[part.within(box).slices] = False
    return Raster(samples, hidden=bare if bare.any() else None)
