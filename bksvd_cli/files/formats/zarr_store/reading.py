"""Find the images of a store: one at its root, or those of a plate or a collection."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.storage import LocalStore

from bksvd_cli.errors import ImageError
from bksvd_cli.files.blocks import RecentBlocks, assemble
from bksvd_cli.files.formats import UNFINISHED
from bksvd_cli.files.formats.microscopes import plane_at
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import MICROMETRES, SECONDS, FieldOfView, Metadata, first_stamp
from bksvd_cli.files.planes import Contents, Layout, Plane, Raster
from bksvd_cli.frames import Box, Samples

STAMP_KEY, LABELS, OME_XML = "bksvd", "labels", "OME/METADATA.ome.xml"
VERSIONS = ("0.4", "0.5")
LETTERS = {"time": "T", "channel": "C", **{name: name.upper() for name in "tczyx"}}
RGB_NAMES = (["r", "g", "b"], ["red", "green", "blue"])
MOST_SAMPLES = 4  # A last axis so short, and without a name, may as well be colours.
LARGEST_CHUNK, DEEP_CHUNK_BYTES = 2**31, 2**28


@dataclass(frozen=True)
class ZarrImage:
    """One multiscale image, or a plain array.

    Attributes:
        levels: by their paths in the store, the largest first.
        axes: a letter for each; the last two are those of a plane.
    """

    group: str
    levels: dict[str, Any]
    axes: str


class Address(NamedTuple):
    """Where a plane lies. Its colours, if it has any, are a slice along one axis."""

    image: int
    place: tuple[int | slice, ...]


@dataclass(frozen=True)
class ZarrStructure:
    """`groups` has the attributes of each group that is written anew, by its path."""

    path: Path
    zarr_format: int
    groups: dict[str, dict[str, Any]]
    images: list[ZarrImage]
    addresses: list[Address]


def ome_in(attributes: Mapping[str, Any]) -> Any:
    """Version 0.5 keeps under one key what 0.4 has at the top."""
    return attributes.get("ome", attributes)


def _root(path: Path) -> Any:
    store, options = LocalStore(path, read_only=True), {"mode": "r"}
    try:
        return zarr.open_group(store, **options, use_consolidated=False)
    except (zarr.errors.NodeNotFoundError, zarr.errors.ContainsArrayError):
        return zarr.open_array(store, **options)


def read_stamp(path: Path) -> str | None:
    return first_stamp([str(_root(path).attrs.get(STAMP_KEY)).encode()])


def _groups(group: Any) -> Iterator[Any]:
    """Down to the images. What lies in an image, such as its labels, is copied."""
    yield group
    if "multiscales" not in ome_in(group.attrs):
        for _, child in sorted(group.groups(), key=lambda item: (len(item[0]), item[0])):
            yield from _groups(child)


def read(path: Path, budget: PixelBudget) -> Contents:
    if (path / UNFINISHED).exists():
        raise ImageError("this store is unfinished", "Run the command that began it again")
    root = _root(path)
    groups = [] if isinstance(root, zarr.Array) else list(_groups(root))
    found = (
        [_image(g) for g in groups if "multiscales" in ome_in(g.attrs)]
        if groups
        else [_plain(root)]
    )
    if not found:
        raise ImageError("this store holds no OME-Zarr image", "Name one of its arrays instead")
    budget.admit_regions(sum(file.stat().st_size for file in path.rglob("*") if file.is_file()))
    deep = any(
        math.prod(next(iter(image.levels.values())).chunks[:-2]) > 1 for image, _, _ in found
    )
    recent = RecentBlocks(DEEP_CHUNK_BYTES) if deep else RecentBlocks()
    planes, addresses = [], []
    for number, (image, _, names) in enumerate(found):
        for plane, index in _planes(image, names, budget, recent):
            planes.append(replace(plane, scene=number))
            addresses.append(Address(number, index))
    images = [image for image, _, _ in found]
    labels = ("labels",) * any((path / image.group / LABELS).is_dir() for image in images)
    xml = ("OME-XML",) * (path / OME_XML).exists()
    metadata = Metadata(
        scenes=tuple(scene for _, scene, _ in found),
        particular=(*labels, *xml, *("pyramid",) * any(len(image.levels) > 1 for image in images)),
        dropped_by_crop=(*labels, *xml),
        dropped_by_depth=xml,
    )
    attributes = {group.path: group.attrs.asdict() for group in groups}
    native = ZarrStructure(path, root.metadata.zarr_format, attributes, images, addresses)
    return Contents(planes, metadata, native, close=recent.clear)


def _letter(name: object) -> str:
    return LETTERS.get(str(name).lower(), "Q")


def _not_planes(array: Any) -> ImageError:
    cause = f"an array of shape {array.shape} does not end in the rows and columns of a picture"
    return ImageError(cause, "Store it with those two axes last")


def _plain(array: Any) -> tuple[ZarrImage, FieldOfView, list[str]]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    axes = "".join(map(_letter, names or [""] * array.ndim))
    unnamed_samples = axes[2:].endswith("Q") and array.shape[-1] <= MOST_SAMPLES
    if array.ndim < 2 or "C" in axes[-2:] or unnamed_samples:
        raise _not_planes(array)
    return ZarrImage("", {"": array}, axes), FieldOfView(), []


def _image(group: Any) -> tuple[ZarrImage, FieldOfView, list[str]]:
    ome = ome_in(group.attrs)
    scales, *others = ome["multiscales"]
    if (version := ome.get("version") or scales.get("version", "0.4")) not in VERSIONS:
        cause = f"it is OME-Zarr {version}, and only {' and '.join(VERSIONS)} are read"
        raise ImageError(cause, "Convert it to one of those")
    if others:
        raise ImageError("an image with several pyramids cannot be restored", "Keep only one")
    arrays = [group[dataset["path"]] for dataset in scales["datasets"]]
    # The standard only recommends a type.
    kinds = [axis.get("type") or axis.get("name") for axis in scales["axes"]]
    axes = "".join("Z" if kind == "space" else _letter(kind) for kind in kinds)
    if "C" in axes[-2:]:
        raise _not_planes(arrays[0])
    axes = axes[:-2] + "YX"
    steps = np.ones(len(axes))
    for holder in (scales["datasets"][0], scales):
        for transformation in holder.get("coordinateTransformations", ()):
            steps *= transformation.get("scale", 1)
    spacing = {
        letter: step * (SECONDS if letter == "T" else MICROMETRES).get(axis.get("unit"), 0)
        for letter, axis, step in zip(axes, scales["axes"], steps, strict=True)
    }
    names = [
        str(channel.get("label") or "") for channel in ome.get("omero", {}).get("channels", ())
    ]
    image = ZarrImage(group.path, {array.path: array for array in arrays}, axes)
    return image, FieldOfView.of(str(scales.get("name") or group.path), **spacing), names


def _planes(
    image: ZarrImage, names: list[str], budget: PixelBudget, recent: RecentBlocks
) -> Iterator[tuple[Plane, tuple[int | slice, ...]]]:
    array = next(iter(image.levels.values()))
    dtype, outer = (
        np.dtype(array.dtype).newbyteorder("="),
        list(zip(image.axes, array.shape, strict=True))[:-2],
    )
    if dtype.kind not in "uif" or math.prod(array.chunks) * dtype.itemsize > LARGEST_CHUNK:
        cause = f"an array of {dtype.name} in chunks of {array.chunks} cannot be restored"
        raise ImageError(cause, "Store it as real numbers, in chunks of less than 2 GB")
    colour = ("C", 3) in outer and [name.lower() for name in names] in RGB_NAMES
    layout = Layout.plain(array.shape[-2], array.shape[-1], 3 if colour else 1, dtype)
    lengths = [1 if colour and axis == "C" else length for axis, length in outer]
    budget.spend(layout, math.prod(lengths))
    for place in np.ndindex(*lengths):
        position = list(zip(image.axes, place, strict=False))
        index = tuple(slice(0, 3) if colour and axis == "C" else at for axis, at in position)
        region = partial(_region, array, index, layout, recent)
        plane = plane_at(position, layout, partial(region, layout.box), names, 0)
        yield replace(plane, decode_region=region), index


def _region(
    array: Any, index: tuple[int | slice, ...], layout: Layout, recent: RecentBlocks, box: Box
) -> Raster:
    """Whole chunks are kept, since the planes beside this one may lie in them too."""
    depths, (rows, columns) = array.chunks[:-2], array.chunks[-2:]
    # Very small chunks are fetched several at a time.
    shape = rows * max(256 // rows, 1), columns * max(256 // columns, 1)
    pixels = np.empty((*box.shape, layout.channels), layout.dtype)

    def block(place: list[int], row: int, column: int) -> Samples:
        cell = (*(at // depth for at, depth in zip(place, depths, strict=True)), row, column)
        where = tuple(
            slice(n * size, (n + 1) * size) for n, size in zip(cell, (*depths, *shape), strict=True)
        )
        chunk = recent.get((array.path, cell), lambda: array[where])
        return chunk[tuple(at % depth for at, depth in zip(place, depths, strict=True))]

    for channel in range(layout.channels):
        place = [channel if isinstance(at, slice) else at for at in index]
        assemble(pixels[..., channel], box, shape, partial(block, place))
    return Raster(pixels)
