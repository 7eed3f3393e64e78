"""OME-XML: which page shows which channel, and a description that stands on its own.

An output must not name other files: a reader would take their planes, unrestored, for its own.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from bksvd_cli.files.formats.tiff.pages import Code, Placement
from bksvd_cli.files.metadata import MICROMETRES, SECONDS, FieldOfView
from bksvd_cli.files.metadata.directories import Tag
from bksvd_cli.files.planes import Layout, Output

if TYPE_CHECKING:
    from xml.dom.minidom import Document, Element

AXES = "ZCT"
TYPES = {"float32": "float", "float64": "double"}  # The integers have NumPy's names.
STEPS = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}


class PagePosition(NamedTuple):
    """A page, and where it lies along `AXES`."""

    page: int
    position: tuple[int, ...]


def xml_in(tags: Sequence[Tag]) -> bytes | None:
    texts = (tag.text for tag in tags if tag.code == Code.DESCRIPTION)
    return next((text for text in texts if re.search(rb"OME>\s*$", text[-64:])), None)


def is_cut(tags: Sequence[Tag]) -> bool:
    """Whether a description begins as OME-XML and does not end so."""
    starts = (tag.text[:4096] for tag in tags if tag.code == Code.DESCRIPTION)
    begun = any(re.match(rb"(?s)\s*<.*<(?:\w+:)?OME\s|\s*<OME\s", start) for start in starts)
    return begun and not any(b"OME>" in tag.text for tag in tags if tag.code == Code.DESCRIPTION)


def _parse(xml: bytes) -> "Document | None":
    from xml.dom.minidom import parseString
    from xml.parsers.expat import ExpatError

    with suppress(ExpatError, LookupError, ValueError):
        return parseString(xml)
    return None


def _all(node: "Document | Element", name: str) -> list["Element"]:
    return list(node.getElementsByTagNameNS("*", name))


def _integer(element: "Element", name: str, default: int = 0) -> int:
    value = element.getAttribute(name).strip()
    return int(value) if value.isdecimal() else default


def _remove(element: "Element") -> None:
    if element.parentNode is not None:
        element.parentNode.removeChild(element)


def _file_of(data: "Element") -> str | None:
    for reference in _all(data, "UUID"):
        return "".join(node.nodeValue or "" for node in reference.childNodes).strip()
    return None


def _own_file(document: "Document") -> str | None:
    """This file's UUID. Where it does not state one, the first file named is taken for it."""
    named = [name for data in _all(document, "TiffData") if (name := _file_of(data))]
    stated = document.documentElement and document.documentElement.getAttribute("UUID")
    return stated if stated in named else next(iter(named), None)


def _samples(pixels: "Element") -> int:
    channels = _all(pixels, "Channel")
    return max(_integer(channels[0], "SamplesPerPixel", 1), 1) if channels else 1


def _sizes(pixels: "Element") -> dict[str, int]:
    """The count of planes along each axis, fastest first."""
    order = [axis for axis in pixels.getAttribute("DimensionOrder") if axis in AXES]
    sizes = {axis: _integer(pixels, f"Size{axis}") for axis in (*order, *AXES)}
    sizes["C"] //= _samples(pixels)
    return {axis: max(size, 1) for axis, size in sizes.items()}


def _places(pixels: "Element", own: str | None, pages: int) -> Iterator[PagePosition]:
    """The planes of one image that lie in this file."""
    sizes = _sizes(pixels)
    strides = {axis: math.prod(list(sizes.values())[:at]) for at, axis in enumerate(sizes)}
    for data in _all(pixels, "TiffData"):
        if _file_of(data) not in (None, own):
            continue
        page = _integer(data, "IFD")
        count = _integer(data, "NumPlanes", 1 if data.hasAttribute("IFD") else pages)
        first = sum(_integer(data, f"First{axis}") * strides[axis] for axis in AXES)
        count = min(_integer(data, "PlaneCount", count), pages - page)
        for step in range(min(count, math.prod(sizes.values()) - first)):
            position = tuple((first + step) // strides[axis] % sizes[axis] for axis in AXES)
            yield PagePosition(page + step, position)


def _scene(pixels: "Element") -> FieldOfView:
    steps = {}
    for axis, name in STEPS.items():
        units, default = (SECONDS, "s") if axis == "T" else (MICROMETRES, "µm")
        with suppress(ValueError):
            unit = units.get(pixels.getAttribute(name + "Unit") or default, 0)
            steps[axis] = unit * float(pixels.getAttribute(name))
    image: Any = pixels.parentNode
    return FieldOfView.of(image.getAttribute("Name"), **steps)


def has_regions(xml: bytes) -> bool:
    return re.search(rb"<(?:\w+:)?ROI\b", xml) is not None


def placements(xml: bytes, pages: int) -> tuple[dict[int, Placement], tuple[FieldOfView, ...]]:
    """Of each page that the description places, and the scenes that they lie in."""
    document = _parse(xml)
    if document is None:
        return {}, ()
    own, found = _own_file(document), {}
    for image, pixels in enumerate(_all(document, "Pixels")):
        names = [channel.getAttribute("Name") for channel in _all(pixels, "Channel")]
        order = [axis for axis in pixels.getAttribute("DimensionOrder")[::-1] if axis in "ZT"]
        for page, position in _places(pixels, own, pages):
            channel = position[AXES.index("C")]
            place = tuple((axis, position[AXES.index(axis)]) for axis in order)
            name = tuple(filter(None, names[channel : channel + 1]))
            found[page] = Placement(channel, place, name if _samples(pixels) == 1 else (), image)
    return found, tuple(map(_scene, _all(document, "Pixels")))


def rewritten(xml: bytes, output: Output) -> bytes | None:
    """The description for an output; None if none can be true of it."""
    document = _parse(xml)
    if document is None:
        return xml
    if _all(document, "BinaryOnly"):  # It only names the file that has the description.
        return None
    before, own = document.toxml(), _own_file(document)
    planes = [page.plane for page in output.native.pages if page.parent is None]
    for pixels in _all(document, "Pixels"):
        places = list(_places(pixels, own, len(planes)))
        if any(_file_of(data) not in (None, own) for data in _all(pixels, "TiffData")):
            _keep_only(document, pixels, places)
        if places and (plane := planes[places[0].page]) is not None:
            source, target = output.source.planes[plane].layout, output.layouts[plane]
            if source.alphas != target.alphas:
                return None
            _restate(pixels, source, target)
    for name in ("UUID", "Thumbnail", *(("ROI", "ROIRef") if output.crop else ())):
        for element in _all(document, name):
            _remove(element)
    if document.documentElement and document.documentElement.hasAttribute("UUID"):
        document.documentElement.removeAttribute("UUID")
    return xml if document.toxml() == before else document.toxml("UTF-8")


def _restate(pixels: "Element", source: Layout, target: Layout) -> None:
    if source.shape != target.shape:
        pixels.setAttribute("SizeY", str(target.height))
        pixels.setAttribute("SizeX", str(target.width))
    if (source.dtype, source.top) != (target.dtype, target.top):
        name = "PixelType" if pixels.hasAttribute("PixelType") else "Type"
        pixels.setAttribute(name, TYPES.get(target.dtype.name, target.dtype.name))
        if pixels.hasAttribute("SignificantBits"):
            pixels.setAttribute("SignificantBits", str(target.bits))
    for digest in _all(pixels, "HashSHA1"):
        _remove(digest)


def _keep_only(document: "Document", pixels: "Element", places: Sequence[PagePosition]) -> None:
    """Shrink an image that is spread over several files to its planes in this one."""
    if not places:
        _remove(pixels.parentNode)  # type: ignore[arg-type]
        return
    ranks = [
        {old: new for new, old in enumerate(sorted(set(along)))}
        for along in zip(*(place.position for place in places), strict=True)
    ]
    samples = _samples(pixels)
    for axis, rank in zip(AXES, ranks, strict=True):
        pixels.setAttribute(f"Size{axis}", str(len(rank) * (samples if axis == "C" else 1)))
    for index, channel in enumerate(_all(pixels, "Channel")):
        if index not in ranks[AXES.index("C")]:
            _remove(channel)

    def place_at(element: "Element", prefix: str, position: tuple[int, ...]) -> None:
        for axis, rank, old in zip(AXES, ranks, position, strict=True):
            element.setAttribute(prefix + axis, str(rank[old]))

    old_data, positions = _all(pixels, "TiffData"), {place.position for place in places}
    for page, position in places:
        data = document.createElementNS(old_data[0].namespaceURI, old_data[0].tagName)
        data.setAttribute("IFD", str(page))
        data.setAttribute("PlaneCount", "1")
        place_at(data, "First", position)
        pixels.insertBefore(data, old_data[0])
    for data in old_data:
        _remove(data)
    for plane in _all(pixels, "Plane"):
        position = tuple(_integer(plane, f"The{axis}") for axis in AXES)
        if position in positions:
            place_at(plane, "The", position)
        else:
            _remove(plane)
