"""The chunks of a PNG that describe its picture."""

import struct
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from bksvd_cli.files.metadata import (
    METRES_PER_INCH,
    SRGB,
    Metadata,
    colour_code_from,
    exif,
    resolution_from,
)
from bksvd_cli.files.metadata.previews import clean_photoshop, clean_xmp
from bksvd_cli.files.planes import Output

STAMP_KEY = b"bksvd\0"
XMP_KEY = b"XML:com.adobe.xmp"
PROFILE_KEY = b"Raw profile type "  # ImageMagick and GIMP keep other metadata so, in hexadecimal.
TEXT_KINDS = (b"tEXt", b"zTXt", b"iTXt")
LARGEST_INFLATED = 2**26  # Far above any real profile or text.
LONGEST_KEY = 79
PER_METRE = 1
# A lower-case last letter marks a chunk that stays true when pixels change. These do as well.
STILL_TRUE = (
    *(b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI", b"sBIT"),
    *(b"bKGD", b"tIME", b"sPLT", b"sCAL", b"pCAL", b"sTER"),
)
IN_SAMPLE_UNITS = (b"bKGD", b"sBIT", b"pCAL")
OTHER_PICTURES = {
    b"caBX": "content credentials",
    b"prVW": "Fireworks layers",
    **dict.fromkeys((b"mkBF", b"mkBS", b"mkBT", b"mkTS"), "Fireworks layers"),
}
PARTICULAR = {
    b"gAMA": "gamma",
    b"cHRM": "chromaticities",
    b"bKGD": "background colour",
    b"tIME": "modification time",
    b"sCAL": "physical scale",
    b"pCAL": "calibration",
    b"oFFs": "offset",
}
_CLEANERS = {
    b"exif": lambda block: exif.PREFIX + exif.without_thumbnails(block),
    b"xmp": clean_xmp,
    b"8bim": clean_photoshop,
    b"iptc": lambda block: clean_photoshop(block) if block.startswith(b"8BIM") else block,
}
_CLEANERS[b"app1"] = _CLEANERS[b"exif"]


class Chunk(NamedTuple):
    kind: bytes
    data: bytes


def _inflate(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, LARGEST_INFLATED)


def _key_and_text(chunk: Chunk) -> tuple[bytes, bytes]:
    """A text chunk's key and its text in UTF-8; the key is empty for any other chunk."""
    key, _, rest = chunk.data.partition(b"\0")
    with suppress(zlib.error, IndexError):
        if chunk.kind == b"iTXt":
            text = rest[2:].split(b"\0", 2)[2]
            return key, _inflate(text) if rest[0] else text
        if chunk.kind in TEXT_KINDS:
            text = _inflate(rest[1:]) if chunk.kind == b"zTXt" else rest
            return key, text.decode("latin-1").encode()
    return b"", b""


def _text_chunk(key: bytes, text: bytes) -> Chunk:
    if text.isascii() and key != XMP_KEY:
        return Chunk(b"tEXt", key + b"\0" + text)
    return Chunk(b"iTXt", key + bytes(5) + text)


def _profile(key: bytes, text: bytes) -> tuple[bytes, bytes]:
    """The name and content of a hexadecimal profile; the name is empty for other text."""
    with suppress(ValueError, IndexError):
        if key.startswith(PROFILE_KEY):
            name = key.removeprefix(PROFILE_KEY).lower()
            return name, bytes.fromhex(text.split(b"\n", 3)[3].decode())
    return b"", b""


def _profile_chunk(key: bytes, block: bytes) -> Chunk:
    head = b"\n%b\n%8d\n" % (key.removeprefix(PROFILE_KEY), len(block))
    return _text_chunk(key, head + block.hex("\n", -36).encode() + b"\n")


def _without_previews(chunk: Chunk) -> Chunk:
    if chunk.kind == b"eXIf":
        return Chunk(chunk.kind, exif.without_thumbnails(chunk.data))
    key, text = _key_and_text(chunk)
    if key == XMP_KEY and (cleaned := clean_xmp(text)) != text:
        return _text_chunk(key, cleaned)
    name, block = _profile(key, text)
    if name in _CLEANERS and (cleaned := _CLEANERS[name](block)) != block:
        return _profile_chunk(key, cleaned)
    return chunk


def kept_chunks(chunks: Iterable[Chunk]) -> list[Chunk]:
    """Those that stay true of the restored picture."""
    return [
        _without_previews(chunk)
        for chunk in chunks
        if (chunk.kind in STILL_TRUE or (chunk.kind[:1] + chunk.kind[3:]).islower())
        and chunk.kind.isalpha()
        and chunk.kind not in OTHER_PICTURES
        and not (chunk.kind == b"tEXt" and chunk.data.startswith(STAMP_KEY))
    ]


def describe(chunks: Sequence[Chunk], all_kinds: Iterable[bytes]) -> Metadata:
    by_kind = dict(reversed(chunks))
    exif_block, xmp, icc, resolution, texts = by_kind.get(b"eXIf"), None, None, None, []
    particular = [name for kind, name in PARTICULAR.items() if kind in by_kind]
    for key, text in map(_key_and_text, chunks):
        name, block = _profile(key, text)
        if key == XMP_KEY or name == b"xmp":
            xmp = block or text
        elif name in (b"exif", b"app1"):
            exif_block = exif_block or block.removeprefix(exif.PREFIX)
        elif name in (b"iptc", b"8bim"):
            particular.append("IPTC and Photoshop settings")
        elif key:
            texts.append((key.decode("latin-1"), text.decode(errors="replace")))
    with suppress(KeyError, zlib.error):
        icc = _inflate(by_kind[b"iCCP"].partition(b"\0")[2][1:])
    with suppress(KeyError, struct.error):
        across, down, unit = struct.unpack(">IIB", by_kind[b"pHYs"])
        resolution = resolution_from(across, down, METRES_PER_INCH) if unit == PER_METRE else None
    code = by_kind.get(b"cICP", b"")[:2]
    return Metadata(
        icc,
        exif_block,
        xmp,
        resolution,
        tuple(texts),
        exif.orientation_in(exif.tags_of(exif_block)),
        colour_code=colour_code_from(*code) if len(code) == 2 else None,
        particular=tuple(dict.fromkeys(particular)),
        dropped=tuple({OTHER_PICTURES[kind]: 0 for kind in all_kinds if kind in OTHER_PICTURES}),
    )


def chunks_for(
    output: Output,
    before: Sequence[Chunk] | None = None,
    after: Sequence[Chunk] = (),
    palette: bytes | None = None,
) -> tuple[list[Chunk], list[Chunk]]:
    """What to write before and after the pixels: a PNG's own chunks, or new ones."""
    stamp = Chunk(b"tEXt", STAMP_KEY + output.stamp.encode())
    if before is None:
        return [stamp, *_new_chunks(output.metadata)], []
    first, last = (
        [new for chunk in chunks if (new := _updated(chunk, output, palette))]
        for chunks in (before, after)
    )
    return [stamp, *first], last


def _new_chunks(metadata: Metadata) -> Iterable[Chunk]:
    if metadata.icc:
        yield Chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc))
    if metadata.colour_code and metadata.colour_code != SRGB:
        yield Chunk(b"cICP", bytes([*metadata.colour_code, 0, 1]))  # As RGB, over the full range.
    if metadata.resolution:
        yield Chunk(b"pHYs", struct.pack(">IIB", *metadata.dots_per_metre(), PER_METRE))
    if metadata.exif:
        yield Chunk(b"eXIf", metadata.exif)
    if metadata.xmp:
        yield _text_chunk(XMP_KEY, metadata.xmp)
    for key, text in metadata.text:
        yield _text_chunk(key.encode("latin-1")[:LONGEST_KEY], text.replace("\0", " ").encode())


def _updated(chunk: Chunk, output: Output, palette: bytes | None) -> Chunk | None:
    """A chunk as it has to be for the output's size and samples; None if it cannot be."""
    source, target = output.source.planes[0].layout, output.layouts[0]
    if output.crop and chunk.kind == b"eXIf":
        return Chunk(chunk.kind, output.metadata.exif or chunk.data)
    if output.crop and chunk.data.startswith(XMP_KEY + b"\0") and output.metadata.xmp:
        return _text_chunk(XMP_KEY, output.metadata.xmp)
    if chunk.kind == b"bKGD":
        levels = (
            list(palette[3 * int.from_bytes(chunk.data) :][:3])
            if palette
            else [int.from_bytes(chunk.data[at : at + 2]) for at in range(0, len(chunk.data), 2)]
        )
        levels = [min(level, source.white) * target.white // source.white for level in levels]
        return Chunk(chunk.kind, struct.pack(f">{len(levels)}H", *levels))
    if chunk.kind == b"sBIT" and target.alphas and not target.key:
        # Transparency that was an entry of a palette, or a key, has become a channel.
        chunk = Chunk(chunk.kind, chunk.data.ljust(target.channels + 1, bytes([target.bits])))
    changed = (source.white, source.key) != (target.white, target.key)
    return None if changed and chunk.kind in IN_SAMPLE_UNITS else chunk
