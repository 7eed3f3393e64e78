"""Decide what an output will be, and refuse an impossible one, before any work is done."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bksvd_cli.errors import FileError, ImageError
from bksvd_cli.files import depths, formats, mosaics
from bksvd_cli.files.capabilities import MOSAIC, NODATA, Format
from bksvd_cli.files.carrying import carried, with_geometry
from bksvd_cli.files.conversion import Conversion
from bksvd_cli.files.metadata import Metadata
from bksvd_cli.files.orientation import Turn
from bksvd_cli.files.planes import BYTE, SINGLE, WORD, Colours, Layout
from bksvd_cli.files.reader import ImageFile, decoding
from bksvd_cli.files.refusals import check_holds
from bksvd_cli.frames import Box, Samples

# For a format that lacks the narrow type.
WIDER: dict[str, np.dtype[Any]] = {"float16": SINGLE, "uint8": WORD}


@dataclass(frozen=True)
class OutputSpec:
    """How a picture is to be written.

    Attributes:
        conversions: one a plane; their targets have the output's size and orientation.
        crop: in the stored planes.
        notes: what the user should be warned of, such as metadata that is left behind.
        changes: a few words for the result line on each way in which the kind of file changes.
        depth: as it was asked for.
        repaired: the pixels that change were removed from the picture.
        developed: for sensor data in another format, the plan for the developed picture. This
            plan is then that of the sensor's samples, which come first.
    """

    picture: ImageFile
    format: Format
    conversions: Sequence[Conversion]
    metadata: Metadata
    crop: Box | None
    notes: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    depth: str | None = None
    repaired: bool = False
    developed: "OutputSpec | None" = None

    @property
    def keeps_format(self) -> bool:
        return self.format.is_like(self.picture.format)

    def region(self, series: int) -> Box:
        """What is written of the frames of a series."""
        return self.crop or self.picture.series[series].box

    def turned(self, array: Samples) -> Samples:
        """From the input's stored orientation to the output's."""
        return Turn.of(self.metadata.orientation).to_stored(self.picture.to_upright(array))

    def output_box(self, plane: int, box: Box) -> Box:
        """Where a region of an input plane lies in the output."""
        conversion = self.conversions[plane]
        whole = self.crop or conversion.source.box
        upright = self.picture.turn.upright_box(box.within(whole), *whole.shape)
        return Turn.of(self.metadata.orientation).stored_box(upright, *conversion.target.shape)

    def input_box(self, plane: int, box: Box) -> Box:
        """The inverse of `output_box`."""
        conversion = self.conversions[plane]
        whole = self.crop or conversion.source.box
        upright = Turn.of(self.metadata.orientation).upright_box(box, *conversion.target.shape)
        stored = self.picture.turn.stored_box(upright, *whole.shape)
        return stored.placed_in(whole)


def output_spec(
    picture: ImageFile,
    format: Format | None = None,
    *,
    depth: str | None = None,
    crop: Box | None = None,
    inpainted: bool = False,
    denoised: bool = True,
) -> OutputSpec:
    """Plan the restored picture, by default in its own format and depth.

    Args:
        depth: "8", "16" or "float".
        crop: in the stored planes; see `ImageFile.stored_box`.
        inpainted, denoised: what is done to it, which decides what may stay of its other copies.
    """
    format = format or picture.format.written_as or picture.format
    if format is formats.TIFF and picture.format.written_as is formats.OME_TIFF:
        format = formats.OME_TIFF  # Any reader of TIFF opens it, and a plain one has no axes.
    if picture.contents.development and not format.sensor_data:
        return _developing(picture, format, depth, crop)
    own = format.is_like(picture.format)
    layouts = [plane.layout for plane in picture.planes]
    by_data = depth in ("8", "16") or (not own and any(layout.inverted for layout in layouts))
    wide = any(layout.limits and layout.dtype.itemsize > WORD.itemsize for layout in layouts)
    by_data = by_data or (wide and depth == "float")
    try:
        format.codec()  # Its library may be missing.
        if format.sensor_data and (depth or not own):
            what = "a new --depth" if own else "a picture that is no camera's raw file"
            raise ImageError(f"{format.name} cannot hold {what}", "Write a TIFF instead")
        values = depths.value_range(picture) if by_data else (0.0, 0.0)
        by_layout = {
            layout: _convert(layout, picture.format, format, depth, values)
            for layout in dict.fromkeys(layouts)
        }
        crop = crop and _fit_crop(picture, crop)
        # Viewers disagree about orientation tags in most formats, so another one gets it applied.
        orientation = picture.contents.metadata.orientation if own else format.orientation
        spec = _plan(picture, format, [by_layout[layout] for layout in layouts], crop, orientation)
        check_holds(format, picture, spec.conversions)
    except ImageError as error:
        raise FileError(picture.name, error.cause, error.remedy) from error
    notes = [note for conversion in by_layout.values() for note in _remarks(conversion, spec)]
    notes = [*picture.contents.notes, *spec.notes, *notes]
    if inpainted and denoised and own:  # Nothing shows which pixels were removed.
        notes += [
            f"Left out, as it would show what was removed: {name}." for name in spec.metadata.copies
        ]
        spec = replace(spec, metadata=replace(spec.metadata, copies=()))
    return replace(
        spec,
        notes=tuple(dict.fromkeys(notes)),
        changes=tuple(_changes(spec)),
        repaired=inpainted,
        depth=depth,
    )


def _developing(
    picture: ImageFile, format: Format, depth: str | None, crop: Box | None
) -> OutputSpec:
    if format.store:
        raise FileError(picture.name, f"{format.name} cannot hold a photograph", "Write a TIFF")
    sensor, first = output_spec(picture, crop=crop), picture.planes[0]
    unrestored = picture.developed(lambda: (first.layout.box, picture.read(0)))
    depth = depth or (None if format.holds("uint16") else "8")
    final = output_spec(unrestored, format, depth=depth, crop=sensor.crop)
    changes = ("developed by LibRaw",)
    return replace(sensor, format=format, notes=final.notes, changes=changes, developed=final)


def map_spec(spec: OutputSpec, format: Format) -> OutputSpec:
    """Plan a file of floats with one value for each sample of `spec`'s output."""
    picture = spec.picture
    described = spec.format is formats.OME_TIFF or spec.format.store
    if format is formats.TIFF and described and not format.is_like(picture.format):
        format = formats.OME_TIFF  # No tags of the input can give it the output's axes.
    with decoding(picture.name):
        format.codec()  # Its library may be missing.
    conversions = []
    for plane in picture.planes:
        source = plane.layout
        colours = Colours.BANDS if source.colours is Colours.OTHER else source.colours
        target = Layout(*source.shape, source.channels, SINGLE, colours)
        conversions.append(Conversion(source, target, measures=True))
    if format.is_like(picture.format):
        orientation = picture.contents.metadata.orientation
    else:  # A map is stored like the output, if it can say so.
        orientation = spec.metadata.orientation if format.any_orientation else format.orientation
    planned = _plan(picture, format, conversions, spec.crop, orientation)
    return replace(planned, metadata=replace(planned.metadata, icc=None), notes=())


def lossless_format(picture: ImageFile) -> Format:
    """The format that keeps untouched pixels as they are: the picture's own, if that does."""
    if not picture.lossy:
        return picture.format.written_as or picture.format
    layouts = {plane.layout for plane in picture.planes}
    cmyk = any(layout.colours is Colours.CMYK for layout in layouts)
    return formats.lossless_for(cmyk=cmyk, alike=len(layouts) == 1)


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
    source: Layout, own: Format, format: Format, depth: str | None, values: tuple[float, float]
) -> Conversion:
    conversion = depths.convert(source, depth, values) if depth else Conversion(source, source)
    if format is own or (format.is_like(own) and format.holds(conversion.target.dtype.name)):
        return conversion
    target, gain = conversion.target, conversion.gain
    if target.top is not None and not _holds_top(format, target):
        top, target = target.top, replace(target, top=None)
        # Deep data keep their counts, unless they are a photograph's.
        gain = target.white / top if target.dtype == BYTE or own.top_is_white else 1
    wider = WIDER.get(target.dtype.name)
    if wider is not None and not format.holds(target.dtype.name) and format.holds(wider.name):
        target = replace(target, dtype=wider)
    if format.is_like(own):
        return replace(conversion, target=target, gain=gain)
    if NODATA not in format.metadata or gain != conversion.gain or target.limits is None:
        target = replace(target, nodata=None)
    target = replace(target, key=None, premultiplied=False)
    conversion = replace(conversion, target=target, gain=gain)
    return depths.upright_tones(conversion, values) if source.inverted else conversion


def _holds_top(format: Format, layout: Layout) -> bool:
    bilevel = layout.top == 1 and layout.channels == 1 and not layout.alphas
    return layout.top in format.tops or (bilevel and format.bilevel)


def _plan(
    picture: ImageFile,
    format: Format,
    conversions: Sequence[Conversion],
    crop: Box | None,
    orientation: int,
) -> OutputSpec:
    metadata = picture.contents.metadata
    turn = Turn(swap=picture.turn.swap != Turn.of(orientation).swap)
    sized = []
    for conversion in conversions:
        height, width = turn.shape(*(crop or conversion.target).shape)
        target = replace(conversion.target, height=height, width=width)
        sized.append(replace(conversion, target=target))
    if crop or orientation != metadata.orientation:
        metadata = with_geometry(metadata, sized[0].target, orientation, swapped=turn.swap)
    spec = OutputSpec(picture, format, sized, metadata, crop)
    false = [*metadata.dropped]
    if spec.keeps_format:
        false += metadata.dropped_by_crop if crop else ()
        false += metadata.dropped_by_depth if any(each.new_units for each in sized) else ()
    notes = [f"Left out, as it would no longer be true: {name}." for name in false]
    if not spec.keeps_format:
        first = picture.planes[0]
        if first.mosaic and MOSAIC in format.metadata:
            pattern = mosaics.turned(first.mosaic, (crop or first.layout).shape, spec.turned)
            metadata = mosaics.stating(metadata, pattern)
        metadata, lost = carried(metadata, picture.planes, format)
        if lost:
            notes.append(f"Not carried into {format.name}: {', '.join(lost)}.")
    return replace(spec, metadata=metadata, notes=tuple(notes))


def _remarks(conversion: Conversion, spec: OutputSpec) -> Iterator[str]:
    source, target, format = conversion.source, conversion.target, spec.format
    if not depths.has_white(source) and target.limits and target.dtype != source.dtype:
        black = (0 - conversion.offset) / conversion.gain
        white = (target.white - conversion.offset) / conversion.gain
        note = f"Values from {black:.6g} to {white:.6g} are written as 0 to {target.white}"
        yield note + (", and NaN as 0." if source.limits is None else ".")
    elif source.inverted and not target.inverted:
        yield f"Its low values are white, so a value v is written as {conversion.offset:g} - v."
    if format.quantised and not spec.keeps_format and target.channels > 1:
        yield f"{format.name} holds 256 colours a frame, so the colours are quantised."
    if target.channels == 1 and not format.holds_channels(1):
        yield f"{format.name} has no grey type, so the picture is written as RGB."


def _changes(spec: OutputSpec) -> Iterator[str]:
    if spec.metadata.from_palette and not spec.format.quantised:
        yield "palette became RGB"
    if spec.format is spec.picture.format.written_as:
        yield f"written as {spec.format.name}"
