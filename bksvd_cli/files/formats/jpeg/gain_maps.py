"""An HDR gain map: a second, often smaller JPEG that says how much brighter to show each place."""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from bksvd_cli.files.formats.jpeg.segments import (
    APP1,
    APP2,
    GAIN_MAP_NAME,
    LARGEST_SEGMENT,
    XMP_NAME,
    Segment,
)
from bksvd_cli.files.metadata.exif import PREFIX
from bksvd_cli.files.planes import Output
from bksvd_cli.frames import Box, Flags, Samples

NAME = "HDR gain map"
RINGING = 8  # Pixels of the map: JPEG spreads what was removed over its blocks.
_ANNOUNCEMENT = (
    b'<rdf:Description rdf:about="" xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"'
    b' xmlns:Container="http://ns.google.com/photos/1.0/container/"'
    b' xmlns:Item="http://ns.google.com/photos/1.0/container/item/" hdrgm:Version="1.0">'
    b'<Container:Directory><rdf:Seq><rdf:li rdf:parseType="Resource">'
    b'<Container:Item Item:Semantic="Primary" Item:Mime="image/jpeg"/></rdf:li>'
    b'<rdf:li rdf:parseType="Resource">'
    b'<Container:Item Item:Semantic="GainMap" Item:Mime="image/jpeg" Item:Length="%d"/>'
    b"</rdf:li></rdf:Seq></Container:Directory></rdf:Description></rdf:RDF>"
)


class GainMap(NamedTuple):
    """Its JPEG and that JPEG's segments, and the segments of the picture that it belongs to."""

    coded: bytes
    segments: Sequence[Segment]
    of_picture: Sequence[Segment]

    def for_output(self, output: Output, quality: int) -> bytes:
        """Without what a crop or a repair has removed from the picture."""
        if not output.crop and not output.repaired:
            return self.coded
        with Image.open(io.BytesIO(self.coded), formats=["JPEG"]) as opened:
            gains = opened.copy()
        if output.crop:
            gains = _cropped(gains, output.crop, output.source.planes[0].layout.box)
        if output.repaired and (kept := output.read(0).kept) is not None:
            changed = Image.fromarray((~kept).astype(np.float32)).resize(
                gains.size, Image.Resampling.BOX
            )
            gains = Image.fromarray(_filled(np.asarray(gains), np.asarray(changed) > 0))
        own = [s for s in self.segments if s.marker in (APP1, APP2) and not s.named(APP1, PREFIX)]
        gains.info.clear()
        extra = b"".join(map(Segment.encoded, own))
        gains.save(stream := io.BytesIO(), "JPEG", quality=quality, subsampling=0, extra=extra)
        return stream.getvalue()

    def announced(self, segments: Sequence[Segment], length: int) -> list[Segment]:
        """The picture's new segments, with what tells a viewer that a map of `length` follows."""
        adobe = any(s.named(APP1, XMP_NAME) and b"hdrgm:Version" in s.data for s in self.of_picture)
        announced = []
        for segment in segments:
            if adobe and segment.named(APP1, XMP_NAME):
                # The blanks at the end of a packet are there to make room.
                head, _, tail = segment.data.rpartition(b"</rdf:RDF>")
                data = head + _ANNOUNCEMENT % length + b" ".join(tail.split())
                segment = Segment(APP1, data) if head and len(data) <= LARGEST_SEGMENT else segment
            announced.append(segment)
        return [*announced, *(s for s in self.of_picture if s.named(APP2, GAIN_MAP_NAME))]


def _cropped(gains: Image.Image, crop: Box, whole: Box) -> Image.Image:
    across, down = gains.width / whole.right, gains.height / whole.bottom
    left, top, right, bottom = (
        crop.left * across,
        crop.top * down,
        crop.right * across,
        crop.bottom * down,
    )
    x, y = math.floor(left), math.floor(top)
    inside = gains.crop((x, y, math.ceil(right), math.ceil(bottom)))  # Resampling reads beyond.
    size = max(round(right - left), 1), max(round(bottom - top), 1)
    return inside.resize(
        size, Image.Resampling.BILINEAR, (left - x, top - y, right - x, bottom - y)
    )


def _filled(gains: Samples, holes: Flags) -> Samples:
    """Each hole from the nearest gains around it, smoothed."""
    from scipy import ndimage

    wide = ndimage.maximum_filter(holes, 2 * RINGING + 1)
    holes = holes if wide.all() else wide  # Scattered loss leaves nothing far from a hole.
    if holes.all():
        return np.full_like(gains, np.median(gains, axis=(0, 1)))
    nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    filled = gains[tuple(nearest)]
    filled[holes] = ndimage.gaussian_filter(filled, RINGING / 2, axes=(0, 1))[holes]
    return filled
