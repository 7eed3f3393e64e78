"""A DNG of one directory, with its samples in tiles of lossless JPEG."""

from typing import BinaryIO

import imagecodecs
import numpy as np

from bksvd_cli.files.blocks import cells_of
from bksvd_cli.files.formats.raw.reading import RawStructure
from bksvd_cli.files.formats.raw.tags import FRAMING, SUBFILE
from bksvd_cli.files.formats.tiff.pages import Code, Photometric
from bksvd_cli.files.formats.tiff.tags import stamped
from bksvd_cli.files.metadata.directories import DirectoryWriter, Kind, Tag, with_tags
from bksvd_cli.files.metadata.exif import place_maker_note
from bksvd_cli.files.planes import Output
from bksvd_cli.frames import Box, Samples

TILE_SIDE = 256
LOSSLESS_JPEG = 7
NEARLY_WHITE = 0.9  # A clipped sample that ends lower was a hot pixel, or was filled.


def write(stream: BinaryIO, output: Output) -> None:
    native: RawStructure = output.native
    samples, tags = _still_clipped(output), native.tags
    if output.crop:
        tags = with_tags([tag for tag in tags if tag.code not in FRAMING], *native.levels)
    else:
        restored, samples = samples, native.samples.copy()
        samples[native.active.slices] = restored
    height, width, count = samples.shape
    writer = DirectoryWriter(stream, native.order)
    place_maker_note(writer, tags)
    # LibRaw misreads a tile that is wider than the picture. Sides must be multiples of 16.
    side = min(TILE_SIDE, max(width // 16, 1) * 16)
    boxes = cells_of(Box(0, 0, height, width), (side, side))
    tiles = [_encode(samples[box.slices], side) for box in boxes]
    mosaic = output.source.planes[0].mosaic
    longs = {
        SUBFILE: 0,
        Code.WIDTH: width,
        Code.HEIGHT: height,
        Code.TILE_WIDTH: side,
        Code.TILE_HEIGHT: side,
        Code.TILE_OFFSETS: list(map(writer.append, tiles)),
        Code.TILE_BYTES: list(map(len, tiles)),
    }
    shorts = {
        Code.BITS: [16] * count,
        Code.COMPRESSION: LOSSLESS_JPEG,
        Code.PHOTOMETRIC: Photometric.MOSAIC if mosaic else Photometric.LINEAR_RAW,
        Code.SAMPLES: count,
        Code.PLANAR: 1,
    }
    coding = [Tag.of(code, Kind.LONG, value) for code, value in longs.items()]
    coding += [Tag.of(code, Kind.SHORT, value) for code, value in shorts.items()]
    writer.chain([writer.write(with_tags(stamped(tags, output.stamp), *coding))])


def _still_clipped(output: Output) -> Samples:
    """Developers know a blown highlight by its reaching white, and would tint one just below."""
    restored, white = output.read(0).pixels, output.layouts[0].white
    before = output.source.planes[0].decode().crop(output.crop or output.layouts[0].box).pixels
    return np.where((before >= white) & (restored >= NEARLY_WHITE * white), before, restored)


def _encode(tile: Samples, side: int) -> bytes:
    missing = [(0, side - tile.shape[0]), (0, side - tile.shape[1]), (0, 0)]
    tile = np.pad(tile, missing)
    return bytes(imagecodecs.jpeg_encode(tile, lossless=True, predictor=1, bitspersample=16))
