"""Telling a colour mosaic from a grey picture, by its pixels.

A 2x2 filter carries the colour differences on the three highest frequencies: along the rows, along
the columns, and along both. Behind a Bayer filter the first two are equal or opposite.
"""

from collections.abc import Sequence

import numpy as np

from bksvd_cli.frames import Box, Frame
from bksvd_cli.model.blurs import blur
from bksvd_cli.model.noise.stabilising import centred_values

LEAST_SIDE, MOST_SIDE = 32, 256
NEAR, FAR = 1.0, 4.0  # Blurs. Colour outlasts the wider one; noise and texture lose a factor of 16.
LARGEST_SPAN = 1e38  # Of the values. A wider one overflows float32.
LEAST_SHARE = 0.4  # Of the power near the three frequencies, that must lie on them.
MOST_GREEN_GAP = 0.1  # Of that power. More between the two greens is stripes, or interlacing.


def bayer_pattern(parts: Sequence[Frame]) -> str | None:
    """For one-channel parts that start on even pixels: where the greens are, as in "1GG2"."""
    near, far = 0.0, np.zeros(3)
    for part in parts:
        height, width, _ = part.pixels.shape
        if min(height, width) < LEAST_SIDE:
            continue
        top, left = (max(side - MOST_SIDE, 0) // 4 * 2 for side in (height, width))
        part = part.crop(Box(top, left, top + MOST_SIDE, left + MOST_SIDE))
        seen = part.pixels if (unseen := part.unseen()) is None else part.pixels[~unseen]
        span = float(seen.max()) - float(seen.min()) if seen.size else 0
        if not 0 < span < LARGEST_SPAN:
            continue
        (plane,) = centred_values(part, np.array([seen.min()]), span)
        down, across = (1 - 2 * (np.arange(n, dtype=np.float32) % 2) for n in plane.shape)
        plane -= blur(plane, NEAR)
        carriers = (
            down[:, None] + across,
            down[:, None] - across,
            np.sqrt(np.float32(2)) * np.outer(down, across),
        )
        for index, carrier in enumerate(carriers):
            colour = blur(plane * carrier, NEAR)
            near += float(np.vdot(colour, colour))
            far[index] += np.square(blur(colour, FAR)).sum()
    if far.sum() <= LEAST_SHARE * near or far[:2].min() > MOST_GREEN_GAP * far.sum():
        return None
    return "1GG2" if far[0] > far[1] else "G12G"
