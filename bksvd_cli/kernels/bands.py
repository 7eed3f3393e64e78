"""Blurs, the bands of frequency that lie between two of them, and spikes that would ring in all."""

import numpy as np

from bksvd_cli.frames import Floats
from bksvd_cli.kernels.compiler import kernel, step
from bksvd_cli.kernels.lanes import load, pointer, splat, store, total

RUN = 64  # Pixels summed at once: enough vectors to hide the latency of an addition.
BLOCK = 8


@step
def _mirrored(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@kernel
def blur(plane: Floats, taps: Floats, lines: Floats, out: Floats) -> None:
    """Convolve along both axes with an odd count of taps, mirroring the borders.

    `plane` needs RUN floats of room behind it. `lines` is scratch space: (2, width + taps + RUN).
    """
    (height, width), reach = plane.shape, len(taps) // 2
    down, across = pointer(lines) + reach, pointer(lines) + lines.shape[1]
    for row in range(height):
        for column in range(0, width, RUN):
            sums = splat(0, RUN)
            for i in range(len(taps)):
                at = _mirrored(row + i - reach, height) * width + column
                sums += load(pointer(plane), at, RUN) * taps[i]
            store(down, column, sums)
        for i in range(reach):
            down[-1 - i] = down[_mirrored(-1 - i, width)]
            down[width + i] = down[_mirrored(width + i, width)]
        for column in range(0, width, RUN):
            sums = splat(0, RUN)
            for i in range(len(taps)):
                sums += load(down, column + i - reach, RUN) * taps[i]
            store(across, column, sums)
        target = pointer(out) + row * width
        for column in range(width):
            target[column] = across[column]


@kernel
def block_powers(finer: Floats, coarser: Floats, out: Floats) -> None:
    """The mean of (finer - coarser)^2 over each block. The planes hold whole blocks."""
    width = finer.shape[1]
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            sums = splat(0, BLOCK)
            for i in range(BLOCK):
                at = (row * BLOCK + i) * width + column * BLOCK
                band = load(pointer(finer), at, BLOCK) - load(pointer(coarser), at, BLOCK)
                sums += band * band
            out[row, column] = total(sums) / np.float32(BLOCK * BLOCK)


@kernel
def add_band(finer: Floats, coarser: Floats, gains: Floats, ramp: Floats, out: Floats) -> None:
    """out += gain (finer - coarser), with the gain interpolated between the blocks' centres.

    The planes hold whole blocks, and `gains` has one more on each side. ramp (3, BLOCK) has the
    weights of the block before, the block itself and the block after, at each of its pixels.
    """
    height, width = out.shape
    before, own = load(pointer(ramp), 0, BLOCK), load(pointer(ramp), BLOCK, BLOCK)
    after = load(pointer(ramp), 2 * BLOCK, BLOCK)
    for row in range(height):
        top, i = row // BLOCK, row % BLOCK
        left = middle = np.float32(0)
        for j in range(gains.shape[1]):
            right = ramp[0, i] * gains[top, j] + ramp[1, i] * gains[top + 1, j]
            right += ramp[2, i] * gains[top + 2, j]
            if j >= 2:
                at = row * width + (j - 2) * BLOCK
                band = load(pointer(finer), at, BLOCK) - load(pointer(coarser), at, BLOCK)
                gain = before * left + own * middle + after * right
                store(pointer(out), at, load(pointer(out), at, BLOCK) + band * gain)
            left, middle = middle, right


@kernel
def despike(plane: Floats, reach: np.float32, out: Floats) -> None:
    """Hold each inner pixel within the range of its eight neighbours, widened by `reach` of it."""
    height, width = plane.shape
    for row in range(1, height - 1):
        above, own, below = plane[row - 1], plane[row], plane[row + 1]
        for j in range(1, width - 1):
            low = min(
                min(min(above[j - 1], above[j]), min(above[j + 1], own[j - 1])),
                min(min(own[j + 1], below[j - 1]), min(below[j], below[j + 1])),
            )
            high = max(
                max(max(above[j - 1], above[j]), max(above[j + 1], own[j - 1])),
                max(max(own[j + 1], below[j - 1]), max(below[j], below[j + 1])),
            )
            room = reach * (high - low)
            out[row, j] = min(max(own[j], low - room), high + room) if room > 0 else own[j]
