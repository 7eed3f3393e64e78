"""Where each block of one frame lies in another, and moving blocks by parts of a pixel."""

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.compiler import kernel
from bksvd_cli.kernels.lanes import load, pointer, splat, store, total

SUPPORT = 24  # The side of the square that is compared.
BLOCK = 16  # The side of one that moves as a whole.
TAPS = 8


@kernel
def distances(
    reference: Floats, other: Floats, corners: Indices, offsets: Indices, out: Floats
) -> None:
    """The mean squared difference of each square at `corners` from those around corner + offset.

    corners, offsets (blocks, 2); out (blocks, n, n), centred, is infinite outside the frame.
    """
    (height, width), reach = other.shape, out.shape[1] // 2
    for block in range(len(corners)):
        ours = pointer(reference) + (corners[block, 0] * width + corners[block, 1])
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                top = corners[block, 0] + offsets[block, 0] + i - reach
                left = corners[block, 1] + offsets[block, 1] + j - reach
                out[block, i, j] = np.inf
                if 0 <= top <= height - SUPPORT and 0 <= left <= width - SUPPORT:
                    theirs, wide, narrow = (
                        pointer(other) + (top * width + left),
                        splat(0, 16),
                        splat(0, 8),
                    )
                    for at in range(0, SUPPORT * width, width):
                        gap, rest = (
                            load(ours, at, 16) - load(theirs, at, 16),
                            load(ours, at + 16, 8) - load(theirs, at + 16, 8),
                        )
                        wide += gap * gap
                        narrow += rest * rest
                    out[block, i, j] = (total(wide) + total(narrow)) / np.float32(SUPPORT * SUPPORT)


@kernel
def shift_blocks(padded: Floats, taps: Floats, lines: Floats, out: Floats) -> None:
    """Filter each block by its own taps (rows, columns, 2, TAPS): down, and then across.

    `out` holds whole blocks, and `padded` has TAPS - 1 more pixels along each axis. `lines` is
    scratch space, (BLOCK + TAPS, BLOCK).
    """
    width = padded.shape[1]
    for row in range(taps.shape[0]):
        for column in range(taps.shape[1]):
            corner = pointer(padded) + (row * width + column) * BLOCK
            for i in range(BLOCK + TAPS - 1):
                sums = splat(0, BLOCK)
                for k in range(TAPS):
                    sums += load(corner, i * width + k, BLOCK) * taps[row, column, 1, k]
                store(pointer(lines), i * BLOCK, sums)
            for i in range(BLOCK):
                sums = splat(0, BLOCK)
                for k in range(TAPS):
                    sums += load(pointer(lines), (i + k) * BLOCK, BLOCK) * taps[row, column, 0, k]
                store(pointer(out), (row * BLOCK + i) * out.shape[1] + column * BLOCK, sums)
