"""The refiner: a small network that corrects the patch estimate, by a bounded amount.

It sees what was removed and the estimate's own detail, in units of the noise and compressed by
asinh. So it knows no offset or scale, and a bright star cannot swamp it. It is trained for least
squares, so it averages what is likely and invents no texture.

Departure: the paper learns from nothing but the image.
"""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Samples
from bksvd_cli.kernels.lanes import padded
from bksvd_cli.model.colour import triples
from bksvd_cli.model.networks import architectures
from bksvd_cli.model.networks.runtime import FeatureMap, shipped
from bksvd_cli.model.noise.bands import at_pixels
from bksvd_cli.model.pyramid import box_means
from bksvd_cli.parallel import ordered_map

CELL = 8  # Pixels: a side must be a multiple of the network's coarsest step.
BOUND = 1.0  # No pixel is moved by more than this many standard deviations of the noise.
# The rest are part of what the network was trained on.
DETAILS = ((3, 1.5), (15, 0.4))  # The width of a box, and a factor on what its mean lacks.
CLUES = 1 + len(DETAILS)


class Scene(NamedTuple):
    """What the refiner is shown of a tile; planes are (planes, height, width).

    Attributes:
        removed, estimate: on a scale on which the noise is `unit`.
        unit: it broadcasts to a plane.
        levels: (planes, bands, rows, columns) by block, or for the whole tile.
        grade: how good the patch estimate is; see `Schedule`.
    """

    removed: Floats
    estimate: Floats
    unit: Floats
    levels: Floats
    grade: float

    def of_planes(self, span: slice) -> "Scene":
        return self._replace(
            removed=self.removed[span], estimate=self.estimate[span], levels=self.levels[span]
        )


def inputs_of(scene: Scene) -> tuple[Floats, Floats]:
    """For one plane or three: four facts of each 2x2 cell, and each plane's clues for each pixel."""
    count, height, width = scene.estimate.shape
    clues = np.empty((count, CLUES, padded(height, CELL), padded(width, CELL)), np.float32)
    scale = 1 / scene.unit

    def fill(place: tuple[int, ...]) -> None:
        plane, clue = place
        if clue:
            side, factor = DETAILS[clue - 1]
            values = (scene.estimate[plane] - box_means(scene.estimate[plane], side)) * (
                factor * scale
            )
        else:
            values = scene.removed[plane] * (scale / 4)
        extra = (0, clues.shape[2] - height), (0, clues.shape[3] - width)
        np.arcsinh(
            np.pad(values, extra, "symmetric") if np.any(extra) else values, out=clues[place]
        )
        clues[place] *= 2 if clue else 4

    list(ordered_map(fill, np.ndindex(count, CLUES)))
    logs, facts = (
        np.log(scene.levels),
        np.zeros((4, clues.shape[2] // 2, clues.shape[3] // 2), np.float32),
    )
    facts[1], facts[2] = count > 1, scene.grade
    if logs[0, 0].size > 1:
        facts[0] = at_pixels(0.5 + (logs[0, 2] - logs[0, 0]) / 2, clues.shape[2:])[::2, ::2]
    if count > 1:
        colour = (logs[1:, 3].mean(axis=0) - logs[0, 2]) / 2
        facts[3] = at_pixels(colour, clues.shape[2:])[::2, ::2] if colour.size > 1 else colour
    return facts, clues.reshape(-1, *clues.shape[2:])


def log_variance(output: Samples) -> Samples:
    """From the network's output, in NumPy or in PyTorch."""
    return output.clip(-6, 10) - 2


def _outputs(scene: Scene) -> Floats:
    """The raw corrections of the planes, and their raw log variances."""
    count, height, width = scene.estimate.shape
    facts, clues = inputs_of(scene)
    cells = architectures.refiner(
        shipped("refiner"), FeatureMap.of([(facts, 1), (clues, 2)])
    ).pixels
    outputs = np.empty((2, count, *clues.shape[1:]), np.float32)
    for kind, plane, down, across in np.ndindex(2, count, 2, 2):
        outputs[kind, plane, down::2, across::2] = cells[
            ..., 12 * kind + 4 * plane + 2 * down + across
        ]
    return outputs[..., :height, :width]


def _turned(planes: Floats, turn: int) -> Floats:
    """Half a turn for the first bit, and a transposition for the second. It is its own inverse."""
    planes = planes[..., :: 1 - 2 * (turn & 1), :: 1 - 2 * (turn & 1)]
    return planes.swapaxes(-1, -2) if turn & 2 else planes


def refine(scene: Scene, turns: int = 1) -> tuple[Floats, Floats]:
    """The correction of each plane, and the variance of the error that it leaves, in units of noise.

    The network is shown up to four `turns` of the scene, and its answers are averaged.
    """
    corrections, variances = [], []
    for span in triples(len(scene.estimate)):
        own, outputs = scene.of_planes(span), np.zeros(1, np.float32)
        for turn in range(turns):
            arrays = (_turned(np.atleast_2d(array), turn) for array in own[:-1])
            outputs = outputs + _turned(_outputs(Scene(*arrays, own.grade)), turn) / turns
        corrections.append(BOUND * np.tanh(outputs[0] / BOUND))
        variances.append(np.exp(log_variance(outputs[1])))
    return np.concatenate(corrections), np.concatenate(variances)
