"""A GIF's frames. Pillow decodes each alone, as it composes them opaque if the first is."""

import io
import struct
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL.GifImagePlugin import GifImageFile

from bksvd_cli.files.formats.animations import Disposal, Layer
from bksvd_cli.frames import Box, Samples

SCREEN = struct.Struct("<6sHHBBB")
IMAGE = struct.Struct("<HHHHB")
PICTURE, TRAILER = b",", b";"
HAS_PALETTE = 0x80
LEAVE, CLEAR, UNDO = 1, 2, 3  # What becomes of a frame before the next is drawn.
DISPOSALS = {CLEAR: Disposal.CLEAR, UNDO: Disposal.UNDO}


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

    def layer(self, palette: bytes) -> Layer:
        disposal = DISPOSALS.get(self.disposal, Disposal.LEAVE)
        return Layer(self.box, disposal, self.clear is None, partial(self._draw, palette))

    def _draw(self, palette: bytes, under: Samples) -> None:
        if not under.size:
            return
        image = self.opened(palette)
        colours = np.array(image.convert("RGBA"))
        clear = np.asarray(image) == self.clear
        colours[clear, 3] = 0
        # A transparent pixel keeps its colour where there is nothing under it.
        np.copyto(under, colours, where=(~clear | (under[..., 3] == 0))[..., None])
