"""The smoother: a last correction of each refined frame, from the two before and the two after it.

Frames are refined one by one, so their errors flicker even where the scene changes slowly. The
correction is a weighted sum of a few linear filters of the five frames. A small network chooses the
weights for each block, from how strong the filters' outputs are there and how they correlate.

The frames are not aligned. What moves or flashes differs from its neighbours by far more than the
expected error, and such a difference is ignored.
"""

import math
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Samples
from bksvd_cli.kernels.bands import BLOCK
from bksvd_cli.model.blurs import blur
from bksvd_cli.model.networks import architectures
from bksvd_cli.model.networks.runtime import FeatureMap, shipped
from bksvd_cli.model.noise.bands import block_means, weighted_sum, whole_blocks
from bksvd_cli.model.refiner import BOUND, Refined

REACH = 2  # Frames on each side.
LARGEST = 1e3  # Times the noise; squares of squares must fit float32.
# The rest are part of what the network was trained on.
FINE, COARSE = 0.7, 1.2  # Blurs, in pixels.
POOLING = 2.5  # A blur in blocks, over which weak evidence adds up.
PLAUSIBLE = 3.0  # Times the expected error. A larger difference counts less the larger it is.
# Filters along the frames: second and fourth differences and a slope; and a mean and two bands.
OF_ESTIMATES = np.array([[0, 1, -2, 1, 0], [-1, 4, -6, 4, -1], [0, -1, 0, 1, 0]])
OF_REMOVED = np.array([[1, 1, 1, 1, 1], [-2, 1, 2, 1, -2], [1, -4, 6, -4, 1]])


class SmootherInput(NamedTuple):
    """One plane around a frame.

    Attributes:
        steps: (5, height, width), from the frame's estimate to each frame's, in units of its noise.
        removed: (5, height, width), from each frame, in units of that one's noise.
        estimate: the frame's own, on a scale on which its noise is `unit`.
        refined: what the refiner gave for this plane.
    """

    steps: Floats
    removed: Floats
    estimate: Floats
    unit: Floats
    refined: Refined


def _along(filters: np.ndarray, frames: Floats) -> Floats:
    units = filters / np.linalg.norm(filters, axis=1, keepdims=True)
    return np.tensordot(units.astype(np.float32), frames.clip(-LARGEST, LARGEST), 1)


def _plausible(errors: Samples) -> Floats:
    return np.divide(errors, 1 + np.square(errors / PLAUSIBLE), out=errors)


def candidates_of(scene: SmootherInput) -> tuple[Floats, Floats]:
    """The filters' outputs over the expected error, in whole blocks; and the blocks' clues."""
    (bend, ripple, slope), variance = _along(OF_ESTIMATES, scene.steps), scene.refined.variance
    error, own = np.sqrt(variance), scene.removed[REACH].clip(-LARGEST, LARGEST)
    detail = (blur(scene.estimate, FINE) - scene.estimate) / scene.unit
    differences = [
        bend, ripple, slope, blur(bend, COARSE), blur(ripple, COARSE),
        detail, detail - blur(detail, FINE), scene.refined.blend, scene.refined.correction,
    ]  # fmt: skip
    sudden = np.square(bend)
    planes = [
        *(_plausible(difference / error) for difference in differences),
        *(blur(plane, COARSE) for plane in _along(OF_REMOVED, scene.removed)),
        own * error,
        blur(own, FINE) * sudden / ((1 + sudden) * error),  # What a transient has lost.
    ]
    candidates = whole_blocks(np.array(planes, np.float32))
    del planes, differences  # The products need the room.
    levels = [np.log(block_means(variance)) / 2 + 1.5, block_means(np.log1p(sudden / variance))]
    gram = gram_by_block(candidates)
    down, across = (blur(np.eye(side), POOLING / math.sqrt(2)) for side in gram.shape[2:])
    return candidates, np.concatenate(
        [levels, *_described(gram), *_described(down @ gram @ across)]
    )


def gram_by_block(planes: Floats) -> Floats:
    """(planes, planes, rows, columns): the mean product of each two planes, in each block."""
    count, _, width = planes.shape
    rows = planes.reshape(count, -1, BLOCK, width // BLOCK, BLOCK).transpose(1, 3, 0, 2, 4)
    products = np.empty((count, count, *rows.shape[:2]), np.float32)
    for index, row in enumerate(rows):  # One row's copy stays in the cache.
        blocks = row.reshape(len(row), count, -1)
        products[:, :, index] = np.moveaxis(blocks @ blocks.swapaxes(1, 2), 0, -1) / BLOCK**2
    return products


def _described(gram: Floats) -> tuple[Floats, Floats]:
    """As logarithms of the root mean squares, and correlations; each brought to about 1."""
    sizes = np.sqrt(np.einsum("iiyx->iyx", gram) + 1e-4)
    one, other = np.triu_indices(len(gram), 1)
    return 1.5 * np.log(sizes) + 2, 2 * gram[one, other] / (sizes[one] * sizes[other])


def smooth(scene: SmootherInput) -> Floats:
    """What to add to the frame's estimate, in units of its noise."""
    candidates, clues = candidates_of(scene)
    weights = architectures.smoother(
        shipped("smoother"), FeatureMap.of([(clues, 1)]), len(candidates)
    )
    gains, (height, width) = np.moveaxis(weights.pixels, -1, 0), scene.estimate.shape
    total = weighted_sum(candidates, gains[: len(candidates)])[:height, :width]
    return BOUND * np.tanh(total * np.sqrt(scene.refined.variance) / BOUND)
