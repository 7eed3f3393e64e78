"""Copies of the picture that hide in metadata. They would still show what was removed."""

import re
import struct

_JPEG_START = rb"\xff\xd8\xff[\xc0\xc4\xdb\xe0-\xef\xfe]"
_JPEG_END = b"\xff\xd9"
# Adobe's thumbnails, and the originals, depth maps and appended videos of phones.
_XMP_PICTURES = (
    *(rb"x[am]p:Thumbnails", rb"x[am]pGImg:image", rb"GImage:Data", rb"GDepth:Data"),
    *(rb"Container:Directory", rb"G?Camera:(?:MotionPhoto|MicroVideo)\w*", rb"hdrgm:Version"),
)
# Photoshop's two kinds of thumbnail, and its copies of EXIF and XMP, which hold their own.
_PHOTOSHOP_PREVIEWS = (1033, 1036, 1058, 1059, 1060)
_RESOURCE_HEAD = struct.Struct(">4sHB")


def blank_jpegs(data: bytes, *, unfinished: bool = False) -> bytes:
    """Overwrite each JPEG inside `data` with zeros; with `unfinished`, also one that is cut off."""
    edited, start_of = bytearray(data), re.compile(_JPEG_START)
    position = 0
    while start := start_of.search(data, position):
        end = data.find(_JPEG_END, start.end())
        if end < 0 and not unfinished:
            break
        position = len(data) if end < 0 else end + len(_JPEG_END)
        edited[start.start() : position] = bytes(position - start.start())
    return bytes(edited)


def clean_xmp(xmp: bytes) -> bytes:
    for name in _XMP_PICTURES:
        xmp = without_xmp_property(xmp, name)
    return xmp


def without_xmp_property(xmp: bytes, name: bytes) -> bytes:
    """Remove a property, whether it is written as an element or as an attribute."""
    element = rb"<(%b)(?:\s[^<>]*)?(?<!/)>.*?(?:</\1>|\Z)" % name
    attribute = rb"""\s%b\s*=\s*(?:"[^"]*"|'[^']*')""" % name
    return re.sub(element + b"|" + attribute, b"", xmp, flags=re.DOTALL)


def clean_photoshop(resources: bytes) -> bytes:
    """Photoshop's image resources (IPTC, paths, print settings) without the previews."""
    kept, start = [], 0
    while start + _RESOURCE_HEAD.size <= len(resources):
        _, code, name_length = _RESOURCE_HEAD.unpack_from(resources, start)
        length_at = start + _RESOURCE_HEAD.size + (name_length | 1)
        length = int.from_bytes(resources[length_at : length_at + 4])
        stop = length_at + 4 + length + length % 2
        if code not in _PHOTOSHOP_PREVIEWS:
            kept.append(resources[start:stop])
        start = stop
    return b"".join(kept)
