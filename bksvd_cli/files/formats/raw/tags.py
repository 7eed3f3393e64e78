"""The tags of a DNG: its own, or new ones from what LibRaw and EXIF say of a camera's file."""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import rawpy

from bksvd_cli.files.formats.tiff.pages import Code
from bksvd_cli.files.formats.tiff.sensors import DNG_VERSION, RAW_PHOTOMETRICS, directories
from bksvd_cli.files.formats.tiff.tags import CAMERA, descriptive
from bksvd_cli.files.metadata import exif
from bksvd_cli.files.metadata.directories import (
    EXIF_DIRECTORY,
    GPS_DIRECTORY,
    DirectoryReader,
    Kind,
    Tag,
    find,
    number,
    with_tags,
)
from bksvd_cli.files.metadata.previews import blank_jpegs
from bksvd_cli.files.mosaics import pattern_tags
from bksvd_cli.frames import Box, Doubles

SUBFILE, MAKE, MODEL, DATE = 254, 271, 272, 306
BACKWARD_VERSION, CAMERA_NAME, PRIVATE_DATA = 50707, 50708, 50740
BLACK_SIZE, BLACK, WHITE = 50713, 50714, 50717
CROP_ORIGIN, CROP_SIZE, ACTIVE_AREA = 50719, 50720, 50829
MATRIX, NEUTRAL, ILLUMINANT, D65 = 50721, 50728, 50778, 21
SIGNED_RATIONAL = 10
PLACED = (51008, 51009, 51022, 52525, 52544)  # Opcodes and gain tables: by the uncropped pixels.
# With the black of each row and column, the masked areas and the user's crop.
FRAMING = (*PLACED, CROP_ORIGIN, CROP_SIZE, ACTIVE_AREA, 50715, 50716, 50830, 51125)
# The table that LibRaw has applied, the noise, digests, previews, interleaving, and offsets.
FALSE = (
    *(SUBFILE, Code.FILL_ORDER, 50712, 51041, 50781, 50972, 50973, 51111, 50828, 50933),
    *(*range(50966, 50972), *range(529, 533), 50974, 50975, 52547),
)
ORIGINAL_FILE, OTHER_PICTURES = (
    50828,
    {4: "transparency mask", 8: "depth map", 65540: "portrait matte"},
)
HEADER_BYTES = 2**21  # Canon's CR3 and Fujifilm's RAF keep their EXIF this near the start.
SRGB_FROM_XYZ = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)


class Found(NamedTuple):
    """A raw file's main directory, and that of its sensor if it has one."""

    main: list[Tag]
    sensor: list[Tag]
    order: str = "<"
    dropped: tuple[str, ...] = ()

    @property
    def is_dng(self) -> bool:
        return find(self.main, DNG_VERSION) is not None


def found_in(data: bytes) -> Found:
    if not data.startswith((b"II", b"MM")) or data[6:14] == b"HEAPCCDR":
        return _embedded(data[:HEADER_BYTES])
    reader = DirectoryReader(io.BytesIO(data))
    pages = [reader.read(reader.first)]
    with suppress(EOFError):  # Makers end the chain in their own ways.
        pages += (tags for _, tags, _ in directories(reader))
    raw = (tags for tags in pages if number(tags, Code.PHOTOMETRIC, 0) in RAW_PHOTOMETRICS)
    sensor = next((tags for tags in raw if number(tags, SUBFILE, 0) == 0), [])
    dropped = [OTHER_PICTURES.get(number(tags, SUBFILE, 0)) for tags in pages]
    dropped += ["the embedded original"] if find(pages[0], ORIGINAL_FILE) else []
    return Found(pages[0], sensor, reader.order, tuple(dict.fromkeys(filter(None, dropped))))


def _embedded(head: bytes) -> Found:
    """CR3 has a TIFF structure for each directory. Others have EXIF in a preview."""
    blocks = {
        found[1]: head[found.end() :] for found in re.finditer(rb"(CMT[1-4])(?=II\*\0)", head)
    }
    if not blocks:
        block = head.partition(exif.PREFIX)[2]
        return Found(exif.tags_of(block), [], ">" if block.startswith(b"MM") else "<")
    nested = (
        Tag(code, Kind.LONG, b"", directory=tuple(exif.tags_of(blocks[name])))
        for code, name in ((EXIF_DIRECTORY, b"CMT2"), (GPS_DIRECTORY, b"CMT4"))
        if name in blocks
    )
    return Found(with_tags(exif.tags_of(blocks.get(b"CMT1")), *nested), [])


def _fractions(code: int, values: Any, kind: int = Kind.RATIONAL) -> Tag:
    ratios = [
        Fraction(float(v)).limit_denominator(10**6).as_integer_ratio() for v in np.ravel(values)
    ]
    return Tag.of(code, kind, ratios)


def oriented(tags: Sequence[Tag], orientation: int) -> list[Tag]:
    return with_tags(tags, Tag.of(exif.ORIENTATION, Kind.SHORT, orientation))


def levels(raw: Any, pattern: str | None, white: int) -> list[Tag]:
    """The pattern, black and white, counted from the corner of what LibRaw shows."""
    count = 1 if pattern else raw.num_colors
    colours = raw.raw_colors_visible[:2, :2].ravel() if pattern else range(count)
    return [
        *pattern_tags(pattern),
        Tag.of(BLACK_SIZE, Kind.SHORT, [2, 2] if pattern else [1, 1]),
        Tag.of(BLACK, Kind.LONG, [raw.black_level_per_channel[index] for index in colours]),
        Tag.of(WHITE, Kind.LONG, [white] * count),
    ]


def of_dng(found: Found) -> list[Tag]:
    tags = (
        tag for tag in descriptive(with_tags(found.main, *found.sensor)) if tag.code not in FALSE
    )
    return [replace(t, value=blank_jpegs(t.value)) if t.code == PRIVATE_DATA else t for t in tags]


def of_camera(raw: Any, found: Found, its_levels: list[Tag], active: Box) -> list[Tag]:
    codes = (*CAMERA, DATE, Code.DESCRIPTION, Code.XMP)
    tags = [tag for tag in descriptive(found.main) if tag.code in codes]
    make, model = (
        tag.text.strip() if (tag := find(tags, c)) else b"Unknown" for c in (MAKE, MODEL)
    )
    name = model if make.split()[:1] == model.split()[:1] else make + b" " + model
    return with_tags(
        tags,
        Tag(DNG_VERSION, Kind.BYTE, bytes([1, 4, 0, 0])),
        Tag(BACKWARD_VERSION, Kind.BYTE, bytes([1, 1, 0, 0])),
        Tag.ascii(CAMERA_NAME, name),
        Tag.of(ACTIVE_AREA, Kind.LONG, active),
        *its_levels,
        *_default_crop(raw.sizes, active),
        *(_colour(raw) if raw.num_colors > 1 else ()),
        *_camera_record(found, exif.camera_tags(tags)),
    )


def _default_crop(sizes: Any, active: Box) -> Iterator[Tag]:
    top, left = sizes.crop_top_margin, sizes.crop_left_margin
    crop = Box(top, left, top + sizes.crop_height, left + sizes.crop_width)
    crop = (crop if crop.overlap(active) == crop else active).within(active)
    yield Tag.of(CROP_ORIGIN, Kind.LONG, [crop.left, crop.top])
    yield Tag.of(CROP_SIZE, Kind.LONG, crop.shape[::-1])


def _colour(raw: Any) -> Iterator[Tag]:
    daylight, as_shot = (
        np.array(raw.daylight_whitebalance[:3]),
        np.array(raw.camera_whitebalance[:3]),
    )
    balance, matrix = as_shot if (as_shot > 0).all() else daylight, raw.rgb_xyz_matrix[:3]
    if not matrix.any():
        matrix = np.linalg.solve(_srgb_from_camera(raw) * daylight, SRGB_FROM_XYZ)
    yield _fractions(MATRIX, matrix, SIGNED_RATIONAL)
    yield Tag.of(ILLUMINANT, Kind.SHORT, D65)
    yield _fractions(NEUTRAL, balance[1] / balance)


def _srgb_from_camera(raw: Any) -> Doubles:
    """For some old cameras LibRaw applies a matrix that it does not tell, so it is measured."""
    linear = {"half_size": True, "gamma": (1, 1), "no_auto_bright": True, "output_bps": 16}
    before, after = (
        raw.postprocess(output_color=space, **linear).reshape(-1, 3)[::7].astype(np.float64)
        for space in (rawpy.ColorSpace.raw, rawpy.ColorSpace.sRGB)
    )
    whole = ((after > 0) & (after < 2**16 - 1)).all(axis=1)
    matrix, _, rank, _ = np.linalg.lstsq(before[whole], after[whole])
    return matrix.T if rank == 3 else np.eye(3)


def _camera_record(found: Found, camera: Sequence[Tag]) -> Iterator[Tag]:
    """EXIF, with the maker's note set apart as Adobe does: with the offset that it counts from."""
    camera = camera or [tag for tag in found.main if tag.code in exif.EXPOSURE]  # As in TIFF/EP.
    if rest := tuple(tag for tag in camera if tag.code != exif.MAKER_NOTE):
        yield Tag(EXIF_DIRECTORY, Kind.LONG, b"", directory=rest)
    if note := find(camera, exif.MAKER_NOTE):
        body = (b"II" if found.order == "<" else b"MM") + note.at.to_bytes(4) + note.value
        yield Tag(PRIVATE_DATA, Kind.BYTE, b"Adobe\0MakN" + struct.pack(">I", len(body)) + body)
