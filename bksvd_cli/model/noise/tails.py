"""Noise with heavy tails, whose outliers a denoiser would keep as specks.

They are common enough to be part of the noise, and far smaller than a hot pixel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Flags, Floats, Samples
from bksvd_cli.kernels.bands import BLOCK
from bksvd_cli.model.blurs import blur
from bksvd_cli.model.noise.bands import Bands
from bksvd_cli.model.noise.hot import MOST_SPILL, SPILL_NOISE, Surroundings

# In standard deviations of the noise.
# Gaussian noise seldom passes the first; the rest is as in `taming`.
RARE, TAIL, KEPT = 4.0, 2.3, 1.5
HOT = 15.0
CALM = 1.3  # The typical distance of flat surroundings from their median is half of this.
LEAST_SHARE, FEWEST = 1.5e-3, 25  # Of outliers. Gaussian noise has a twentieth of that share.
# Of an empty area: its blur in blocks, its middle band over its finest, and the finest's power.
EMPTY_WIDTH, WHITE, LOUDEST = 1.0, 1.3, 2.0


class _Outliers(NamedTuple):
    rows: Samples
    columns: Samples
    heights: Floats


def _outliers(plane: Floats, least: float) -> _Outliers:
    """Lone pixels on flat ground, in a plane whose noise has variance 1."""
    rows, columns = np.nonzero(np.abs(plane - blur(plane, 2)) > least - 0.5)
    around = Surroundings(plane, rows, columns)
    others = np.concatenate([around.sides, around.corners, around.ring])
    ground = np.median(others, axis=0)
    heights = plane[rows, columns] - ground
    spill = np.median((around.sides - ground) * np.sign(heights), axis=0)
    chosen: Flags = (np.abs(heights) > least) & (np.abs(heights) < HOT)
    chosen &= spill < SPILL_NOISE + MOST_SPILL * np.abs(heights)
    chosen &= np.median(np.abs(others - ground), axis=0) < CALM
    return _Outliers(rows[chosen], columns[chosen], heights[chosen])


def _empty_blocks(plane: Floats) -> Flags:
    """Those that show nothing but noise. Texture has lone bright pixels too."""
    finest, _, middle, *_ = (blur(power, EMPTY_WIDTH) for power in Bands(plane).powers)
    return (middle < WHITE * finest) & (finest < LOUDEST)


def heavy_tails(planes: Sequence[Floats]) -> tuple[int, ...]:
    """The signs of the tails that are heavy, in planes whose noise has variance 1."""
    found, area = [], 0
    for plane in planes:
        (rows, columns, heights), empty = _outliers(plane, RARE), _empty_blocks(plane)
        found.append(np.sign(heights[empty[rows // BLOCK, columns // BLOCK]]))
        area += int(empty.sum()) * BLOCK**2
    signs, least = np.concatenate(found), max(LEAST_SHARE * area, FEWEST)
    return tuple(sign for sign in (-1, 1) if np.count_nonzero(signs == sign) > least)


def taming(plane: Floats, signs: Sequence[int]) -> Floats:
    """What to add, so that outliers beyond TAIL on these sides stand only KEPT from the ground."""
    rows, columns, heights = _outliers(plane, TAIL)
    change = np.zeros_like(plane)
    change[rows, columns] = (KEPT * np.sign(heights) - heights) * np.isin(np.sign(heights), signs)
    return change
