"""An AVIF's items and their properties.

imagecodecs codes every depth but passes no metadata, and Pillow passes metadata but codes 8 bits.
"""

import io
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from bksvd_cli.files.formats.boxes import HEAD, box, boxes_in

VERSION_0, VERSION_2 = bytes(4), b"\2\0\0\0"  # With the flags that follow it.
ESSENTIAL = 0x80
IN_META = 1  # An item whose data lie in the `idat` box.


@dataclass
class Item:
    """A coded picture, or a block of metadata.

    Attributes:
        name: with the content type that follows it.
        properties: the kind and content of each, and whether a reader must understand it.
        references: the kind of each, and the item that it points to.
    """

    kind: bytes
    data: bytes = b""
    name: bytes = b"\0"
    properties: list[tuple[bytes, bytes, bool]] = field(default_factory=list)
    references: list[tuple[bytes, int]] = field(default_factory=list)

    def property(self, kind: bytes, start: bytes = b"") -> bytes | None:
        """The content of the first of this kind that starts so, less that start."""
        found = (data for its, data, _ in self.properties if its == kind and data.startswith(start))
        return next((data[len(start) :] for data in found), None)


class _Fields(io.BytesIO):
    def number(self, size: int) -> int:
        if len(data := self.read(size)) < size:
            raise EOFError
        return int.from_bytes(data)


def read_items(data: bytes) -> tuple[dict[int, Item], int]:
    """The items by their numbers, and that of the picture."""
    meta = dict(boxes_in(dict(boxes_in(data))[b"meta"], 4))
    items = {}
    for _, entry in boxes_in(meta[b"iinf"], 8 if meta[b"iinf"][0] else 6):
        at = 8 if entry[0] > 2 else 6
        items[int.from_bytes(entry[4:at])] = Item(entry[at + 2 : at + 6], name=entry[at + 6 :])
    _add_data(items, meta[b"iloc"], data, meta.get(b"idat", b""))
    _add_properties(items, dict(boxes_in(meta[b"iprp"])))
    references = meta.get(b"iref", VERSION_0)
    for kind, content in boxes_in(references, 4):
        fields, size = _Fields(content), 4 if references[0] else 2
        item = items[fields.number(size)]
        item.references += [(kind, fields.number(size)) for _ in range(fields.number(2))]
    return items, int.from_bytes(meta[b"pitm"][4:])


def _add_data(items: dict[int, Item], locations: bytes, file: bytes, in_meta: bytes) -> None:
    version, fields = locations[0], _Fields(locations[6:])
    offset_size, length_size, base_size, index_size = (int(n, 16) for n in locations[4:6].hex())
    number_size = 4 if version > 1 else 2
    for _ in range(fields.number(number_size)):
        item = items[fields.number(number_size)]
        source = in_meta if version and fields.number(2) == IN_META else file
        _, base = fields.number(2), fields.number(base_size)
        for _ in range(fields.number(2)):
            fields.number(index_size if version else 0)
            start, length = base + fields.number(offset_size), fields.number(length_size)
            if start + length > len(source) or len(item.data) > len(source):
                raise EOFError
            item.data += source[start : start + length]


def _add_properties(items: dict[int, Item], boxes: dict[bytes, bytes]) -> None:
    properties, links = list(boxes_in(boxes[b"ipco"])), boxes[b"ipma"]
    fields, size = _Fields(links[4:]), 2 if links[3] & 1 else 1
    for _ in range(fields.number(4)):
        item = items[fields.number(4 if links[0] else 2)]
        for _ in range(fields.number(1)):
            essential, index = divmod(fields.number(size), 2 ** (8 * size - 1))
            if index:
                kind, content = properties[index - 1]
                item.properties.append((kind, content, bool(essential)))


def file_of(brands: bytes, items: Sequence[Item]) -> bytes:
    """The first item is the picture. They are numbered from 1."""
    numbered = list(enumerate(items, 1))
    entries, references, links, properties = [], [], [], list[bytes]()
    for n, item in numbered:
        entries.append(box(b"infe", VERSION_2, struct.pack(">HH4s", n, 0, item.kind), item.name))
        references += [box(kind, struct.pack(">3H", n, 1, to)) for kind, to in item.references]
        places = []
        for kind, content, essential in item.properties:
            properties.append(box(kind, content))
            places.append(len(properties) | ESSENTIAL * essential)
        links += [struct.pack(">HB", n, len(places)) + bytes(places)] if places else []

    def head(start: int) -> bytes:
        locations = []
        for n, item in numbered:
            locations.append(struct.pack(">3H2I", n, 0, 1, start, len(item.data)))
            start += len(item.data)
        return box(b"ftyp", brands) + box(
            b"meta",
            VERSION_0,
            box(b"hdlr", bytes(8), b"pict", bytes(13)),
            box(b"pitm", VERSION_0, (1).to_bytes(2)),
            box(b"iloc", VERSION_0, b"\x44\0", len(items).to_bytes(2), *locations),
            box(b"iinf", VERSION_0, len(items).to_bytes(2), *entries),
            box(b"iref", VERSION_0, *references) if references else b"",
            box(
                b"iprp",
                box(b"ipco", *properties),
                box(b"ipma", VERSION_0, len(links).to_bytes(4), *links),
            ),
        )

    return head(len(head(0)) + HEAD.size) + box(b"mdat", *(item.data for item in items))
