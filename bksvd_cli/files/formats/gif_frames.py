"""A GIF's frames, laid over one another as a browser does.

Pillow decodes each frame alone. Its own composition is opaque whenever the first frame is.
"""

import io
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL.GifImagePlugin import GifImageFile

from bksvd_cli.files.planes import BYTE, Layout, Raster
from bksvd_cli.frames import Box, Samples

SCREEN = struct.Struct("<6sHHBBB")
IMAGE = struct.Struct("<HHHHB")
PICTURE, TRAILER = b",", b";"
HAS_PALETTE = 0x80
LEAVE, CLEAR, UNDO = 1, 2, 3  # What becomes of a frame before the next is drawn.


class GifFrame(NamedTuple):
    """One stored picture.

    Attributes:
        coded: all that follows its place and size: flags, its own palette if any, and pixels.
        clear: the transparent index.
    """

    box: Box
    coded: bytes
    disposal: int
    ticks: int
    clear: int | None

    @classmethod
    def of(cls, control: bytes, header: bytes, stored: bytes) -> "GifFrame":
        flags, ticks, clear = struct.unpack_from("<BHB", control.ljust(4, b"\0"))
        left, top, across, down, _ = IMAGE.unpack(header)
        box = Box(top, left, top + down, left + across)
        return cls(box, stored[IMAGE.size :], flags >> 2 & 7, ticks, clear if flags & 1 else None)

    def opened(self, palette: bytes) -> GifImageFile:
        """As a file of its own, with the screen's palette."""
        size = self.box.right - self.box.left, self.box.bottom - self.box.top
        flags = HAS_PALETTE | (len(palette) // 3).bit_length() - 2 if palette else 0
        screen, place = SCREEN.pack(b"GIF89a", *size, flags, 0, 0), struct.pack("<4H", 0, 0, *size)
        return GifImageFile(io.BytesIO(screen + palette + PICTURE + place + self.coded + TRAILER))


def shows_through(frames: Sequence[GifFrame], height: int, width: int) -> bool:
    """Whether a part of the canvas may be bare at some time."""
    bare = True
    for frame in frames:
        if bare and (frame.clear is not None or frame.box != (0, 0, height, width)):
            return True
        bare = frame.disposal == CLEAR or (bare and frame.disposal == UNDO)
    return False


class GifCanvas:
    """Draws on from the latest frame shown, so that going through them in order is quick."""

    def __init__(self, frames: Sequence[GifFrame], palette: bytes, layout: Layout) -> None:
        self._frames, self._palette, self._layout = frames, palette, layout
        self._next, self._left = len(frames), np.zeros(0, BYTE)

    def show(self, index: int) -> Raster:
        layout = self._layout
        if index < self._next:
            self._next, self._left = 0, np.zeros((*layout.shape, 4), BYTE)
        while self._next < index:
            self._advance()
        frame, shown = self._frames[index], self._left.copy()
        self._draw(frame, shown)
        self._advance(shown)
        return Raster(shown[..., : layout.channels], shown[..., 3:] if layout.alphas else None)

    def _advance(self, shown: Samples | None = None) -> None:
        """Leave on the canvas what stays of the next frame, which `shown` has already drawn."""
        frame = self._frames[self._next]
        if frame.disposal == CLEAR:
            self._left[frame.box.slices] = 0
        elif frame.disposal != UNDO and shown is not None:
            self._left[...] = shown
        elif frame.disposal != UNDO:
            self._draw(frame, self._left)
        self._next += 1

    def _draw(self, frame: GifFrame, canvas: Samples) -> None:
        under = canvas[frame.box.slices]
        if not under.size:
            return
        image = frame.opened(self._palette)
        colours = np.array(image.convert("RGBA"))
        clear = np.asarray(image) == frame.clear
        colours[clear, 3] = 0
        # A transparent pixel keeps its colour where there is nothing under it.
        np.copyto(under, colours, where=(~clear | (under[..., 3] == 0))[..., None])
