"""Keep a GeoTIFF's tags true of an output."""

import re
from collections.abc import Sequence

import numpy as np

from bksvd_cli.files.metadata.directories import Kind, Tag, find
from bksvd_cli.frames import Box

PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, KEYS, CAMERA_MODEL = 33550, 33922, 34264, 34735, 50844
CODES = (PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, KEYS, CAMERA_MODEL)
TIE_POINT_LENGTH = 6  # Column, row and level, then x, y and z.
CAMERA_ORIGIN = slice(2, 4)  # The row and column offsets of a rational polynomial model.


def cropped(tags: Sequence[Tag], crop: Box) -> list[Tag]:
    """The tags of a region, which lies where it lay on the ground."""
    scale = find(tags, PIXEL_SCALE)
    return [
        _moved(tag, crop, scale) if tag.code in CODES and tag.kind == Kind.DOUBLE else tag
        for tag in tags
    ]


def _moved(tag: Tag, crop: Box, scale: Tag | None) -> Tag:
    values = np.array(tag.numbers)
    if tag.code == TIE_POINTS and len(values) == TIE_POINT_LENGTH and scale and scale.numbers[1:]:
        values[3:5] += crop.left * scale.numbers[0], -crop.top * scale.numbers[1]
    elif tag.code == TIE_POINTS:
        values[0::TIE_POINT_LENGTH] -= crop.left
        values[1::TIE_POINT_LENGTH] -= crop.top
    elif tag.code == TRANSFORMATION and len(values) == 16:
        matrix = values.reshape(4, 4)
        matrix[:, 3] += crop.left * matrix[:, 0] + crop.top * matrix[:, 1]
    elif tag.code == CAMERA_MODEL and len(values) >= CAMERA_ORIGIN.stop:
        values[CAMERA_ORIGIN] -= crop.top, crop.left
    return Tag.of(tag.code, tag.kind, values)


def without_false_items(tag: Tag, new_values: bool, new_units: bool) -> Tag:
    """GDAL's metadata without the statistics of old values, and the scale of old units."""
    false = [rb'name="STATISTICS_'] * new_values + [rb'role="(?:scale|offset)"'] * new_units
    if not false:
        return tag
    item = rb"[ \t]*<Item [^<>]*(?:%b)[^<>]*>[^<]*</Item>\n?" % b"|".join(false)
    return Tag.ascii(tag.code, re.sub(item, b"", tag.text))
