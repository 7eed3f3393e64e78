"""The layers of a convolutional network.

A feature map is (rows, columns, channels), with channels a multiple of LANES. Its pixels start at
[1, 1], inside a border of zeros; `networks/runtime.py` makes the room that these kernels run into.
"""

from bksvd_cli.frames import Floats
from bksvd_cli.kernels.compiler import kernel, step
from bksvd_cli.kernels.lanes import LANES, Pointer, Vector, larger, load, pointer, prefetch, store
from bksvd_cli.kernels.matrices import multiply

TILE = 4  # Winograd's F(4x4, 3x3) gives this many pixels a side,
SPAN = TILE + 2  # from this many, with one product each in place of nine a pixel.
BATCH = 24  # Tiles transformed at once, so that they stay in the cache.


@step
def _put(value: Vector, rectify: bool, add: bool, target: Pointer) -> None:
    if rectify:
        value = larger(value, 0)
    if add:
        value += load(target, 0, LANES)
    store(target, 0, value)


@step
def _into_winograd(source: Pointer, apart: int, target: Pointer, out_apart: int) -> None:
    """B'd of Lavin and Gray (2016), eq. 15, on six vectors."""
    d0, d1, d2 = load(source, 0, LANES), load(source, apart, LANES), load(source, 2 * apart, LANES)
    d3, d4 = load(source, 3 * apart, LANES), load(source, 4 * apart, LANES)
    even, odd, near, far = d4 - d2 * 4, d3 - d1 * 4, d4 - d2, d3 - d1
    store(target, 0, (d0 - d2) * 4 + near)
    store(target, out_apart, even + odd)
    store(target, 2 * out_apart, even - odd)
    store(target, 3 * out_apart, near + far * 2)
    store(target, 4 * out_apart, near - far * 2)
    store(target, 5 * out_apart, load(source, 5 * apart, LANES) - d3 - far * 4)


@step
def _out_of_winograd(source: Pointer, apart: int, target: Pointer, out_apart: int) -> None:
    """A'm of the same equation: four vectors from six."""
    m1, m2 = load(source, apart, LANES), load(source, 2 * apart, LANES)
    m3, m4 = load(source, 3 * apart, LANES), load(source, 4 * apart, LANES)
    near, near_gap, far, far_gap = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    store(target, 0, load(source, 0, LANES) + near + far)
    store(target, out_apart, near_gap + far_gap * 2)
    store(target, 2 * out_apart, near + far * 4)
    store(target, 3 * out_apart, near_gap + far_gap * 8 + load(source, 5 * apart, LANES))


@step
def _fetch(corner: Pointer, row: int, rows: int, channels: int) -> None:
    """A tile's width of some rows."""
    for i in range(rows):
        for at in range(0, TILE * channels, LANES):
            prefetch(corner, i * row + at)


@kernel
def winograd(
    source: Floats,
    weights: Floats,
    bias: Floats,
    shape: tuple[int, int],
    tiles: tuple[int, int],
    rectify: bool,
    add: bool,
    scratch: Floats,
    target: Floats,
) -> None:
    """A 3x3 convolution, on a range of the tiles that cover `shape`, in reading order.

    weights (SPAN * SPAN, inputs, outputs) are G g G'. Scratch space: (2 * SPAN * SPAN + 2, more
    than BATCH times the larger count of channels).
    """
    (height, width), (_, inputs, outputs), apart = shape, weights.shape, scratch.shape[1]
    across, row_in, row_out = -(-width // TILE), source.shape[1] * inputs, target.shape[1] * outputs
    spectra, products = pointer(scratch), pointer(scratch) + SPAN * SPAN * apart
    half = products + SPAN * SPAN * apart  # Transformed along one axis only.
    whole = half + SPAN * SPAN * LANES
    for first in range(tiles[0], tiles[1], BATCH):
        count = min(BATCH, tiles[1] - first)
        for t in range(count):
            top, left = (first + t) // across * TILE, (first + t) % across * TILE
            for c in range(0, inputs, LANES):
                corner = pointer(source) + (top * row_in + left * inputs + c)
                for j in range(SPAN):
                    _into_winograd(corner + j * inputs, row_in, half + j * LANES, SPAN * LANES)
                for i in range(SPAN):
                    place = spectra + (i * SPAN * apart + t * inputs + c)
                    _into_winograd(half + i * SPAN * LANES, LANES, place, apart)
        for k in range(SPAN * SPAN):
            if k < BATCH:  # Memory would idle during the products, and hold up the transforms.
                top, left = (first + k) // across * TILE, (first + k) % across * TILE
                _fetch(
                    pointer(target) + ((top + 1) * row_out + (left + 1) * outputs),
                    row_out,
                    TILE,
                    outputs,
                )
                top, left = (
                    (first + BATCH + k) // across * TILE,
                    (first + BATCH + k) % across * TILE,
                )
                _fetch(
                    pointer(source) + ((top + 2) * row_in + (left + 2) * inputs),
                    row_in,
                    TILE,
                    inputs,
                )
            matrix, size = (
                pointer(weights) + k * inputs * outputs,
                (-(-count // 8) * 8, inputs, outputs),
            )
            multiply(spectra + k * apart, inputs, 1, matrix, size, False, products + k * apart)
        for t in range(count):
            top, left = (first + t) // across * TILE, (first + t) % across * TILE
            for c in range(0, outputs, LANES):
                offset = load(pointer(bias), c, LANES)
                for j in range(SPAN):
                    place = products + (j * apart + t * outputs + c)
                    _out_of_winograd(place, SPAN * apart, half + j * LANES, SPAN * LANES)
                for i in range(min(TILE, height - top)):
                    _out_of_winograd(half + i * SPAN * LANES, LANES, whole, LANES)
                    out = pointer(target) + ((top + i + 1) * row_out + (left + 1) * outputs + c)
                    for j in range(min(TILE, width - left)):
                        _put(
                            load(whole, j * LANES, LANES) + offset, rectify, add, out + j * outputs
                        )


@kernel
def strided(
    source: Floats,
    weights: Floats,
    bias: Floats,
    steps: tuple[int, int, int],
    width: int,
    rows: tuple[int, int],
    rectify: bool,
    add: bool,
    line: Floats,
    target: Floats,
) -> None:
    """Any convolution, as products of matrices, for a range of rows of `width` pixels.

    weights are (phases, kernel rows, kernel columns * inputs, phases * outputs), with two phases if
    each pixel becomes 2x2. steps is (stride, phases, where the first window starts). The source
    may have any count of channels. `line` is scratch space for a row, padded to eight pixels.
    """
    (stride, phases, start), (_, taps, depth, columns) = steps, weights.shape
    inputs, outputs, size = source.shape[2], target.shape[2], (-(-width // 8) * 8, depth, columns)
    for row in range(rows[0], rows[1]):
        for phase in range(phases):
            for i in range(taps):
                pixels = (
                    pointer(source)
                    + ((row * stride + i + start) * source.shape[1] + start) * inputs
                )
                matrix = pointer(weights) + (phase * taps + i) * depth * columns
                multiply(pixels, stride * inputs, 1, matrix, size, i > 0, pointer(line))
            out = pointer(target) + ((row * phases + phase + 1) * target.shape[1] + 1) * outputs
            for at in range(0, width * columns, outputs):
                for c in range(0, outputs, LANES):
                    value = load(pointer(line), at + c, LANES) + load(pointer(bias), c, LANES)
                    _put(value, rectify, add, out + (at + c))


@kernel
def interleave(
    planes: Floats, cell: int, first: int, rows: tuple[int, int], target: Floats
) -> None:
    """Copy planes (count, height, width) into channels from `first`, cell x cell pixels to one."""
    count, _, width = planes.shape
    for row in range(rows[0], rows[1]):
        for channel in range(count * cell * cell):
            plane, down, across = channel // (cell * cell), channel // cell % cell, channel % cell
            for column in range(width // cell):
                value = planes[plane, row * cell + down, column * cell + across]
                target[row + 1, column + 1, first + channel] = value
