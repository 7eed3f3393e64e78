"""Where finished regions wait until they are needed: the first few in memory, the rest on disk."""

import tempfile
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from bksvd_cli.files.blocks import cells_of
from bksvd_cli.frames import Box, Samples

HELD_BYTES = 2**23  # A run has a spool for each output and check, and a batch has several runs.
HELD_WITHOUT_FOLDER = 2**27  # For a pipe: the system's temporary folder may be small or read-only.
CELL = 1024  # Pieces are listed by cell, so that finding them does not slow as the picture grows.


class _Piece(NamedTuple):
    """`held` is its samples, or where in the file they start."""

    box: Box
    held: Samples | int
    pixel: tuple[int, ...]
    dtype: np.dtype[Any]


class Spool:
    """Arrays under any keys, put and read back by region, from any thread."""

    def __init__(self, folder: Path | None, room: int | None = None) -> None:
        """`room` is for the bytes that stay in memory."""
        usual = HELD_BYTES if folder else HELD_WITHOUT_FOLDER
        self._folder, self._room = folder, usual if room is None else room
        self._file: BinaryIO | None = None  # Not a memory map, whose pages count as the process's.
        self._pieces: dict[Hashable, list[_Piece]] = defaultdict(list)
        self._lock, self._end = threading.Lock(), 0

    def close(self) -> None:
        self._pieces.clear()
        if self._file:
            self._file.close()

    def put(self, key: Hashable, box: Box, part: Samples) -> None:
        """Each pixel must come once, and `part` must not be changed afterwards."""
        part = np.ascontiguousarray(part)
        with self._lock:
            self._room -= part.nbytes
            held = part if self._room >= 0 else self._write(part)
            for cell in _cells(key, box):
                self._pieces[cell].append(_Piece(box, held, part.shape[2:], part.dtype))

    def get(self, key: Hashable, box: Box) -> Samples:
        """A region that has been put in full. It may be shared, so do not write to it."""
        near = {piece.box: piece for cell in _cells(key, box) for piece in self._pieces[cell]}
        parts = [(part, piece) for piece in near.values() if (part := piece.box.overlap(box))]
        if len(parts) == 1:
            return self._read(*parts[0])
        _, first = parts[0]
        joined = np.empty((*box.shape, *first.pixel), first.dtype)
        for part, piece in parts:
            joined[part.within(box).slices] = self._read(part, piece)
        return joined

    def _write(self, part: Samples) -> int:
        self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        start = self._file.seek(self._end)
        self._end += self._file.write(part.data)
        return start

    def _read(self, part: Box, piece: _Piece) -> Samples:
        inside = part.within(piece.box)
        if not isinstance(piece.held, int):
            return piece.held[inside.slices]
        assert self._file
        rows = np.empty((part.shape[0], piece.box.shape[1], *piece.pixel), piece.dtype)
        with self._lock:
            self._file.seek(piece.held + inside.top * rows[0].nbytes)
            self._file.readinto(rows.data)  # type: ignore[attr-defined]
        return rows[:, inside.left : inside.right]


def _cells(key: Hashable, box: Box) -> Iterator[Hashable]:
    return ((key, part.top // CELL, part.left // CELL) for part in cells_of(box, (CELL, CELL)))
