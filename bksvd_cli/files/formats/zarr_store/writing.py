"""Write a store block by block, from any process. Its pyramid and its metadata come last."""

import copy
import math
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.storage import LocalStore

from bksvd_cli.files import pyramids
from bksvd_cli.files.blocks import cells_of
from bksvd_cli.files.formats.zarr_store.reading import (
    LABELS,
    OME_XML,
    STAMP_KEY,
    Address,
    ZarrStructure,
    ome_in,
)
from bksvd_cli.files.hyperstacks import Hyperstack, hyperstacks
from bksvd_cli.files.planes import Colours, Layout, Output, Raster
from bksvd_cli.frames import Box, Samples

BLOCK_SIDE = 2048  # About; a block is made of whole chunks, so that no two writers share one.
CHUNK_SIDE, CHUNK_SIDES = 512, range(128, BLOCK_SIDE + 1)
LOSSLESS = ("blosc", "bz2", "crc32c", "gzip", "lz4", "lzma", "zlib", "zstd")
METADATA_FILES = ("zarr.json", ".zgroup", ".zattrs", ".zarray", ".zmetadata")
AXES = {
    "T": {"name": "t", "type": "time", "unit": "second"},
    "C": {"name": "c", "type": "channel"},
    **{axis: {"name": axis.lower(), "type": "space", "unit": "micrometer"} for axis in "ZYX"},
}
RGB = {"Red": "FF0000", "Green": "00FF00", "Blue": "0000FF"}


class Level(NamedTuple):
    """An array to make. `options` are those of `zarr.create_array`."""

    path: str
    options: dict[str, Any]

    @property
    def block(self) -> tuple[int, int]:
        rows, columns = (side * (BLOCK_SIDE // side) for side in self.options["chunks"][-2:])
        return rows, columns


class ZarrOutput:
    """The store at `path`. Planes are numbered as in the `Output`, whose `region` is not used."""

    def __init__(self, path: Path, output: Output) -> None:
        self._path, self._output, self._store = path, output, LocalStore(path)
        self._format = output.native.zarr_format if output.native else 3
        plan = _like_the_input if output.native else _anew
        self._groups, self._images, self._addresses = plan(output)
        self._array = cache(lambda name: zarr.open_array(self._store, path=name, mode="r+"))

    def create(self) -> None:
        """The groups stay without attributes, so that no reader takes them for an image yet."""
        for path in self._groups:
            zarr.create_group(self._store, path=path, zarr_format=self._format)
        for level in (level for levels in self._images for level in levels):
            zarr.create_array(
                self._store, name=level.path, zarr_format=self._format, **level.options
            )

    def block_shape(self, plane: int) -> tuple[int, int]:
        return self._images[self._addresses[plane].image][0].block

    def put(self, plane: int, box: Box, raster: Raster) -> None:
        image, index = self._addresses[plane]
        planes = np.moveaxis(raster.pixels, 2, 0)
        self._array(self._images[image][0].path)[(*index, *box.slices)] = (
            planes if len(planes) > 1 else planes[0]
        )

    def finish(self) -> None:
        for levels in self._images:
            for larger, level in pairwise(levels):
                _reduce(self._array(larger.path), self._array(level.path), level.block)
        if self._output.native:
            self._copy_the_rest(self._output.native)
        else:
            self._fit_windows()
        for leftover in self._path.rglob("*.partial"):  # zarr's, from a run that was killed.
            leftover.unlink()
        for path, attributes in reversed(self._groups.items()):
            zarr.open_group(self._store, path=path, mode="r+").attrs.put(attributes)
        root = zarr.open_group(self._store, mode="r+") if self._groups else self._array("")
        root.attrs[STAMP_KEY] = self._output.stamp

    def _fit_windows(self) -> None:
        """Floats have no range of their own, so each channel is shown over that of its values."""
        ranges: dict[tuple[int, int], list[float]] = defaultdict(list)
        for layout, (image, index) in zip(self._output.layouts, self._addresses, strict=True):
            if layout.limits:
                continue
            array = self._array((level := self._images[image][0]).path)
            at = dict(zip(level.options["dimension_names"], index, strict=False)).get("c", 0)
            # Red, green and blue share a window, or their balance would be lost.
            channels = range(at.start, at.stop) if isinstance(at, slice) else [at]
            for box in cells_of(layout.box, level.block):
                values = array[(*index, *box.slices)]
                if (finite := values[np.isfinite(values)]).size:
                    ends = [float(finite.min()), float(finite.max())]
                    for channel in channels:
                        ranges[image, channel] += ends
        described = [ome for group in self._groups.values() if "omero" in (ome := ome_in(group))]
        for (image, channel), ends in ranges.items():
            described[image]["omero"]["channels"][channel]["window"] = _window(min(ends), max(ends))

    def _copy_the_rest(self, native: ZarrStructure) -> None:
        """Labels, tables and whatever else lies beside the images."""
        output = self._output
        retyped = output.layouts[0].dtype != output.source.planes[0].layout.dtype
        left_out = {path for image in native.images for path in image.levels}
        left_out |= {str(Path(group, name)) for group in self._groups for name in METADATA_FILES}
        left_out |= {str(Path(group, LABELS)) for group in self._groups} if output.crop else set()
        left_out |= {OME_XML} if output.crop or retyped else set()
        unwanted = {native.path / name for name in left_out}

        def copy_from(folder: Path) -> None:
            """Not `copytree`, which would pass on the permissions of a read-only input."""
            for source in set(folder.iterdir()) - unwanted:
                target = self._path / source.relative_to(native.path)
                if source.is_dir():
                    target.mkdir(exist_ok=True)
                    copy_from(source)
                else:
                    shutil.copyfile(source, target)

        if self._groups:
            copy_from(native.path)


StorePlan = tuple[dict[str, dict[str, Any]], list[list[Level]], Sequence[Address]]


def _chunks(shape: Sequence[int], sides: Sequence[int] = (0, 0)) -> tuple[int, ...]:
    """One plane deep, so that each plane is written once and channels can be written apart."""
    sides = [side if side in CHUNK_SIDES else CHUNK_SIDE for side in sides]
    return (*[1] * (len(shape) - 2), *map(min, sides, shape[-2:]))


def _like_the_input(output: Output) -> StorePlan:
    native: ZarrStructure = output.native
    groups, images = copy.deepcopy(native.groups), []
    planes = {address.image: plane for plane, address in enumerate(native.addresses)}
    for number, image in enumerate(native.images):
        source, layout = output.source.planes[planes[number]].layout, output.layouts[planes[number]]
        levels = []
        for path, array in image.levels.items():
            sides = zip(layout.shape, source.shape, array.shape[-2:], strict=True)
            shape = (*array.shape[:-2], *(-(-new * its // old) for new, old, its in sides))
            levels.append(_level_like(path, array, shape, layout))
        images.append(levels)
        if groups:
            _restate(ome_in(groups[image.group]), output.crop, source, layout)
    return groups, images, native.addresses


def _level_like(path: str, array: Any, shape: tuple[int, ...], layout: Layout) -> Level:
    chunks, same = _chunks(shape, array.chunks[-2:]), array.dtype.name == layout.dtype.name
    options = {
        "shape": shape,
        "dtype": layout.dtype,
        "chunks": chunks,
        "attributes": array.attrs.asdict(),
    }
    options["fill_value"] = array.fill_value if same and array.fill_value is not None else 0
    names = [
        getattr(codec, "codec_id", None) or codec.to_dict()["name"] for codec in array.compressors
    ]
    if same and set(names) <= set(LOSSLESS):
        options["compressors"] = array.compressors or None
    if array.metadata.zarr_format == 2:
        options["chunk_key_encoding"] = {
            "name": "v2",
            "separator": array.metadata.dimension_separator,
        }
    else:
        options["dimension_names"] = array.metadata.dimension_names
    if array.shards:
        # No larger than the level, since a shard's index lists every chunk that it could hold.
        covers = (-(-side // chunk) * chunk for side, chunk in zip(shape, chunks, strict=True))
        options["shards"] = tuple(map(min, covers, (*chunks[:-2], *Level(path, options).block)))
    return Level(path, options)


def _restate(ome: dict[str, Any], crop: Box | None, source: Layout, layout: Layout) -> None:
    """A crop stays where it lay, and windows in old units go."""
    scales = ome["multiscales"][0]
    scales.pop("metadata", None)  # It names the program that made the old pyramid.
    scales["type"] = "mean"
    if layout.limits and layout.dtype != source.dtype:
        for channel in ome.get("omero", {}).get("channels", ()):
            channel["window"] = _window(*layout.limits)
    if crop:
        first = np.array(scales["datasets"][0]["coordinateTransformations"][0]["scale"])
        shift = first * [*[0] * (len(first) - 2), crop.top, crop.left]
        for dataset in scales["datasets"]:
            scale, *rest = dataset["coordinateTransformations"]
            moved = shift + (rest[0]["translation"] if rest else 0)
            dataset["coordinateTransformations"] = [
                scale,
                {"type": "translation", "translation": moved.tolist()},
            ]


def _window(low: float, high: float) -> dict[str, float]:
    high = high if high > low else low + 1  # Viewers divide by the width.
    return {"min": low, "max": high, "start": low, "end": high}


def _anew(output: Output) -> StorePlan:
    """Version 0.5. Several scenes are numbered, as bioformats2raw does."""
    stacks, addresses, images = hyperstacks(output), {}, []
    paths = [""] if len(stacks) == 1 else list(map(str, range(len(stacks))))
    groups: dict[str, dict[str, Any]] = {"": {"bioformats2raw.layout": 3}}
    for number, (path, stack) in enumerate(zip(paths, stacks, strict=True)):
        samples, (times, channels, depths) = stack.layout.channels, stack.sizes
        sizes = {"T": times, "C": channels * samples, "Z": depths}
        sizes = {axis: size for axis, size in sizes.items() if size > 1}
        for plane, (t, c, z) in stack.positions.items():
            at = {"T": t, "C": slice(c * samples, (c + 1) * samples) if samples > 1 else c, "Z": z}
            addresses[plane] = Address(number, tuple(at[axis] for axis in sizes))
        names = [axis.lower() for axis in (*sizes, "Y", "X")]
        images.append(
            [
                Level(
                    f"{path}/{level}".lstrip("/"),
                    {
                        "shape": shape,
                        "dtype": stack.layout.dtype,
                        "chunks": _chunks(shape),
                        "dimension_names": names,
                    },
                )
                for level, shape in enumerate(_halvings((*sizes.values(), *stack.layout.shape)))
            ]
        )
        groups[path] = _described(stack, "".join(sizes) + "YX", len(images[-1]))
    if len(stacks) > 1:
        groups["OME"] = {"series": paths}
    versioned = {path: {"ome": {"version": "0.5", **ome}} for path, ome in groups.items()}
    return versioned, images, [addresses[plane] for plane in sorted(addresses)]


def _halvings(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    yield shape
    if max(shape[-2:]) > CHUNK_SIDE:
        yield from _halvings((*shape[:-2], *(-(-side // 2) for side in shape[-2:])))


def _described(stack: Hyperstack, axes: str, levels: int) -> dict[str, Any]:
    known, layout = dict(stack.scene.spacing), stack.layout
    steps = np.array([known.get(axis, 1.0) for axis in axes])
    datasets = []
    for level in range(levels):
        scale = steps * [2**level if axis in "YX" else 1 for axis in axes]
        moves = [
            {"type": "scale", "scale": scale.tolist()},
            {"type": "translation", "translation": ((scale - steps) / 2).tolist()},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": moves})
    listed = [
        {k: v for k, v in AXES[axis].items() if k != "unit" or axis in known} for axis in axes
    ]
    own = list(RGB) if layout.colours is Colours.RGB else [""] * layout.channels
    labels = [label for names in stack.names for label in names or own]
    window = _window(*layout.limits or (0, 1))
    return {
        "multiscales": [
            {"name": stack.scene.name, "axes": listed, "datasets": datasets, "type": "mean"}
        ],
        "omero": {
            "channels": [
                {"label": label, "color": RGB.get(label, "FFFFFF"), "window": window}
                for label in labels
            ]
        },
    }


def _edges(length: int, reduced: int) -> Samples:
    """By a whole factor where one fits, as the scales in the metadata say."""
    for factor in (math.ceil(length / reduced), length // reduced):
        if factor and reduced in (length // factor, math.ceil(length / factor)):
            return np.minimum(np.arange(reduced + 1) * factor, length)
    return pyramids.even_edges(length, reduced)


def _reduce(larger: Any, level: Any, block: tuple[int, int]) -> None:
    """Any axis may shrink. The planes that become one are read as further rows of one plane."""
    *outer, rows, columns = map(_edges, larger.shape, level.shape)
    layout = Layout.plain(level.shape[-2], level.shape[-1], 1, np.dtype(level.dtype))

    def read(planes: tuple[slice, ...], count: int, box: Box) -> Raster:
        part = larger[(*planes, slice(box.top // count, box.bottom // count), box.slices[1])]
        return Raster(np.moveaxis(part, -2, 0).reshape(*box.shape, 1))

    for index in np.ndindex(*level.shape[:-2]):
        planes = tuple(
            slice(int(e[at]), int(e[at + 1])) for e, at in zip(outer, index, strict=True)
        )
        count = math.prod(span.stop - span.start for span in planes)
        for box in cells_of(layout.box, block):
            reduced = pyramids.reduce(
                partial(read, planes, count), (rows * count, columns), layout, box
            )
            level[(*index, *box.slices)] = reduced.pixels[..., 0]
