"""Dividing stabilised planes by their noise, by place and by frequency, and the way back.

Only detail is divided by a level that varies, so that the level's own shape is not drawn into the
picture. What the denoiser removed is carried back, not its estimate, so nothing has to be inverted.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from bksvd_cli.frames import Doubles, Floats, Samples
from bksvd_cli.model.blurs import blur, wide_blur
from bksvd_cli.model.noise.bands import WIDTHS, Bands, at_pixels, total_level
from bksvd_cli.parallel import ordered_map

MARGIN = 1.2  # Noise that was processed is never made quite white, nor quite Gaussian.
FLOOR = 0.5  # Of the peak level. Whitening further sharpens the picture until it is not sparse.
BACK = 0.5  # What is removed from a quieter band is partly picture; see `ShapedWhitening`.
# No noise is larger, on the white scale. A coder's shortfall on a quiet block can be, and would be
# magnified in a louder block beside it.
MOST_REMOVED = 8.0
SHAPE_WIDTH = 1.5  # In blocks. A spectrum's shape is trusted over this width, its height locally.


class Whitening(Protocol):
    """One tile.

    Attributes:
        white: (planes, height, width), with noise that is white and has variance 1.
        levels: (planes, bands, rows, columns), by block or for the whole tile.
        stds: the noise's standard deviation in each stabilised plane; it broadcasts to them.
    """

    white: Floats
    levels: Floats
    stds: Floats

    def change_for(self, estimate: Floats) -> Floats:
        """What must be added to the stabilised planes, for this estimate of `white`."""


class FlatWhitening:
    """For white noise: a level for each plane, times a `depth` for each pixel or for all."""

    def __init__(
        self, planes: Samples, levels: Doubles, depth: Floats | None, strengths: Doubles
    ) -> None:
        depth = np.ones((1, 1), np.float32) if depth is None else depth
        self.stds = levels[:, None, None].astype(np.float32) * depth
        self._scales = self.stds * strengths[:, None, None].astype(np.float32)
        self.levels = np.repeat(levels[:, None, None, None], len(WIDTHS), axis=1).astype(np.float32)
        self.white = (planes / self._scales).astype(np.float32, copy=False)
        if depth.size > 1:
            smooth = np.array([wide_blur(plane, WIDTHS[-1]) for plane in planes])
        elif depth.item() != 1:  # So that the frames of a stack lie at one height.
            smooth = planes.mean(axis=(1, 2), keepdims=True)
        else:
            return
        usual = (levels * strengths)[:, None, None].astype(np.float32)
        self.white += smooth / usual - smooth / self._scales

    def change_for(self, estimate: Floats) -> Floats:
        return (estimate - self.white) * self._scales


class ShapedWhitening:
    """For correlated noise: each band is divided by its own level in each block.

    A band that is quieter than FLOOR is divided by that. What is removed from it then goes back
    times the BACK-th power of its true level over the one used.
    """

    def __init__(
        self, planes: Sequence[Bands], levels: Floats, usual: Doubles, strengths: Doubles
    ) -> None:
        """`usual` has each plane's peak level in the whole image, which divides the remainder."""
        self.levels = levels
        self.stds = np.array([at_pixels(plane, planes[0].shape) for plane in total_level(levels)])
        peaks = levels[:, :-1].max(axis=1, keepdims=True)
        shapes = np.array([[blur(band, SHAPE_WIDTH) for band in plane] for plane in levels / peaks])
        used = np.maximum(shapes, FLOOR)
        scales = used * peaks * (MARGIN * strengths[:, None, None, None]).astype(np.float32)
        self._back = scales * (shapes / used) ** BACK
        rests = (1 / (MARGIN * usual * strengths)).tolist()
        jobs = zip(planes, 1 / scales, rests, strict=True)
        self.white = np.array(list(ordered_map(lambda job: Bands.weighted(*job), jobs)))

    def change_for(self, estimate: Floats) -> Floats:
        def carried(index: int) -> Floats:
            change = (estimate[index] - self.white[index]).clip(-MOST_REMOVED, MOST_REMOVED)
            removed, gains = Bands(change), self._back[index]
            return removed.weighted(gains, at_pixels(gains[-1], removed.blurs[0].shape))

        return np.array(list(ordered_map(carried, range(len(estimate)))))
