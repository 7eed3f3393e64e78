"""Decide what an output will be, and refuse an impossible one, before any work is done."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bksvd_cli.errors import FileError, ImageError
from bksvd_cli.files import depths, formats
from bksvd_cli.files.conversion import Conversion
from bksvd_cli.files.formats import FITS, GIF, JPEG, PNG, PNM, TIFF, WEBP, Format
from bksvd_cli.files.metadata import Metadata, exif
from bksvd_cli.files.metadata.previews import without_xmp_property
from bksvd_cli.files.orientation import BOTTOM_UP, Turn
from bksvd_cli.files.planes import BYTE, SINGLE, Colours, Layout
from bksvd_cli.files.reader import ImageFile, decoding
from bksvd_cli.frames import Box

JPEG_SEGMENT_BYTES = 65500  # EXIF and XMP must each fit one segment, beside its name.
_XMP_GEOMETRY = rb"(?:tiff:(?:Orientation|ImageWidth|ImageLength)|exif:Pixel[XY]Dimension)"


@dataclass(frozen=True)
class OutputSpec:
    """How a picture is to be written.

    Attributes:
        conversions: one a plane; their targets have the output's size and orientation.
        crop: in the stored planes.
        notes: what the user should know, such as metadata that is left behind.
    """

    picture: ImageFile
    format: Format
    conversions: Sequence[Conversion]
    metadata: Metadata
    crop: Box | None
    notes: tuple[str, ...] = ()

    @property
    def keeps_format(self) -> bool:
        return self.format.module == self.picture.format.module

    def region(self, series: int) -> Box:
        """What is written of the frames of a series."""
        return self.crop or self.picture.series[series].box


def output_spec(
    picture: ImageFile,
    format: Format | None = None,
    *,
    depth: str | None = None,
    crop: Box | None = None,
) -> OutputSpec:
    """Plan the restored picture, by default in its own format and depth.

    Args:
        depth: "8", "16" or "float".
        crop: in the stored planes; see `Picture.stored_box`.
    """
    format = format or picture.format
    own = format.module == picture.format.module
    layouts = [plane.layout for plane in picture.planes]
    values = depths.value_range(picture) if depth in ("8", "16") else (0.0, 0.0)
    by_layout = {
        layout: _convert(layout, format, depth, values, own) for layout in dict.fromkeys(layouts)
    }
    try:
        format.codec()  # Its library may be missing.
        crop = crop and _fit_crop(picture, crop)
        # Viewers disagree about orientation tags in most formats, so another one gets it applied.
        orientation = picture.contents.metadata.orientation if own else _orientation_in(format)
        spec = _plan(picture, format, [by_layout[layout] for layout in layouts], crop, orientation)
        _check_holds(spec)
    except ImageError as error:
        raise FileError(picture.name, error.cause, error.remedy) from error
    notes = [note for conversion in by_layout.values() for note in _remarks(conversion, spec)]
    return replace(spec, notes=tuple(dict.fromkeys([*spec.notes, *notes])))


def map_spec(spec: OutputSpec, format: Format) -> OutputSpec:
    """Plan a float TIFF or FITS with one value for each sample of `spec`'s output."""
    picture = spec.picture
    with decoding(picture.name):
        format.codec()  # Its library may be missing.
    conversions = []
    for plane in picture.planes:
        source = plane.layout
        colours = Colours.BANDS if source.colours is Colours.OTHER else source.colours
        target = Layout(*source.shape, source.channels, SINGLE, colours)
        conversions.append(Conversion(source, target, measures=True))
    if format.module == picture.format.module:
        orientation = picture.contents.metadata.orientation
    else:
        orientation = spec.metadata.orientation if format is TIFF else _orientation_in(format)
    planned = _plan(picture, format, conversions, spec.crop, orientation)
    return replace(planned, metadata=replace(planned.metadata, icc=None), notes=())


def lossless_format(picture: ImageFile) -> Format:
    """The format that keeps untouched pixels as they are: the picture's own, if that does."""
    if not picture.lossy:
        return picture.format
    layouts = {plane.layout for plane in picture.planes}
    cmyk = any(layout.colours is Colours.CMYK for layout in layouts)
    return formats.lossless_for(cmyk=cmyk, alike=len(layouts) == 1)


def _orientation_in(format: Format) -> int:
    return BOTTOM_UP if format.module == FITS.module else 1


def _fit_crop(picture: ImageFile, crop: Box) -> Box:
    if any(plane.mosaic for plane in picture.planes):  # Whole cells keep the pattern true.
        height, width = (side - side % 2 for side in picture.shape)
        top, left = min(crop.top // 2 * 2, height - 2), min(crop.left // 2 * 2, width - 2)
        bottom, right = crop.bottom + crop.bottom % 2, crop.right + crop.right % 2
        crop = Box(top, left, min(bottom, height), min(right, width))
    for plane in picture.planes:
        height, width = plane.layout.shape
        if crop.bottom > height or crop.right > width:
            raise ImageError(
                f"the region does not lie inside its {width}x{height} page",
                "Choose a --crop that fits every page",
            )
    return crop


def _convert(
    source: Layout, format: Format, depth: str | None, values: tuple[float, float], own: bool
) -> Conversion:
    conversion = depths.convert(source, depth, values) if depth else Conversion(source, source)
    if own:
        return conversion
    target, gain = conversion.target, conversion.gain
    if target.top is not None and not _holds_top(format, target):
        gain = 255 / target.top if target.dtype == BYTE else 1  # Deep data keep their counts.
        target = replace(target, top=None)
    if target.dtype == np.float16 and format is not TIFF:
        target = replace(target, dtype=SINGLE)
    if formats.NODATA not in format.metadata or gain != conversion.gain or target.limits is None:
        target = replace(target, nodata=None)
    target = replace(target, key=None, premultiplied=False)
    return replace(conversion, target=target, gain=gain)


def _holds_top(format: Format, layout: Layout) -> bool:
    bilevel = layout.top == 1 and layout.channels == 1 and not layout.alphas
    return format is PNM or (bilevel and format in (PNG, TIFF))


def _plan(
    picture: ImageFile,
    format: Format,
    conversions: Sequence[Conversion],
    crop: Box | None,
    orientation: int,
) -> OutputSpec:
    metadata = picture.contents.metadata
    turn = Turn(swap=Turn.of(metadata.orientation).swap != Turn.of(orientation).swap)
    sized = []
    for conversion in conversions:
        shape = (
            (crop.bottom - crop.top, crop.right - crop.left) if crop else conversion.target.shape
        )
        height, width = turn.shape(*shape)
        target = replace(conversion.target, height=height, width=width)
        sized.append(replace(conversion, target=target))
    if crop or orientation != metadata.orientation:
        metadata = _with_geometry(metadata, sized[0].target, orientation, turn)
    notes = [f"Left out, as it would no longer be true: {name}." for name in metadata.dropped]
    if format.module != picture.format.module:
        metadata, lost = _carry(metadata, picture, format)
        if lost:
            notes.append(f"Not carried into {format.name}: {', '.join(lost)}.")
    return OutputSpec(picture, format, sized, metadata, crop, tuple(notes))


def _with_geometry(metadata: Metadata, layout: Layout, orientation: int, turn: Turn) -> Metadata:
    geometry = exif.new_geometry(*layout.shape, orientation)
    if metadata.resolution and turn.swap:
        metadata = replace(metadata, resolution=metadata.resolution[::-1])
    return replace(
        metadata,
        orientation=orientation,
        exif=metadata.exif and exif.with_values(metadata.exif, geometry),
        xmp=metadata.xmp and without_xmp_property(metadata.xmp, _XMP_GEOMETRY),
    )


def _carry(metadata: Metadata, picture: ImageFile, format: Format) -> tuple[Metadata, list[str]]:
    """What another format takes over, and the names of the rest."""
    first = picture.planes[0]
    held = set(format.metadata)
    if format is WEBP and first.layout.channels == 1:
        held.discard(formats.ICC)  # A grey profile does not describe RGB.
    for name, block in ((formats.EXIF, metadata.exif), (formats.XMP, metadata.xmp)):
        if format is JPEG and len(block or b"") > JPEG_SEGMENT_BYTES:
            held.discard(name)
    present = {
        formats.ICC: metadata.icc,
        formats.EXIF: metadata.exif,
        formats.XMP: metadata.xmp,
        formats.RESOLUTION: metadata.resolution,
        formats.TEXT: metadata.text,
        formats.TIMING: any(plane.duration for plane in picture.planes),
        formats.NODATA: first.layout.nodata is not None,
    }
    lost = [name for name, value in present.items() if value and name not in held]
    carried = replace(
        metadata,
        icc=metadata.icc if formats.ICC in held else None,
        exif=metadata.exif if formats.EXIF in held else None,
        xmp=metadata.xmp if formats.XMP in held else None,
    )
    return carried, [*lost, *metadata.particular]


def _check_holds(spec: OutputSpec) -> None:
    """Raise unless the format can hold the planned pixels."""
    format, picture = spec.format, spec.picture
    layouts = list(dict.fromkeys(conversion.target for conversion in spec.conversions))

    def refuse(what: str, remedy: str = "Write a TIFF instead") -> ImageError:
        return ImageError(f"{format.name} cannot hold {what}", remedy)

    for conversion in spec.conversions:
        layout = conversion.target
        source = conversion.source
        as_found = spec.keeps_format and (layout.dtype, layout.top) == (source.dtype, source.top)
        if format.types is not None and layout.dtype.name not in format.types and not as_found:
            choices = [name for name, dtype in depths.DEPTHS.items() if dtype.name in format.types]
            remedy = f"Write a TIFF instead, or convert with --depth {' or '.join(choices)}"
            raise refuse(f"samples of type {layout.dtype.name}", remedy)
        if layout.colours is Colours.OTHER and layout.dtype != source.dtype:
            raise ImageError(f"{layout.colours} cannot change its depth", "Leave out --depth")
    if spec.keeps_format:
        return
    if len(picture.planes) > 1 and not format.pages:
        raise refuse(f"{len(picture.planes)} pages")
    if len(layouts) > 1 and format is not TIFF and format.module != FITS.module:
        raise refuse("pages of different sizes or types")
    for layout in layouts:
        if layout.alphas > format.alpha and format is not TIFF:
            raise refuse("its transparency", "Write a PNG or a TIFF instead")
        if layout.colours is Colours.OTHER or (layout.colours is Colours.CMYK and not format.cmyk):
            raise refuse(layout.colours)
        if layout.colours is Colours.BANDS and format.channels is not None:
            raise refuse(f"{layout.channels} {layout.colours}")
        if max(layout.shape) > format.longest_side:
            raise refuse(f"more than {format.longest_side} pixels a side")
    if format is GIF and layouts[0].alphas:
        for index, plane in enumerate(picture.planes):
            alpha = picture.read(index).alpha
            if alpha is not None and ((alpha != 0) & (alpha != plane.layout.white)).any():
                raise refuse("partial transparency", "Write a PNG or a WebP instead")


def _remarks(conversion: Conversion, spec: OutputSpec) -> list[str]:
    source, target = conversion.source, conversion.target
    notes = []
    if not depths.has_white(source) and target.limits and target.dtype != source.dtype:
        black = (0 - conversion.offset) / conversion.gain
        white = (target.white - conversion.offset) / conversion.gain
        note = f"Values from {black:.6g} to {white:.6g} are written as 0 to {target.white}"
        notes.append(note + (", and NaN as 0." if source.limits is None else "."))
    if spec.format is GIF and not spec.keeps_format and target.channels > 1:
        notes.append("GIF holds 256 colours a frame, so the colours are quantised.")
    if spec.format is WEBP and target.channels == 1:
        notes.append("WebP has no grey type, so the picture is written as RGB.")
    return notes
