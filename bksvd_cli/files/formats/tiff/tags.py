"""The tags that describe a page's picture: what they say, and how an output must change them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from bksvd_cli.files.capabilities import AXES
from bksvd_cli.files.formats.tiff import geo, imagej, ome
from bksvd_cli.files.formats.tiff.pages import Code, Page, PageKind, Photometric
from bksvd_cli.files.metadata import Metadata, exif, is_stamp
from bksvd_cli.files.metadata.directories import (
    EXIF_DIRECTORY,
    GPS_DIRECTORY,
    Kind,
    Tag,
    find,
    with_tags,
)
from bksvd_cli.files.metadata.previews import blank_jpegs, clean_photoshop, clean_xmp
from bksvd_cli.files.mosaics import pattern_tags
from bksvd_cli.files.planes import Layout, Output

# How the pixels were coded: the writer states its own. Fax options, free space, JPEG, LERC.
CODING = frozenset(
    [
        *(Code.WIDTH, Code.HEIGHT, Code.BITS, Code.COMPRESSION, Code.PHOTOMETRIC, Code.SAMPLES),
        *(Code.STRIP_OFFSETS, Code.ROWS_PER_STRIP, Code.STRIP_BYTES, Code.PLANAR, Code.PREDICTOR),
        *range(Code.TILE_WIDTH, Code.SUB_DIRECTORIES + 1),
        *(Code.EXTRA_SAMPLES, Code.SAMPLE_FORMAT, 288, 289, 292, 293, 347, *range(512, 522), 50674),
    ]
)
YCBCR = range(529, 533)
DIRECTORY_KINDS = (13, 18)
EXTREMES = (280, 281, 340, 341)  # The least and greatest sample.
IN_SAMPLE_UNITS = (291, 301, 336)  # Response curves, and the range of dots.
CAMERA = (271, 272, 315, 33432, EXIF_DIRECTORY, GPS_DIRECTORY)  # With artist and copyright.
ALSO_IN_EXIF = (exif.ORIENTATION, 305, 306)  # Software and date.
TEXT_KEYS = {Code.DESCRIPTION: "Description", Code.DOCUMENT_NAME: "Title", 285: "Page"}
TEXT_KEYS_WITHOUT_EXIF = {305: "Software", 306: "Creation Time"}
# Other copies of the picture, and records that point into the original file.
DROPPED = {
    37724: "Photoshop layers",
    52545: "content credentials",
    34412: "Zeiss LSM record",
    33560: "Olympus SIS record",
    **dict.fromkeys(range(33628, 33632), "MetaMorph STK record"),
    **dict.fromkeys((65420, 65426, 65432), "Hamamatsu NDPI index"),
}
PARTICULAR = {
    **dict.fromkeys(geo.CODES, "GeoTIFF tags"),
    **dict.fromkeys((33723, Code.PHOTOSHOP), "IPTC and Photoshop settings"),
    **dict.fromkeys((318, 319), "chromaticities"),
    51123: "Micro-Manager metadata",
}
CLEANERS = {int(Code.XMP): clean_xmp, int(Code.PHOTOSHOP): clean_photoshop}


def nodata_in(tags: Sequence[Tag], first_tags: Sequence[Tag]) -> float | None:
    tag = find(tags, Code.GDAL_NODATA) or find(first_tags, Code.GDAL_NODATA)
    for parse in (int, float):  # A float cannot hold every 64-bit integer.
        with suppress(ValueError):
            return parse(tag.text.replace(b",", b".")) if tag else None
    return None


def dialect_of(tag: Tag) -> str | None:
    """The name of the metadata that a description holds for programs, not for people."""
    if tag.code != Code.DESCRIPTION:
        return None
    if imagej.is_description(tag):
        return "ImageJ metadata"
    return "OME metadata" if ome.xml_in([tag]) else AXES if _shaped(tag.text) else None


def _shaped(text: bytes) -> dict | None:
    """tifffile's record of an array's shape."""
    with suppress(ValueError, RecursionError):
        record = json.loads(text)
        return (
            record if isinstance(record, dict) and isinstance(record.get("shape"), list) else None
        )
    return None


def describe(pages: Sequence[Page], axes: tuple[tuple[str, int], ...]) -> Metadata:
    tags = without_previews(next(page for page in pages if page.role is PageKind.PLANE).tags)
    regions = ("OME's regions of interest",) * ome.has_regions(ome.xml_in(tags) or b"")
    values = {tag.code: tag.value for tag in tags}
    from_camera = any(code in values for code in CAMERA)
    text_keys = TEXT_KEYS if from_camera else TEXT_KEYS | TEXT_KEYS_WITHOUT_EXIF
    particular = [PARTICULAR.get(tag.code) or dialect_of(tag) for tag in tags]
    particular = [name for name in particular if name != AXES or axes]
    dropped = [DROPPED.get(tag.code) for page in pages for tag in page.tags]
    for page in pages:
        if page.role is PageKind.REDUCED and page.plane is None:
            dropped.append("thumbnail pages")
        elif page.role is not PageKind.PLANE:
            particular.append("transparency mask" if page.role is PageKind.MASK else "pyramid")
    return Metadata(
        values.get(Code.ICC),
        exif.from_tags([tag for tag in tags if tag.code in (*CAMERA, *ALSO_IN_EXIF)])
        if from_camera
        else None,
        values.get(Code.XMP),
        exif.resolution_in(tags),
        tuple(
            (text_keys[tag.code], tag.text.decode(errors="replace"))
            for tag in tags
            if tag.code in text_keys and tag.text and not dialect_of(tag)
        ),
        exif.orientation_in(tags),
        axes=axes,
        particular=tuple(dict.fromkeys(filter(None, particular))),
        dropped=tuple(dict.fromkeys(filter(None, dropped))),
        from_palette=any(page.from_palette for page in pages if page.role is PageKind.PLANE),
        dropped_by_crop=(*imagej.dropped_by_crop(tags), *regions),
        dropped_by_depth=imagej.dropped_by_depth(tags),
    )


def without_previews(tags: Sequence[Tag]) -> list[Tag]:
    return [_cleaned(tag) for tag in tags]


def _cleaned(tag: Tag) -> Tag:
    if tag.directory is not None:
        return replace(tag, directory=tuple(without_previews(tag.directory)))
    if tag.kind not in (Kind.BYTE, Kind.ASCII, Kind.UNDEFINED):
        return tag
    if tag.code == exif.MAKER_NOTE:
        return replace(tag, value=blank_jpegs(tag.value, unfinished=True))
    clean = CLEANERS.get(tag.code)
    return replace(tag, value=clean(tag.value)) if clean else tag


def descriptive(tags: Sequence[Tag]) -> list[Tag]:
    return [
        _cleaned(tag)
        for tag in tags
        if tag.code not in CODING
        and tag.code not in DROPPED
        and (tag.kind not in DIRECTORY_KINDS or tag.directory is not None)
    ]


def new_tags(output: Output, plane: int) -> list[Tag]:
    """For a picture that comes from another format."""
    metadata, layout = output.metadata, output.layouts[plane]
    tags = list(_new_values(metadata, layout))
    if plane == 0:
        from_exif = [tag for tag in exif.tags_of(metadata.exif) if tag.code not in YCBCR]
        tags = with_tags(descriptive(from_exif), *tags)
        if metadata.xmp:
            tags = with_tags(tags, Tag(Code.XMP, Kind.BYTE, metadata.xmp))
        if lines := [comment.encode() for comment in metadata.comments()]:
            if (caption := find(tags, Code.DESCRIPTION)) and caption.text not in (b"", *lines):
                lines.insert(0, caption.text)
            tags = with_tags(tags, Tag.ascii(Code.DESCRIPTION, b"\n".join(lines)))
    return tags


def _new_values(metadata: Metadata, layout: Layout) -> Iterator[Tag]:
    if metadata.icc:
        yield Tag(Code.ICC, Kind.UNDEFINED, metadata.icc)
    if metadata.orientation != 1:
        yield Tag.of(exif.ORIENTATION, Kind.SHORT, metadata.orientation)
    if layout.nodata is not None:
        yield Tag.ascii(Code.GDAL_NODATA, repr(layout.nodata).encode())
    yield from pattern_tags(metadata.mosaic if layout.channels == 1 else None)
    if metadata.resolution:
        yield from exif.resolution_tags(metadata.resolution)


def axes_tag(axes: Sequence[tuple[str, int]], shape: Sequence[int], inner: str) -> Tag:
    """Names the axes of a stack whose own description cannot be kept, as tifffile does."""
    names, lengths = zip(*axes, strict=True)
    record = {"shape": [*lengths, *shape], "axes": "".join(names) + inner}
    return Tag.ascii(Code.DESCRIPTION, json.dumps(record).encode())


def page_shape(layout: Layout, planar: bool) -> tuple[list[int], str]:
    """A page's shape and axes, as tifffile sees them."""
    samples = layout.channels + layout.alphas
    if samples == 1:
        return [*layout.shape], "YX"
    return ([samples, *layout.shape], "SYX") if planar else ([*layout.shape, samples], "YXS")


def kept_tags(page: Page, target: Layout, output: Output, *, untouched: bool) -> list[Tag]:
    """A page's own tags, less or in place of those that the output makes false."""
    source = page.layout
    retyped = (source.dtype, source.top) != (target.dtype, target.top)
    new_units = output.measures or (retyped and target.limits is not None)
    false: set[int] = set() if untouched and not retyped and not output.crop else {*EXTREMES}
    if new_units:
        false.update(IN_SAMPLE_UNITS)
    records = [*imagej.PLACED * bool(output.crop), *imagej.IN_SAMPLE_UNITS * new_units]
    if output.measures:
        false.add(Code.ICC)
    # ImageJ's lookup table spans the display range, whatever the type.
    tints = imagej.describes(output.native.pages[0].tags) and target.channels == 1
    if (page.storage.photometric != Photometric.PALETTE or retyped) and not tints:
        false.add(Code.COLOUR_MAP)
    if page.storage.photometric != Photometric.YCBCR:
        false.update(YCBCR)

    tags = []
    for tag in imagej.without_records(descriptive(page.tags), records):
        if tag.code in false or (tag.code == Code.FILL_ORDER and tag.numbers != [1]):
            continue
        if tag.code == Code.DESCRIPTION:
            text = _description(tag, page, target, output, new_units)
            if text is None:
                continue
            tag = tag if text == tag.text else Tag.ascii(tag.code, text)
        elif tag.code == Code.GDAL_METADATA:
            tag = geo.without_false_items(tag, bool(false & {*EXTREMES}), new_units)
        elif tag.code == Code.GDAL_NODATA and (output.measures or source.nodata != target.nodata):
            tag = Tag.ascii(tag.code, b"nan" if target.nodata is None else b"%r" % target.nodata)
        elif tag.code == Code.GDAL_NODATA and target.nodata is None and target.limits:
            continue
        elif tag.code == Code.XMP and output.crop and page.plane == 0:
            tag = Tag(tag.code, Kind.BYTE, output.metadata.xmp or b"")
        elif tag.directory is not None and output.crop:
            tag = replace(tag, directory=exif.resized(tag.directory, *target.shape))
        tags.append(tag)
    return geo.cropped(tags, output.crop) if output.crop else tags


def _description(
    tag: Tag, page: Page, target: Layout, output: Output, new_units: bool
) -> bytes | None:
    if imagej.is_description(tag):
        return imagej.without_units(tag.text) if new_units else tag.text
    if ome.xml_in([tag]):
        return ome.rewritten(tag.text, output)
    record = _shaped(tag.text)
    if record is None:
        return tag.text
    old, new = (page_shape(layout, page.storage.planar)[0] for layout in (page.layout, target))
    if record["shape"][-len(old) :] != old:  # A palette's indices, or axes of length one.
        unchanged = old == new and page.layout.channels == 1
        return tag.text if unchanged else None
    if old == new and not record.get("truncated"):
        return tag.text
    record.pop("truncated", None)
    record["shape"][-len(old) :] = new
    if len(old) != len(new):
        record.pop("axes", None)
    return json.dumps(record).encode()


def stamped(tags: Sequence[Tag], stamp: str) -> list[Tag]:
    history = find(tags, Code.HISTORY)
    lines = [line for line in history.text.splitlines() if not is_stamp(line)] if history else []
    return with_tags(tags, Tag.ascii(Code.HISTORY, b"\n".join([*lines, stamp.encode()])))
