"""AVIF stills. They are read upright, and written without a rotation of their own."""

import struct
from typing import BinaryIO

import imagecodecs
import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.files.formats.avif.items import Item, file_of, read_items
from bksvd_cli.files.formats.boxes import boxes_in, stamp_box
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import SRGB, trailing_stamp
from bksvd_cli.files.metadata.photographs import auxiliary_name, described
from bksvd_cli.files.planes import Contents, Layout, Output, Plane, Raster
from bksvd_cli.frames import Samples

QUALITY, LOSSLESS, SPEED = 97, 100, 8  # Its error stays below what denoising leaves.
AS_RGB, BT601 = 0, 6  # Matrices. Only the first can be undone exactly.
HIGH_DEPTH, TWELVE_BITS, MONOCHROME = 0x40, 0x20, 0x10
XMP_NAME = b"XMP\0application/rdf+xml\0"
STILL_TRUE = (b"clli", b"mdcv", b"cclv", b"amve", b"pasp")  # Of HDR displays, and a pixel's shape.

read_stamp = trailing_stamp


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    data = stream.read()
    if any(kind == b"moov" for kind, _ in boxes_in(data)):
        raise ImageError("an animated AVIF cannot be restored", "Convert it to APNG first")
    items, number = read_items(data)
    picture = items[number]
    tile = next((items[to] for kind, to in picture.references if kind == b"dimg"), picture)
    flags = (tile.property(b"av1C") or b"")[2]
    auxiliary = [item.property(b"auxC") or b"" for item in items.values()
                 if (b"auxl", number) in item.references]  # fmt: skip
    others = [auxiliary_name(kind.decode("latin-1")) for kind in auxiliary if not _is_alpha(kind)]
    others += ["HDR gain map" for item in items.values() if item.kind == b"tmap"]
    samples = (1 if flags & MONOCHROME else 3) + any(map(_is_alpha, auxiliary))
    bits = 12 if flags & TWELVE_BITS else 10 if flags & HIGH_DEPTH else 8
    width, height = struct.unpack(">4xII", picture.property(b"ispe") or b"")
    budget.spend(Layout.of_bits(height, width, samples, bits))
    rows, columns, _ = _shown(np.empty((height, width, 0)), picture).shape
    layout = Layout.of_bits(rows, columns, samples, bits)

    def decode() -> Raster:
        stored = imagecodecs.avif_decode(data).reshape(height, width, -1)
        if stored.shape[2] > samples:  # Grey, decoded as colour.
            stored = stored[..., [0, -1][:samples]]
        return Raster.split(_shown(stored, picture), layout)

    about = [item for item in items.values() if (b"cdsc", number) in item.references]
    exif = next((item.data for item in about if item.kind == b"Exif"), b"")
    *code, matrix = struct.unpack_from(">3H", picture.property(b"colr", b"nclx") or b"\0\2" * 3)
    metadata = described(
        picture.property(b"colr", b"prof") or picture.property(b"colr", b"rICC"),
        exif[4 + int.from_bytes(exif[:4]) :],
        next((item.data for item in about if b"rdf+xml" in item.name), None),
        code,
        others,
    )
    kept = [entry for entry in picture.properties if entry[0] in STILL_TRUE]
    # Nothing says whether grey is exact, and imagecodecs always writes it so.
    return Contents([Plane(layout, decode)], metadata, kept, matrix != AS_RGB and samples > 2)


def _is_alpha(kind: bytes) -> bool:
    return kind.rstrip(b"\0").endswith(b":alpha")


def _shown(samples: Samples, picture: Item) -> Samples:
    """Cropped, turned and mirrored as the file asks."""
    for kind, content, _ in picture.properties:
        if kind == b"clap":
            numbers = np.frombuffer(content, ">i4").reshape(4, 2)
            size, shift = (numbers[:, 0] / numbers[:, 1]).reshape(2, 2)[:, ::-1]
            top, left = np.maximum((samples.shape[:2] - size) / 2 + shift, 0).astype(int)
            samples = samples[top : top + int(size[0]), left : left + int(size[1])]
        elif kind == b"irot":
            samples = np.rot90(samples, content[0] & 3)
        elif kind == b"imir":
            samples = np.flip(samples, content[0] & 1)
    return samples


def write(stream: BinaryIO, output: Output) -> None:
    layout, metadata, lossy = output.layouts[0], output.metadata, output.source.lossy
    primaries, transfer = metadata.colour_code or ((2, 2) if metadata.icc else SRGB)
    colour = {"pixelformat": "yuv444", "matrix": BT601 if lossy else AS_RGB}
    coded = bytes(
        imagecodecs.avif_encode(
            output.read(0).joined(),
            QUALITY if lossy else LOSSLESS,
            speed=SPEED,
            bitspersample=layout.bits,
            primaries=primaries,
            transfer=transfer,
            numthreads=1,
            **colour if layout.channels > 1 else {},  # type: ignore[arg-type]
        )
    )
    items = list(read_items(coded)[0].values())
    items[0].properties += output.native or []
    if metadata.icc:
        items[0].properties.append((b"colr", b"prof" + metadata.icc, False))
    if metadata.exif:
        items.append(Item(b"Exif", bytes(4) + metadata.exif, references=[(b"cdsc", 1)]))
    if metadata.xmp:
        items.append(Item(b"mime", metadata.xmp, XMP_NAME, references=[(b"cdsc", 1)]))
    stream.writelines([file_of(next(boxes_in(coded))[1], items), stamp_box(output.stamp)])
