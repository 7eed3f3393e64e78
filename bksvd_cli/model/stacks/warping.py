"""Moving frames onto one canvas and back. A windowed sinc leaves their noise all but white."""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Floats, Samples
from bksvd_cli.kernels import motion
from bksvd_cli.kernels.lanes import aligned_copy, aligned_empty
from bksvd_cli.kernels.motion import BLOCK, TAPS

LEAST_PART = 0.1  # Of a pixel. A smaller offset is within the error of finding it.


class Warp(NamedTuple):
    """Between one frame and the canvas that its window shares, which holds whole blocks.

    Attributes:
        sources: for each pixel of the canvas, the flat index of the frame's nearest pixel.
        shown: the frame has that pixel itself.
        parts: (rows, columns, 2), what each block's offset has beyond whole pixels.
    """

    sources: Samples
    shown: Flags
    parts: Doubles

    def onto_canvas(self, plane: Floats) -> Floats:
        return _shifted(plane.take(self.sources), self.parts)

    def back(self, planes: Floats, exact: int, shape: tuple[int, ...]) -> tuple[Floats, Flags]:
        """Planes of the canvas in the frame's place, and where the canvas has the frame's pixels.

        Only the first `exact` of them are moved by parts of a pixel.
        """
        for plane in planes[:exact]:
            plane[:] = _shifted(plane, -self.parts)
        places = np.full(shape, -1, np.int32)
        places.ravel()[self.sources[self.shown]] = np.flatnonzero(self.shown)
        return planes.reshape(len(planes), -1).take(places, axis=1), places >= 0


def warps_for(offsets: Doubles, shape: tuple[int, ...]) -> list[Warp] | None:
    """From `alignment.offsets_in`; None if nothing moves. The canvas is widened to hold all frames."""
    whole = np.rint(offsets).astype(np.int32)
    parts = np.where(np.abs(offsets - whole) < LEAST_PART, 0, offsets - whole)
    if not (whole.any() or parts.any()):
        return None
    shifts, counts = np.median(whole, axis=(1, 2)), np.array(whole.shape[1:3])
    before, after = (
        np.minimum(np.rint(sign * shifts / BLOCK).max(axis=0), counts // 2).astype(int)
        for sign in (1, -1)
    )
    extra = (0, 0), *zip(before, after, strict=True), (0, 0)
    whole, parts = np.pad(whole, extra, "edge"), np.pad(parts, extra, "edge")
    lines = [
        np.arange(BLOCK * n, dtype=np.int32) - np.int32(BLOCK * b)
        for n, b in zip(whole.shape[1:3], before, strict=True)
    ]
    warps, (height, width) = [], shape
    for steps, own in zip(whole, parts, strict=True):
        rows, columns = np.moveaxis(steps, -1, 0).repeat(BLOCK, axis=2).repeat(BLOCK, axis=1)
        rows += lines[0][:, None]
        columns += lines[1]
        shown = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        warps.append(
            Warp(rows.clip(0, height - 1) * width + columns.clip(0, width - 1), shown, own)
        )
    return warps


def _shifted(plane: Floats, parts: Doubles) -> Floats:
    """Each block as it is this far down and across, by Lanczos's kernel."""
    if not parts.any():
        return plane
    apart = np.arange(TAPS) - TAPS // 2 - parts[..., None]
    taps = np.sinc(apart) * np.sinc(apart / (TAPS // 2 + 1))
    taps /= taps.sum(axis=-1, keepdims=True)
    padded, out = (
        aligned_copy(np.pad(plane, (TAPS // 2, TAPS // 2 - 1), "reflect")),
        aligned_empty(*plane.shape),
    )
    motion.shift_blocks(padded, aligned_copy(taps), aligned_empty(BLOCK + TAPS, BLOCK), out)
    return out
