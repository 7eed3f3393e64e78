"""Where finished regions wait until their file is written: in memory, or else on disk."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bksvd_cli.files.planes import Layout, Raster
from bksvd_cli.frames import Box, Samples

STILL_BYTES, STACK_BYTES = 2**28, 2**25  # The most that waits in memory.


class Spool:
    """The arrays of each plane's `Raster`, put and read back by region."""

    def __init__(self, layouts: Sequence[Layout], folder: Path | None, *, with_kept: bool) -> None:
        self._layouts, self._with_kept = layouts, with_kept
        room = STILL_BYTES if len(layouts) == 1 else STACK_BYTES
        fits = sum(layout.nbytes for layout in layouts) <= room
        # Not a memory map, whose pages would count as the process's own.
        self._file = None if fits else tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._held: dict[tuple[int, str], Samples] = {}
        self._starts: dict[tuple[int, str], int] = {}
        self._end = 0

    def close(self) -> None:
        self._held.clear()
        if self._file:
            self._file.close()

    def _arrays(self, plane: int) -> Iterator[tuple[str, tuple[int, ...], np.dtype[Any]]]:
        """The name of each, the shape of one of its pixels, and its type."""
        layout = self._layouts[plane]
        yield "pixels", (layout.channels,), layout.dtype
        if layout.alphas:
            yield "alpha", (layout.alphas,), layout.dtype
        if self._with_kept:
            yield "kept", (), np.dtype(np.bool_)

    def put(self, plane: int, box: Box, raster: Raster) -> None:
        shape = self._layouts[plane].shape
        for name, pixel, dtype in self._arrays(plane):
            part, key = getattr(raster, name), (plane, name)
            if self._file:
                if key not in self._starts:
                    self._starts[key] = self._end
                    self._end += math.prod((*shape, *pixel)) * dtype.itemsize
                for run in self._runs(key, box, np.ascontiguousarray(part)):
                    self._file.write(run)
            elif box.shape == shape:
                self._held[key] = part
            else:
                if key not in self._held:
                    self._held[key] = np.empty((*shape, *pixel), dtype)
                self._held[key][box.slices] = part

    def get(self, plane: int, box: Box) -> Raster:
        arrays = {}
        for name, pixel, dtype in self._arrays(plane):
            if self._file:
                arrays[name] = np.empty((*box.shape, *pixel), dtype)
                for run in self._runs((plane, name), box, arrays[name]):
                    self._file.readinto(run)
            else:
                arrays[name] = self._held[plane, name][box.slices]
        return Raster(**arrays)

    def _runs(self, key: tuple[int, str], box: Box, part: Samples) -> Iterator[memoryview]:
        """The pieces of `part` that are unbroken in the file, each with the file at its start."""
        assert self._file
        width, pixel_bytes = self._layouts[key[0]].width, part.nbytes // box.area
        runs = part.reshape(1 if box.shape[1] == width else len(part), -1).view(np.uint8)
        for row, run in enumerate(runs, box.top):
            self._file.seek(self._starts[key] + (row * width + box.left) * pixel_bytes)
            yield run.data
