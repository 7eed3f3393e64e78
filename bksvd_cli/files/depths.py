"""The type that samples get in an output, and how their values map onto it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bksvd_cli.files.blocks import cells_of
from bksvd_cli.files.conversion import Conversion
from bksvd_cli.files.planes import BYTE, SINGLE, WORD, Layout
from bksvd_cli.files.reader import ImageFile

DEPTHS: dict[str, np.dtype[Any]] = {"8": BYTE, "16": WORD, "float": SINGLE}
# Unclipped noise carries floats past black and white by up to this share of the range.
OVERSHOOT = 0.75
FEWEST_STEPS = 4096  # Across the values. On a large offset, single floats would have fewer.
SURVEY_SIDE = 1024


def has_white(layout: Layout) -> bool:
    """Whether the type itself says which values are black and white."""
    return layout.dtype in (BYTE, WORD)


def value_range(picture: ImageFile) -> tuple[float, float]:
    """The least and the greatest observed value, in the planes whose type does not tell them."""
    low, high = math.inf, -math.inf
    for index, plane in enumerate(picture.planes):
        if has_white(plane.layout) and not plane.layout.inverted:
            continue
        for box in cells_of(plane.layout.box, (SURVEY_SIDE, SURVEY_SIDE)):
            frame = picture.region(index, box)
            unseen = frame.unseen()
            if (seen := frame.pixels if unseen is None else frame.pixels[~unseen]).size:
                low, high = min(low, float(seen.min())), max(high, float(seen.max()))
    return (low, high) if low <= high else (0, 0)


def black_and_white(layout: Layout, white: int, low: float, high: float) -> tuple[float, float]:
    """The values that become 0 and `white`, for data that lie between `low` and `high`."""
    if layout.limits is None:
        for nominal in (1, white):
            if -OVERSHOOT * nominal <= low <= high <= (1 + OVERSHOOT) * nominal and (
                high - low > OVERSHOOT * nominal / 255 or low == high
            ):
                return 0, nominal
    elif low >= 0 and high <= white:
        return 0, white
    return low, high if high > low else low + 1


def convert(source: Layout, depth: str, values: tuple[float, float]) -> Conversion:
    """To `--depth`. Floats keep the file's units; integers span their type."""
    target = replace(source, dtype=DEPTHS[depth], top=None)
    if target.limits is None:
        step = np.spacing(np.float32(max(map(abs, values)))) if source.limits else 0
        if values[1] > values[0] and step > (values[1] - values[0]) / FEWEST_STEPS:
            target = replace(target, dtype=np.dtype(np.float64))
        fits = source.nodata is not None and abs(source.nodata) <= float(np.finfo(SINGLE).max)
        return Conversion(source, replace(target, key=None, nodata=source.nodata if fits else None))
    black, white = (
        (0, source.white) if has_white(source) else black_and_white(source, target.white, *values)
    )
    gain = target.white / (white - black)
    if source.nodata is not None:
        nodata = min(max((source.nodata - black) * gain, 0), target.white)
        target = replace(target, nodata=round(nodata))
    if target.white != source.white:
        target = replace(target, key=None)
    return Conversion(source, target, gain, -black * gain)


def upright_tones(conversion: Conversion, values: tuple[float, float]) -> Conversion:
    """Followed by an inversion, for a format in which higher values are always brighter."""
    target, gain, offset = conversion.target, conversion.gain, conversion.offset
    mirror = sum(target.limits) if target.limits else sum(v * gain + offset for v in values)
    nodata = None if target.nodata is None else mirror - target.nodata
    target = replace(target, inverted=False, nodata=nodata)
    return replace(conversion, target=target, gain=-gain, offset=mirror - offset)
