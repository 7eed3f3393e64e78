"""Write pages one at a time. The directories come last, so ImageJ finds its pixels in one run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO

from bksvd_cli.files.formats.tiff import micromanager, pyramids, samples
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
    kept_tags,
    new_tags,
    page_shape,
    stamped,
    without_previews,
)
from bksvd_cli.files.metadata.directories import DirectoryWriter, Kind, Tag, find
from bksvd_cli.files.metadata.exif import place_maker_note
from bksvd_cli.files.planes import Colours, Layout, Output, Raster

CLASSIC_BYTES = 2**32 - 2**27  # Offsets have 32 bits; the rest is room for the directories.
LZW_GROWTH = 1.5  # The most by which compression enlarges noise.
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
    blocks = native.micromanager if same_samples and not output.measures and not big else None
    writer = DirectoryWriter(stream, native.order, big)
    if blocks:
        writer.append(blocks[0])
    place_maker_note(writer, without_previews(pages[0].tags))

    written: dict[int, _Written] = {}
    for index, layout, raster, untouched in _rasters(pages, output):
        page = pages[index]
        tags = kept_tags(page, layout, output, untouched=untouched) if output.native else page.tags
        room = None
        if blocks and written:
            room = writer.append(bytes(writer.table_size(micromanager.TAGS_IN_A_PAGE)))
        coding = _write_pixels(writer, raster, layout, _storage(page, layout, output), page)
        written[index] = _Written([*tags, *coding], room)
    offsets = _write_directories(writer, pages, written, output)
    if blocks:
        micromanager.finish(writer, blocks, {pages[i].offset: at for i, at in offsets.items()})


def _new_page(output: Output, plane: int) -> Page:
    layout = output.layouts[plane]
    read = partial(output.read, plane)
    return Page(layout, _plain_storage(layout), new_tags(output, plane), read, plane=plane)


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
        inverted = (
            storage.photometric == Photometric.WHITE_IS_ZERO and page.layout.dtype.kind != "u"
        )
        return storage if inverted else replace(storage, photometric=Photometric.GREY)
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


def _rasters(pages: Sequence[Page], output: Output) -> Iterator[tuple[int, Layout, Raster, bool]]:
    """Each page to write, with its layout, its samples, and whether these are as they were."""
    levels = defaultdict(list)
    for index, page in enumerate(pages):
        if page.role is PageKind.REDUCED and not output.crop and not output.measures:
            levels[page.plane].append(index)
    for index, page in enumerate(pages):
        if page.role is PageKind.PLANE and page.plane is not None:
            layout, raster = output.layouts[page.plane], output.read(page.plane)
            untouched = raster.untouched
            yield index, layout, raster, untouched
            for level in levels[page.plane]:
                old = pages[level].layout
                new = replace(layout, height=old.height, width=old.width)
                copy = untouched and new == old
                yield (
                    level,
                    new,
                    pages[level].decode() if copy else pyramids.reduce(raster, new),
                    copy,
                )
        elif (
            page.role is PageKind.MASK
            and not output.measures
            and not (output.crop and page.reduced)
        ):
            mask = page.decode().pixels
            mask = mask[output.crop.slices] if output.crop else mask
            if mask.size:
                layout = replace(page.layout, height=mask.shape[0], width=mask.shape[1])
                yield index, layout, Raster(mask), True


def _write_pixels(
    writer: DirectoryWriter, raster: Raster, layout: Layout, storage: Storage, page: Page
) -> list[Tag]:
    """Append the samples, and return the tags that say how they are stored."""
    starts, lengths = [], []
    for block in samples.encode(raster, layout, storage, writer.order):
        starts.append(writer.append(block, aligned=False))
        lengths.append(len(block))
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
    writer: DirectoryWriter, pages: Sequence[Page], written: dict[int, _Written], output: Output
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
            if output.metadata.axes and not find(tags, Code.DESCRIPTION):
                shape, inner = page_shape(output.layouts[0], pages[index].storage.planar)
                tags.append(axes_tag(output.metadata.axes, shape, inner))
        fits = len(tags) == micromanager.TAGS_IN_A_PAGE
        offsets[index] = writer.write(tags, room if fits else None)
    writer.chain(list(offsets.values()))
    return offsets
