"""The search for the patches nearest to a reference patch."""

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.compiler import kernel, step
from bksvd_cli.kernels.lanes import (
    REGISTER,
    TAG_MASK,
    Pointer,
    count_bits,
    keys_below,
    load,
    pointer,
    splat,
    store,
    tagged,
)

WINDOW_BLOCK = 32  # A search window's width is a multiple of this, and its height of 4.
ACROSS = 2 * REGISTER  # Candidates side by side whose distances are summed at once.
WORD = 64  # Keys that one integer has a bit for.
KEY_OF_ONE = 0x3F800000  # Every distance starts at 1, so that the reference's own 0 always wins.
KEY_OF_INFINITY = 0x7F800000


@step
def _distances(
    reference: Pointer,
    window: Pointer,
    stride: int,
    size: int,
    shape: tuple[int, int],
    keys: Pointer,
) -> None:
    """Squared distances to every patch of the window, four rows of candidates at a time."""
    rows, columns = shape
    for top in range(0, rows, 4):
        for left in range(0, columns, ACROSS):
            sum0 = sum1 = sum2 = sum3 = splat(1, ACROSS)
            for j in range(size):
                pixels = window + (top * stride + left + j)
                row0, row1 = load(pixels, 0, ACROSS), load(pixels, stride, ACROSS)
                row2 = load(pixels, 2 * stride, ACROSS)
                for i in range(size):
                    row3, value = load(pixels, (i + 3) * stride, ACROSS), reference[i * stride + j]
                    gap0, gap1, gap2, gap3 = row0 - value, row1 - value, row2 - value, row3 - value
                    sum0 += gap0 * gap0
                    sum1 += gap1 * gap1
                    sum2 += gap2 * gap2
                    sum3 += gap3 * gap3
                    row0, row1, row2 = row1, row2, row3
            at = top * columns + left
            store(keys, at, tagged(sum0, at))
            store(keys, at + columns, tagged(sum1, at + columns))
            store(keys, at + 2 * columns, tagged(sum2, at + 2 * columns))
            store(keys, at + 3 * columns, tagged(sum3, at + 3 * columns))


@step
def _limit_for(keys: Pointer, count: int, wanted: int) -> int:
    """An integer with exactly `wanted` keys below it, by bisection: cheaper than any sort."""
    low, high = KEY_OF_ONE, KEY_OF_INFINITY + TAG_MASK + 1
    while high - low > 1:
        middle, found = (low + high) >> 1, 0
        for at in range(0, count, WORD):
            found += count_bits(keys_below(load(keys, at, WORD), middle))
        if found == wanted:
            return middle
        low, high = (middle, high) if found < wanted else (low, middle)
    return high


@step
def score_window(guide: Floats, corner: int, size: int, keys: Floats) -> int:
    """Fill `keys` with 1 + the distance to each patch around `corner`; return the first's corner.

    Corners are flat indices into guide (height, width). keys (rows, columns) has the shape of the
    search window, which slides inward at the borders and must fit the image.
    """
    (height, width), (rows, columns) = guide.shape, keys.shape
    pixels, scores = pointer(guide), pointer(keys)
    row, column = corner // width, corner % width
    top = max(min(row - rows // 2, height - size + 1 - rows), 0)
    left = max(min(column - columns // 2, width - size + 1 - columns), 0)
    window = top * width + left
    _distances(pixels + corner, pixels + window, width, size, (rows, columns), scores)
    scores[(row - top) * columns + column - left] = 0
    return window


@step
def choose_nearest(keys: Floats, window: int, width: int, wanted: int, group: Pointer) -> None:
    """Write the corners of the `wanted` lowest keys to `group`."""
    (rows, columns), scores = keys.shape, pointer(keys)
    limit, found = _limit_for(scores, rows * columns, wanted), 0
    for at in range(0, rows * columns, WORD):
        chosen = keys_below(load(scores, at, WORD), limit)
        while chosen and found < wanted:
            index = at + count_bits((chosen - 1) & ~chosen)
            group[found] = window + index // columns * width + index % columns
            chosen, found = chosen & (chosen - 1), found + 1


@kernel
def match(guide: Floats, references: Indices, size: int, keys: Floats, groups: Indices) -> None:
    """Fill each row of `groups` with the corners of the patches nearest to one reference."""
    wanted = groups.shape[1]
    for g in range(len(references)):
        window = score_window(guide, references[g], size, keys)
        choose_nearest(keys, window, guide.shape[1], wanted, pointer(groups) + g * wanted)
