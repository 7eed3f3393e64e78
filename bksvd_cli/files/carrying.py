"""Which metadata passes into another format, and how a crop or a turn changes it."""

from collections.abc import Sequence
from dataclasses import replace

from bksvd_cli.files import capabilities
from bksvd_cli.files.capabilities import EXIF, ICC, XMP, Format
from bksvd_cli.files.metadata import SRGB, Metadata, exif
from bksvd_cli.files.metadata.previews import without_xmp_property
from bksvd_cli.files.planes import Layout, Plane

_XMP_GEOMETRY = rb"(?:tiff:(?:Orientation|ImageWidth|ImageLength)|exif:Pixel[XY]Dimension)"


def with_geometry(
    metadata: Metadata, layout: Layout, orientation: int, *, swapped: bool
) -> Metadata:
    """For a picture of a new size or orientation; `swapped` if its rows became columns."""
    geometry = exif.new_geometry(*layout.shape, orientation)
    if metadata.resolution and swapped:
        metadata = replace(metadata, resolution=metadata.resolution[::-1])
    return replace(
        metadata,
        orientation=orientation,
        exif=metadata.exif and exif.with_values(metadata.exif, geometry),
        xmp=metadata.xmp and without_xmp_property(metadata.xmp, _XMP_GEOMETRY),
    )


def carried(
    metadata: Metadata, planes: Sequence[Plane], format: Format
) -> tuple[Metadata, list[str]]:
    """What another format takes over, and the names of the rest."""
    first, held = planes[0], set(format.metadata)
    if first.layout.channels == 1 and not format.holds_channels(1):
        held.discard(ICC)  # A grey profile does not describe RGB.
    for name, block in ((EXIF, metadata.exif), (XMP, metadata.xmp)):
        if len(block or b"") > format.longest_block:
            held.discard(name)
    present = {
        ICC: metadata.icc,
        EXIF: metadata.exif,
        XMP: metadata.xmp,
        capabilities.RESOLUTION: metadata.resolution,
        capabilities.TEXT: metadata.text,
        capabilities.TIMING: any(plane.duration for plane in planes),
        capabilities.NODATA: first.layout.nodata is not None,
        capabilities.MOSAIC: first.mosaic,
        capabilities.SPACING: any(scene.spacing for scene in metadata.scenes),
        capabilities.NAMES: any(plane.names for plane in planes),
        capabilities.COLOUR_CODE: metadata.colour_code not in (None, SRGB) and not metadata.icc,
        capabilities.ACQUISITION: metadata.acquisition,
    }
    lost = [name for name, value in present.items() if value and name not in held]
    kept = replace(
        metadata,
        icc=metadata.icc if ICC in held else None,
        exif=metadata.exif if EXIF in held else None,
        xmp=metadata.xmp if XMP in held else None,
    )
    # OME knows time and depth; any other axis has to become one of them.
    if not all(axis in "TZ" for plane in planes for axis, _ in plane.place):
        held.discard(capabilities.AXES)
    particular = [name for name in metadata.particular if name not in held]
    return kept, [*lost, *metadata.copies, *particular]
