"""Find a TIFF's pages, and which of them are pictures, levels of a pyramid, or masks."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle
from typing import Any, BinaryIO

import numpy as np
from tifffile import TiffFile, TiffFrame, TiffPage

from bksvd_cli.files import mosaics
from bksvd_cli.files.blocks import RecentBlocks
from bksvd_cli.files.formats.tiff import calibration, geo, imagej, micromanager, ome, samples
from bksvd_cli.files.formats.tiff.pages import (
    UNCOMPRESSED,
    Code,
    Page,
    PageKind,
    Photometric,
    Placement,
    TiffStructure,
)
from bksvd_cli.files.formats.tiff.segments import SegmentReader, is_sparse
from bksvd_cli.files.formats.tiff.sensors import directories
from bksvd_cli.files.formats.tiff.tags import describe, nodata_in
from bksvd_cli.files.limits import MAX_PLANES, PixelBudget
from bksvd_cli.files.metadata import FieldOfView, first_stamp
from bksvd_cli.files.metadata.directories import DirectoryReader, Tag, find
from bksvd_cli.files.planes import Contents, Layout, Plane, Raster, damaged
from bksvd_cli.frames import Box

BOUNDED_COMPRESSIONS = (5, 8, 32773, 32946)  # LZW, deflate and PackBits have a best ratio.
UNNAMED_AXES = "QI"
# Programs write these last, so a file that was cut short loses them first. Makers' own tags are
# often wrong in whole files.
NEEDED = {Code.DESCRIPTION, Code.ICC, Code.XMP, Code.GDAL_NODATA, imagej.RECORDS, *geo.CODES}


@dataclass
class _Axes:
    """What the file's own description says about its pages, by their offsets.

    Attributes:
        placements: by a page's offset, and how many planes behind it one lies.
        planes_behind: how many planes follow a page that is the only one listed of its stack.
    """

    placements: dict[tuple[int, int], Placement] = field(default_factory=dict)
    separate: set[int] = field(default_factory=set)
    levels: set[int] = field(default_factory=set)
    planes_behind: dict[int, int] = field(default_factory=dict)
    first: tuple[tuple[str, int], ...] = ()
    scenes: tuple[FieldOfView, ...] = ()


def read_stamp(stream: BinaryIO) -> str | None:
    reader = DirectoryReader(stream)
    history = find(reader.read(reader.first), Code.HISTORY)
    return first_stamp(history.text.splitlines()) if history else None


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    reader = DirectoryReader(stream)
    listed = list(directories(reader))
    if not listed:
        raise damaged("it has no pages")
    if reader.cut_off & NEEDED or ome.is_cut(listed[0][1]):
        raise EOFError
    stream.seek(0)
    # Other files of the same data set are inputs of their own, so tifffile must not follow them.
    file = TiffFile(stream, is_ome=False, is_mmstack=False, is_ndtiff=False)
    known = {page.offset: page for page in file.pages}
    coded = [known.get(offset) or _page_at(file, offset) for offset, _, _ in listed]
    first_tags = listed[0][1]
    axes = _axes(file, first_tags, [offset for offset, _, parent in listed if parent is None])
    intensities = file.is_imagej or file.is_lsm or file.is_stk or ome.xml_in(first_tags) is not None

    if all(_is_in_blocks(page) for page in coded):
        budget.admit_regions(reader.size)
    recent, pages = RecentBlocks(), list[Page]()
    positions: dict[int | None, int] = {}
    for (offset, tags, parent), source in zip(listed, coded, strict=True):
        positions[offset] = len(pages)
        page = _page(source, tags, axes, intensities, nodata_in(tags, first_tags), recent)
        page = replace(page, parent=positions.get(parent))
        count = 1 + axes.planes_behind.get(offset, 0)
        if page.role is PageKind.PLANE and not page.reduced:
            bounded = source.compression in BOUNDED_COMPRESSIONS and not _is_in_blocks(source)
            budget.spend(page.layout, count, stored_bytes=reader.size if bounded else None)
        else:
            budget.alone().spend(page.layout)
        _check_whole(source, count, reader.size)
        pages.append(page)
        bare = [tag for tag in tags if tag.code != Code.DESCRIPTION and len(tag.value) <= 8]
        for behind in range(1, count):
            pages.append(
                replace(page, tags=bare, behind=behind, decode=partial(page.decode, behind=behind))
            )

    assigned = _assign_roles(pages, budget)
    planes = [
        _plane(page, _mask_of(index, assigned), axes)
        for index, page in enumerate(assigned)
        if page.role is PageKind.PLANE
    ]
    if not planes:
        raise damaged("it holds only masks")
    metadata = describe(assigned, axes.first if _size(axes.first) == len(planes) else ())
    needs_ome = (file.is_lsm or file.is_stk) and any(scene.spacing for scene in axes.scenes)
    blocks = micromanager.read_blocks(reader)
    native = TiffStructure(assigned, reader.order, reader.big, blocks, needs_ome)
    return Contents(planes, replace(metadata, scenes=axes.scenes), native, close=recent.clear)


def _is_in_blocks(page: TiffPage | TiffFrame) -> bool:
    return page.keyframe is not None and (page.keyframe.is_tiled or is_sparse(page))


def _plane(page: Page, mask: Page | None, axes: _Axes) -> Plane:
    def decode(box: Box | None = None) -> Raster:
        raster = page.decode(box)
        return replace(raster, hidden=mask.decode(box).pixels[..., :1] == 0) if mask else raster

    mosaic = mosaics.pattern_in(page.tags)
    if page.storage.photometric == Photometric.MOSAIC and not find(page.tags, mosaics.CFA_PATTERN):
        mosaic = "1234"  # A filter whose colours are not named.
    placement = axes.placements.get((page.offset, page.behind), Placement())
    if len(placement.names) != page.layout.channels:
        placement = placement._replace(names=())
    return Plane(
        page.layout,
        decode,
        mosaic=mosaic if mosaics.can_be_mosaic(page.layout) else None,
        decode_region=decode if page.has_regions else None,
        **placement._asdict(),
    )


def _size(axes: Sequence[tuple[str, int]]) -> int:
    return math.prod(length for _, length in axes)


def _page_at(file: TiffFile, offset: int) -> TiffPage:
    file.filehandle.seek(offset)
    return TiffPage(file, index=0)


def _axes(file: TiffFile, first_tags: Sequence[Tag], chain: Sequence[int]) -> _Axes:
    """A description that cannot be understood leaves the pages as one plain series."""
    axes = _Axes()
    if (xml := ome.xml_in(first_tags)) is not None:
        placements, axes.scenes = ome.placements(xml, len(chain))
        for index, placement in placements.items():
            axes.placements[chain[index], 0] = placement
        axes.separate.update(() if file.pages.first.photometric == 2 else chain)
        return axes
    if file.is_imagej:
        _check_imagej(file, len(chain))
    axes.scenes, channels = calibration.scenes_in(file), calibration.channel_names(file)
    with suppress(Exception):
        for index, series in enumerate(file.series):
            if series.kind not in ("generic", "uniform"):
                _add_series(axes, index, series, channels)
    return axes


def _check_imagej(file: TiffFile, listed: int) -> None:
    """tifffile takes a stack that lists one page and was cut for a single picture."""
    page, images = file.pages.first, (file.imagej_metadata or {}).get("images")
    if listed == 1 and isinstance(images, int) and page.is_contiguous:
        start, size = page.dataoffsets[0], file.filehandle.size
        if start + 2 * page.nbytes <= size < start + images * page.nbytes and page.nbytes > start:
            raise EOFError


def _add_series(axes: _Axes, index: int, series: Any, channels: Sequence[str]) -> None:
    page = series.keyframe
    outer = tuple(zip(series.axes, series.shape, strict=True))
    while outer and _size(outer) * page.size > series.size:
        outer = outer[:-1]
    inner = series.axes[len(outer) :]
    axes.first = axes.first or outer
    names, lengths = [name for name, _ in outer], [length for _, length in outer]
    if series.is_truncated:
        axes.planes_behind[page.offset] = _size(outer) - 1
    if _size(outer) > MAX_PLANES:  # The budget refuses it.
        return
    for position, member in enumerate([page] * _size(outer) if series.is_truncated else series):
        if member is not None:
            behind = position if series.is_truncated else 0
            at = map(int, np.unravel_index(position % _size(outer), lengths))
            place = tuple(zip(names, at, strict=True))
            channel = dict(place).get("C", 0)
            named = channels if "C" in inner else channels[channel : channel + 1]
            axes.placements[member.offset, behind] = Placement(
                (index, channel),
                tuple(axis for axis in place if axis[0] != "C"),
                tuple(filter(None, named)),
            )
            if "S" not in inner and not set(inner) & set(UNNAMED_AXES):
                axes.separate.add(member.offset)
    if series.kind != "shaped":  # There, a smaller series may be another picture altogether.
        axes.levels.update(member.offset for level in series.levels[1:] for member in level)


def _page(
    source: TiffPage | TiffFrame,
    tags: list[Tag],
    axes: _Axes,
    tinted: bool,
    nodata: float | None,
    recent: RecentBlocks,
) -> Page:
    key: Any = source.keyframe
    is_mask = key.is_mask or key.photometric == 4
    if key.planarconfig == 2:  # Else tifffile tells the JPEG decoder that one band is RGB.
        key.is_jfif = True
    layout, storage, palette = samples.inspect(
        key,
        None if is_mask else nodata,
        intensities=tinted,
        separate=source.offset in axes.separate,
    )

    segments = SegmentReader(source, None if is_mask else nodata, recent)

    def decode(box: Box | None, behind: int = 0) -> Raster:
        shaped = segments.region(box, behind) if box else segments.whole(behind)
        return samples.to_raster(shaped, layout, storage, palette)

    role = PageKind.MASK if is_mask else PageKind.PLANE
    reduced = key.is_reduced or source.offset in axes.levels
    return Page(
        layout,
        storage,
        tags,
        decode,
        source.offset,
        role=role,
        reduced=reduced,
        has_regions=segments.has_regions,
        from_palette=palette is not None,
    )


def _check_whole(page: TiffPage | TiffFrame, planes: int, file_size: int) -> None:
    """tifffile fills with zeros what a page does not list."""
    key: Any = page.keyframe
    starts, lengths = page.dataoffsets, page.databytecounts
    sparse = is_sparse(page)
    if key.compression == UNCOMPRESSED and key.is_contiguous and key.is_final and not sparse:
        starts, lengths = starts[:1], (planes * key.nbytes,)
    elif min(len(starts), len(lengths)) < math.prod(key.chunked) and key.compression != 6:
        raise damaged("it lists too few strips or tiles for its size")
    elif not (key.is_tiled or sparse or any(lengths)):
        raise damaged("a page has no pixels")
    if any(start + length > file_size for start, length in zip(starts, lengths, strict=False)):
        raise EOFError


def _assign_roles(pages: Sequence[Page], budget: PixelBudget) -> list[Page]:
    """Number the planes and tie each reduced page to one. A thumbnail is left with none."""
    full = [i for i, page in enumerate(pages) if page.role is PageKind.PLANE and not page.reduced]
    if not full:  # A file of overviews alone.
        full = [index for index, page in enumerate(pages) if page.role is PageKind.PLANE]
        for index in full:
            budget.spend(pages[index].layout)
    numbers = {index: number for number, index in enumerate(full)}
    assigned, run = [], list[int]()
    bases: dict[Layout, Iterator[int]] = {}
    for index, page in enumerate(pages):
        if index in numbers:
            if bases:
                run, bases = [], {}
            run.append(index)
            page = replace(page, plane=numbers[index], reduced=False)
        elif page.role is PageKind.PLANE:
            # Pages of one reduced size follow the planes before them in the same order.
            if page.layout not in bases:
                nearby = (run or full[:1]) if page.parent is None else [page.parent]
                bases[page.layout] = cycle([i for i in nearby if _is_reduction(page, pages[i])])
            page = replace(
                page, role=PageKind.REDUCED, plane=numbers.get(next(bases[page.layout], -1))
            )
        assigned.append(page)
    return assigned


def _is_reduction(page: Page, base: Page) -> bool:
    """Whether it has the same samples and proportions, give or take rounding, and is smaller."""
    (height, width), (full_height, full_width) = page.layout.shape, base.layout.shape
    return (
        replace(page.layout, height=full_height, width=full_width) == base.layout
        and height <= full_height
        and width <= full_width
        and abs(height * full_width - width * full_height) <= full_height + full_width
    )


def _mask_of(index: int, pages: Sequence[Page]) -> Page | None:
    following = pages[index + 1] if index + 1 < len(pages) else None
    if following and following.role is PageKind.MASK:
        return following if following.layout.shape == pages[index].layout.shape else None
    return None
