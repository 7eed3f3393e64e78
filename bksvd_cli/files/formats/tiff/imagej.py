"""ImageJ's description, and the tags in which it keeps notes, labels, colours and regions."""

import re
import struct
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

from bksvd_cli.files.formats.tiff.pages import Code
from bksvd_cli.files.metadata.directories import Tag, find, with_tags

LENGTHS, RECORDS = 50838, 50839
ORDERS = {b"IJIJ": ">", b"JIJI": "<"}
PLACED = (b"roi ", b"over")  # A selection and an overlay, in the uncropped picture's pixels.
IN_SAMPLE_UNITS = (b"rang",)
_IN_SAMPLE_UNITS = re.compile(rb"(?m)^(min|max|c[f\d]|vunit)=.*\n?")


def is_description(tag: Tag | None) -> bool:
    return tag is not None and tag.code == Code.DESCRIPTION and tag.text.startswith(b"ImageJ=")


def describes(tags: Sequence[Tag]) -> bool:
    return is_description(find(tags, Code.DESCRIPTION))


def without_units(description: bytes) -> bytes:
    return _IN_SAMPLE_UNITS.sub(b"", description)


def _records(tags: Sequence[Tag]) -> list[tuple[bytes, bytes, list[bytes]]]:
    """Each kind's name, its entry in the header, and its records. Empty if they are damaged."""
    lengths, data = find(tags, LENGTHS), find(tags, RECORDS)
    if lengths is None or data is None:
        return []
    with suppress(KeyError, ValueError, TypeError, struct.error):
        ends = pairwise(accumulate(lengths.numbers, initial=0))
        header, *rest = (data.value[start:stop] for start, stop in ends)
        found = []
        for at in range(4, len(header), 8):
            kind, count = struct.unpack_from(ORDERS[header[:4]] + "II", header, at)
            found.append((kind.to_bytes(4), header[at : at + 8], rest[:count]))
            rest = rest[count:]
        return found
    return []


def dropped_by_crop(tags: Sequence[Tag]) -> tuple[str, ...]:
    return ("ImageJ's selection and overlay",) * any(k in PLACED for k, _, _ in _records(tags))


def dropped_by_depth(tags: Sequence[Tag]) -> tuple[str, ...]:
    text = find(tags, Code.DESCRIPTION) if describes(tags) else None
    stated = text and _IN_SAMPLE_UNITS.search(text.text)
    recorded = any(kind in IN_SAMPLE_UNITS for kind, _, _ in _records(tags))
    return ("ImageJ's display ranges and calibration",) * bool(stated or recorded)


def without_records(tags: Sequence[Tag], kinds: Collection[bytes]) -> list[Tag]:
    records = _records(tags)
    kept = [record for record in records if record[0] not in kinds]
    lengths, data = find(tags, LENGTHS), find(tags, RECORDS)
    if lengths is None or data is None or len(kept) == len(records):
        return list(tags)
    if not kept:
        return [tag for tag in tags if tag.code not in (LENGTHS, RECORDS)]
    header = data.value[:4] + b"".join(entry for _, entry, _ in kept)
    pieces = [header, *(piece for _, _, its in kept for piece in its)]
    return with_tags(
        tags,
        Tag.of(LENGTHS, lengths.kind, list(map(len, pieces))),
        Tag(RECORDS, data.kind, b"".join(pieces)),
    )
