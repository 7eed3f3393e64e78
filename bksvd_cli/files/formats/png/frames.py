"""An APNG's frames, each decoded as a PNG. Pillow and imagecodecs lay them together wrongly."""

import struct
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bksvd_cli.files.formats.animations import Disposal, Layer
from bksvd_cli.files.formats.png.chunks import Chunk
from bksvd_cli.files.planes import Layout, damaged
from bksvd_cli.frames import Box, Samples

FRAME_CONTROL = struct.Struct(">IIIIIHHBB")
DISPOSALS = {0: Disposal.LEAVE, 1: Disposal.CLEAR, 2: Disposal.UNDO}
SEQUENCE_BYTES = 4


def layers_of(
    chunks: Sequence[Chunk], layout: Layout, decode: Callable[[Box, bytes], Samples]
) -> tuple[list[Layer], list[float]]:
    """The frames and their durations. `decode` takes a frame's place and its compressed rows."""
    layers, durations = [], []
    pieces: list[bytes] = []
    for kind, data in chunks:
        if kind == b"fcTL":
            _, width, height, left, top, *delay, disposal, blends = FRAME_CONTROL.unpack(data)
            box, pieces = Box(top, left, top + height, left + width), []
            if box.overlap(layout.box) != box or disposal not in DISPOSALS:
                raise damaged("a frame lies outside the picture, or has no known disposal")
            draw = partial(_draw, partial(decode, box), pieces, layout.white, bool(blends))
            layers.append(Layer(box, DISPOSALS[disposal], not layout.alphas, draw))
            durations.append(1000 * delay[0] / (delay[1] or 100))
        elif kind in (b"IDAT", b"fdAT"):
            pieces.append(data[SEQUENCE_BYTES:] if kind == b"fdAT" else data)
    return layers, durations


def _draw(
    decode: Callable[[bytes], Samples],
    pieces: Sequence[bytes],
    white: int,
    blends: bool,
    under: Samples,
) -> None:
    samples = decode(b"".join(pieces)).reshape(*under.shape[:2], -1)
    if samples.shape[2] < under.shape[2]:
        under[..., :-1], under[..., -1] = samples, white
    elif not blends:
        under[...] = samples
    else:
        above = samples[..., -1:] / white
        below = under[..., -1:] / white * (1 - above)
        alpha = above + below
        mixed = (samples * above + under * below) / np.where(alpha > 0, alpha, 1)
        mixed[..., -1:] = alpha * white
        under[...] = np.where(alpha > 0, np.rint(mixed), samples)
