"""Write pages one at a time. The directories come last, so ImageJ finds its pixels in one run."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import call, itemgetter
from typing import BinaryIO

from bksvd_cli.files import pyramids
from bksvd_cli.files.formats.tiff import imagej, micromanager, ome, samples
from bksvd_cli.files.formats.tiff.ome_writing import new_xml
from bksvd_cli.files.formats.tiff.pages import (
    STRAIGHT_ALPHA,
    UNCOMPRESSED,
    UNSPECIFIED,
    Code,
    Page,
    PageKind,
    Photometric,
    Storage,
    TiffStructure,
)
from bksvd_cli.files.formats.tiff.tags import (
    axes_tag,
    dialect_of,
    kept_tags,
    new_tags,
    page_shape,
    stamped,
    without_previews,
)
from bksvd_cli.files.metadata.directories import DirectoryWriter, Kind, Tag, find, with_tags
from bksvd_cli.files.metadata.exif import place_maker_note, resolution_tags
from bksvd_cli.files.planes import Colours, Layout, Output, Raster
from bksvd_cli.frames import Box
from bksvd_cli.parallel import ordered_map

CLASSIC_BYTES = 2**32 - 2**27  # Offsets have 32 bits; the rest is room for the directories.
LZW_GROWTH = 1.5  # The most by which compression enlarges noise.
TILED_PIXELS, TILE = 2**27, (512, 512)  # Viewers read so large a new page by region.
MICROMETRES_PER_INCH = 25400
SAMPLE_FORMATS = {"u": 1, "i": 2, "f": 3}
PHOTOMETRICS = {Colours.RGB: Photometric.RGB, Colours.CMYK: Photometric.CMYK}


@dataclass(frozen=True)
class _Written:
    """A page whose pixels are in the file; `room` was left before them for its directory."""

    tags: list[Tag]
    room: int | None


def write(stream: BinaryIO, output: Output) -> None:
    native = output.native or TiffStructure(
        [_new_page(output, i) for i in range(len(output.layouts))]
    )
    pages = native.pages
    same_samples = [plane.layout for plane in output.source.planes] == list(output.layouts)
    big = native.big or _most_bytes(pages, output) > CLASSIC_BYTES
    as_ome = output.format.dialect == "ome" or native.needs_ome
    if big and not (native.big or as_ome) and _is_plain_imagej(pages):
        _write_long_imagej(stream, native, output)
        return
    blocks = native.micromanager if same_samples and not output.measures and not big else None
    writer = DirectoryWriter(stream, native.order, big)
    if blocks:
        writer.append(blocks[0])
    place_maker_note(writer, without_previews(pages[0].tags))

    written: dict[int, _Written] = {}
    for (index, layout, untouched), coded in _coded_pages(pages, output, writer.order):
        page = pages[index]
        tags = kept_tags(page, layout, output, untouched=untouched) if output.native else page.tags
        room = None
        if blocks and written:
            room = writer.append(bytes(writer.table_size(micromanager.TAGS_IN_A_PAGE)))
        coding = _write_pixels(writer, coded, layout, _storage(page, layout, output), page)
        written[index] = _Written([*tags, *coding], room)
    offsets = _write_directories(writer, pages, written, output, as_ome)
    if blocks:
        micromanager.finish(writer, blocks, {pages[i].offset: at for i, at in offsets.items()})


def _is_plain_imagej(pages: Sequence[Page]) -> bool:
    alike = {(page.layout, page.role) for page in pages} == {(pages[0].layout, PageKind.PLANE)}
    return alike and imagej.describes(pages[0].tags) and pages[0].layout.nbytes < 2**32


def _write_long_imagej(stream: BinaryIO, native: TiffStructure, output: Output) -> None:
    """ImageJ cannot open BigTIFF. Past 4 GB it lists one page, and finds the rest behind that."""
    page, layout = native.pages[0], output.layouts[0]
    storage = replace(
        _storage(page, layout, output), compression=UNCOMPRESSED, tile=None, planar=False
    )
    tags = stamped(kept_tags(page, layout, output, untouched=False), output.stamp)

    def head(start: int) -> bytes:
        writer = DirectoryWriter(buffer := io.BytesIO(), native.order)
        coding = _coding(writer, layout, storage, page, [start], [layout.nbytes])
        writer.chain([writer.write([*tags, *coding])])
        return buffer.getvalue()

    stream.write(head(len(head(0))))
    for plane in range(len(output.layouts)):
        read = partial(output.region, plane)
        stream.writelines(map(call, samples.encoders(read, layout, storage, native.order)))


def _new_page(output: Output, plane: int) -> Page:
    layout, read = output.layouts[plane], partial(output.region, plane)
    storage = replace(_plain_storage(layout), tile=TILE if layout.box.area > TILED_PIXELS else None)
    return Page(layout, storage, new_tags(output, plane), read, plane=plane)


def _plain_storage(layout: Layout) -> Storage:
    bands = 0 if layout.colours in PHOTOMETRICS else layout.channels - 1
    extras = (UNSPECIFIED,) * bands + (STRAIGHT_ALPHA,) * layout.alphas
    return Storage(PHOTOMETRICS.get(layout.colours, Photometric.GREY), extras)


def _storage(page: Page, layout: Layout, output: Output) -> Storage:
    """The page's own, unless its way of showing values does not suit the new ones."""
    storage = page.storage
    by_convention = storage.photometric in (Photometric.PALETTE, Photometric.WHITE_IS_ZERO)
    if output.measures:
        plain = _plain_storage(layout)
        return replace(storage, photometric=plain.photometric, extras=plain.extras)
    if by_convention and (layout.dtype, layout.top) != (page.layout.dtype, page.layout.top):
        return storage if layout.inverted else replace(storage, photometric=Photometric.GREY)
    return storage


def _most_bytes(pages: Sequence[Page], output: Output) -> float:
    total = 0.0
    for page in pages:
        layout = page.layout if page.plane is None else output.layouts[page.plane]
        height, width = page.layout.shape if page.reduced else layout.shape
        growth = 1 if page.storage.compression == UNCOMPRESSED else LZW_GROWTH
        total += growth * height * width * (layout.channels + layout.alphas) * layout.dtype.itemsize
        total += sum(len(tag.value) for tag in page.tags)
    return total


def _rasters(
    pages: Sequence[Page], output: Output
) -> Iterator[tuple[int, Layout, Callable[[Box], Raster], bool]]:
    """Each page to write, with its layout, its regions, and whether these are as they were."""
    levels = defaultdict(list)
    for index, page in enumerate(pages):
        if page.role is PageKind.REDUCED and not output.crop and not output.measures:
            levels[page.plane].append(index)
    for index, page in enumerate(pages):
        if page.role is PageKind.PLANE and page.plane is not None:
            layout, read = output.layouts[page.plane], partial(output.region, page.plane)
            untouched = page.plane in output.untouched
            yield index, layout, read, untouched
            for level in levels[page.plane]:
                old = pages[level].layout
                new = replace(layout, height=old.height, width=old.width)
                if untouched and new == old and pages[level].has_regions:
                    yield level, new, pages[level].decode, True
                else:
                    edges = list(map(pyramids.even_edges, layout.shape, new.shape))
                    yield level, new, partial(pyramids.reduce, read, edges, new), False
        elif (
            page.role is PageKind.MASK
            and not output.measures
            and not (output.crop and page.reduced)
            and (part := (output.crop or page.layout.box).overlap(page.layout.box))
        ):
            layout = replace(page.layout, height=part.shape[0], width=part.shape[1])
            yield index, layout, partial(_part_of, page, part), True


def _part_of(page: Page, part: Box, box: Box) -> Raster:
    return page.decode(box.placed_in(part))


def _coded_pages(
    pages: Sequence[Page], output: Output, order: str
) -> Iterator[tuple[tuple[int, Layout, bool], Iterator[bytes]]]:
    """`_rasters` with their blocks. Small pages have few, so the pool works across pages."""
    encoders = (
        ((index, layout, untouched), encoder)
        for index, layout, read, untouched in _rasters(pages, output)
        for encoder in samples.encoders(read, layout, _storage(pages[index], layout, output), order)
    )
    blocks = ordered_map(lambda each: (each[0], each[1]()), encoders)
    return ((page, map(itemgetter(1), its)) for page, its in groupby(blocks, itemgetter(0)))


def _write_pixels(
    writer: DirectoryWriter,
    blocks: Iterable[bytes],
    layout: Layout,
    storage: Storage,
    page: Page,
) -> list[Tag]:
    """Append the samples, and return the tags that say how they are stored."""
    starts, lengths = [], []
    for block in blocks:
        starts.append(writer.append(block, aligned=False))
        lengths.append(len(block))
    return _coding(writer, layout, storage, page, starts, lengths)


def _coding(
    writer: DirectoryWriter,
    layout: Layout,
    storage: Storage,
    page: Page,
    starts: list[int],
    lengths: list[int],
) -> list[Tag]:
    count, rows = layout.channels + layout.alphas, samples.rows_per_strip(layout)
    if storage.compression == UNCOMPRESSED and not storage.tile:  # ImageJ wants a single strip.
        step, rows = len(starts) // (count if storage.planar else 1), layout.height
        starts, lengths = starts[::step], [sum(lengths[:step])] * (len(starts) // step)

    longs = {Code.WIDTH: layout.width, Code.HEIGHT: layout.height}
    if storage.tile:
        longs |= {Code.TILE_HEIGHT: storage.tile[0], Code.TILE_WIDTH: storage.tile[1]}
        extents = {Code.TILE_OFFSETS: starts, Code.TILE_BYTES: lengths}
    else:
        longs[Code.ROWS_PER_STRIP] = rows
        extents = {Code.STRIP_OFFSETS: starts, Code.STRIP_BYTES: lengths}
    shorts = {
        Code.BITS: [layout.bits] * count,
        Code.COMPRESSION: [storage.compression],
        Code.PHOTOMETRIC: [storage.photometric],
        Code.SAMPLES: [count],
        Code.EXTRA_SAMPLES: list(storage.extras),
    }
    one_by_default = {
        Code.PLANAR: [1 + storage.planar],
        Code.PREDICTOR: [samples.predictor(layout, storage)],
        Code.SAMPLE_FORMAT: [SAMPLE_FORMATS[layout.dtype.kind]] * count,
    }
    for code, values in one_by_default.items():
        if values[0] != 1 or find(page.tags, code):
            shorts[code] = values
    return [
        *(Tag.of(code, Kind.LONG, value) for code, value in longs.items()),
        *(Tag.of(code, Kind.SHORT, values) for code, values in shorts.items() if values),
        *(Tag.of(code, writer.offset_kind, values) for code, values in extents.items()),
    ]


def _write_directories(
    writer: DirectoryWriter,
    pages: Sequence[Page],
    written: dict[int, _Written],
    output: Output,
    as_ome: bool,
) -> dict[int, int]:
    """Write and link them, and return the offset of each page in the main chain."""
    children: dict[int | None, list[int]] = defaultdict(list)
    chain: list[int] = []
    for index in sorted(written):
        parent = pages[index].parent
        (children[parent] if parent in written else chain).append(index)
    offsets = {}
    for index in chain:
        tags, room = written[index].tags, written[index].room
        if nested := [writer.write(written[child].tags) for child in children[index]]:
            tags = [*tags, Tag.of(Code.SUB_DIRECTORIES, writer.offset_kind, nested)]
        if index == chain[0]:
            tags = stamped(tags, output.stamp)
            if as_ome and not ome.xml_in(tags):
                tags = _with_ome(tags, [pages[index] for index in chain], output)
            if output.metadata.axes and not find(tags, Code.DESCRIPTION):
                shape, inner = page_shape(output.layouts[0], pages[index].storage.planar)
                tags.append(axes_tag(output.metadata.axes, shape, inner))
        fits = len(tags) == micromanager.TAGS_IN_A_PAGE
        offsets[index] = writer.write(tags, room if fits else None)
    writer.chain(list(offsets.values()))
    return offsets


def _with_ome(tags: Sequence[Tag], chain: Sequence[Page], output: Output) -> list[Tag]:
    """With OME-XML as the description. A caption that stood there moves into the XML."""
    old = [tag for tag in tags if tag.code == Code.DESCRIPTION and not dialect_of(tag)]
    caption = b"\n".join(tag.text for tag in old).decode(errors="replace")
    numbers = {
        page.plane: number
        for number, page in enumerate(chain)
        if page.role is PageKind.PLANE and page.plane is not None
    }
    new = [Tag.ascii(Code.DESCRIPTION, new_xml(output, numbers, caption))]
    steps = dict(output.metadata.scenes[0].spacing) if output.metadata.scenes else {}
    if "X" in steps and "Y" in steps:  # For readers that know nothing of OME.
        new += resolution_tags(
            (MICROMETRES_PER_INCH / steps["X"], MICROMETRES_PER_INCH / steps["Y"])
        )
    return with_tags(tags, *new)
