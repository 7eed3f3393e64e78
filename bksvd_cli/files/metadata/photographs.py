"""The metadata of formats whose container says which way is up, and may hold further pictures."""

from collections.abc import Iterable, Sequence

from bksvd_cli.files.metadata import Metadata, colour_code_from, exif
from bksvd_cli.files.metadata.previews import clean_xmp, without_xmp_property

AUXILIARY = {
    "HDR gain map": ("gainmap", "hdr-gain-map", "iso:ts:21496"),
    "depth map": ("depth", "disparity", "auxid:2"),
    "portrait matte": ("matte",),
}


def auxiliary_name(description: str) -> str:
    """What a further picture is, by the words in its type or its XMP."""
    found = (
        name for name, words in AUXILIARY.items() if any(w in description.lower() for w in words)
    )
    return next(found, "auxiliary picture")


def described(
    icc: bytes | None,
    exif_block: bytes | None,
    xmp: bytes | None,
    colour_code: Sequence[int] | None = None,
    dropped: Iterable[str] = (),
    orientation: int = 1,
) -> Metadata:
    """The picture was decoded in this `orientation`, whatever its EXIF and XMP say."""
    block = exif.without_thumbnails(exif_block or b"")
    block = exif.with_values(block, {exif.ORIENTATION: orientation})
    return Metadata(
        icc or None,
        block or None,
        without_xmp_property(clean_xmp(xmp or b""), b"tiff:Orientation") or None,
        orientation=orientation,
        colour_code=colour_code_from(*colour_code) if colour_code else None,
        dropped=tuple(dict.fromkeys(dropped)),
    )
