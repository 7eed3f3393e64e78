"""BMP. It has no place for text, so the stamp is a line after the pixels."""

import io
import struct
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile

from bksvd_cli.errors import ImageError
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import (
    METRES_PER_INCH,
    Metadata,
    resolution_from,
    stamp_line,
    trailing_stamp,
)
from bksvd_cli.files.planes import BYTE, Contents, Layout, Output, Plane, Raster

FILE_HEADER = struct.Struct("<2sI4xI")
INFO = struct.Struct("<IiiHHIIiiII")
MASKS = struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
ALPHA_MASK = slice(INFO.size + 12, INFO.size + len(MASKS))
COLOUR_SPACE = slice(ALPHA_MASK.stop, 112)  # Its kind, primaries, gammas and intent.
PROFILE = struct.Struct("<II4x")
V5_BYTES = COLOUR_SPACE.stop + PROFILE.size
EMBEDDED, SRGB = b"DEBM", b"BGRs"
PLAIN, BIT_FIELDS = 0, 3
SAMPLES = {"1": 1, "L": 1, "P": 3, "RGB": 3, "RGBA": 4}
PACKINGS = {1: ("1", "1"), 8: ("L", "L"), 24: ("RGB", "BGR"), 32: ("RGBA", "BGRA")}

read_stamp = trailing_stamp


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    data = stream.read()
    info = data[FILE_HEADER.size :][: int.from_bytes(data[FILE_HEADER.size :][:4], "little")]
    plane = _words_with_alpha(data, info)
    indexed = plane is None and BmpImageFile(io.BytesIO(data)).mode == "P"
    plane = plane or _plane(data)
    budget.spend(plane.layout, stored_bytes=len(data))
    resolution, icc, space = None, None, info[COLOUR_SPACE]
    if len(info) >= INFO.size:
        *_, across, down, _, _ = INFO.unpack_from(info)
        resolution = resolution_from(across, down, METRES_PER_INCH)
    if len(info) == V5_BYTES and space.startswith(EMBEDDED):
        start, length = PROFILE.unpack_from(info, COLOUR_SPACE.stop)
        icc = data[FILE_HEADER.size + start :][:length]
    calibrated = space.startswith(bytes(4)) and any(space[:-4])
    metadata = Metadata(
        icc, resolution=resolution, from_palette=indexed, particular=("gamma",) * calibrated
    )
    return Contents([plane], metadata, space if calibrated or icc else b"")


def _plane(data: bytes) -> Plane:
    image = BmpImageFile(io.BytesIO(data))
    samples = SAMPLES[image.mode]
    layout = Layout.plain(image.height, image.width, samples, top=1 if image.mode == "1" else None)

    def decode() -> Raster:
        shown = BmpImageFile(io.BytesIO(data)).convert(PACKINGS[8 * samples][0])
        return Raster.split(np.asarray(shown) // np.uint8(255 // layout.white), layout)

    return Plane(layout, decode)


def _words_with_alpha(data: bytes, info: bytes) -> Plane | None:
    """Pillow drops the alpha of 16-bit pixels, and imagecodecs crashes on a damaged header."""
    if not any(info[ALPHA_MASK]):
        return None
    _, width, height, _, bits, coding, *_ = INFO.unpack_from(info)
    if (bits, coding) != (16, BIT_FIELDS):
        return None
    layout, masks = Layout.plain(abs(height), width, 4), np.frombuffer(info, "<u4", 4, INFO.size)

    def decode() -> Raster:
        row, start = width + width % 2, FILE_HEADER.unpack_from(data)[2]
        if start + 2 * row * layout.height > len(data):
            raise EOFError
        words = np.frombuffer(data, "<u2", row * layout.height, start).reshape(-1, row)
        every_word = np.arange(2**16)[:, None]
        colours = np.rint((every_word & masks) * 255 / np.maximum(masks, 1)).astype(BYTE)
        return Raster.split(colours[words[:: -1 if height > 0 else 1, :width]], layout)

    return Plane(layout, decode)


def write(stream: BinaryIO, output: Output) -> None:
    layout, icc = output.layouts[0], output.metadata.icc or b""
    bits = 32 if layout.alphas else layout.channels * layout.bits
    row_bytes = (layout.width * bits + 31) // 32 * 4
    length = row_bytes * layout.height
    if length + len(icc) >= 2**32 - 2**16:
        raise ImageError("BMP cannot hold more than 4 GB", "Write a TIFF instead")
    greys = np.linspace(0, 255, 2**bits).astype(BYTE) if bits <= 8 else np.zeros(0, BYTE)
    palette = (greys[:, None] * np.array([1, 1, 1, 0], BYTE)).tobytes()
    extended = bool(icc or layout.alphas or output.native)
    info_bytes = V5_BYTES if extended else INFO.size
    start = FILE_HEADER.size + info_bytes + len(palette)
    stamp = stamp_line(output.stamp)
    stream.write(FILE_HEADER.pack(b"BM", start + length + len(icc) + len(stamp), start))
    coding = BIT_FIELDS if layout.alphas else PLAIN
    shape, density = (layout.width, layout.height, 1, bits), output.metadata.dots_per_metre()
    stream.write(INFO.pack(info_bytes, *shape, coding, length, *density, len(greys), 0))
    if extended:
        space = output.native or (EMBEDDED if icc else SRGB)
        stream.write(MASKS + space.ljust(COLOUR_SPACE.stop - COLOUR_SPACE.start, b"\0"))
        stream.write(PROFILE.pack(start + length - FILE_HEADER.size if icc else 0, len(icc)))

    samples = output.read(0).joined()
    samples = samples.view(np.bool_) if bits == 1 else samples
    image = Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    mode, order = PACKINGS[bits]
    stream.writelines(
        [palette, image.convert(mode).tobytes("raw", order, row_bytes, -1), icc, stamp]
    )
