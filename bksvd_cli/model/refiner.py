"""The refiner: a small network that corrects the patch estimate, by a bounded amount.

It sees what was removed and the estimate's own detail, in units of the noise and compressed by
asinh. So it knows no offset or scale, and a bright star cannot swamp it. It is trained for least
squares, so it averages what is likely and invents no texture.

Departure: the paper learns from nothing but the image.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from bksvd_cli.frames import COLOUR_CHANNELS, Floats, Samples
from bksvd_cli.kernels.lanes import padded
from bksvd_cli.model.blurs import blur, wide_blur
from bksvd_cli.model.networks import architectures
from bksvd_cli.model.networks.runtime import FeatureMap, shipped
from bksvd_cli.model.noise.bands import at_pixels
from bksvd_cli.model.pyramid import box_means
from bksvd_cli.parallel import ordered_map

CELL = 8  # Pixels: a side must be a multiple of the network's coarsest step.
BOUND = 1.0  # No pixel is moved by more than this many standard deviations of the noise.
MOST_VARIANCE = 1.0  # Where nothing can be removed, the error is the noise.
# Where most of the noise stays, the network would take a picture's own grain for more of it. So a
# correction shrinks as the variance that is left, over this blur, nears 1.
CAUTION_WIDTH = 12.0
# The share of the joint estimate that is taken, by how alike the neighbours are.
UNRELATED, DOUBTFUL, HELPFUL = 0.25, 0.35, 0.6
# In log variance, the tile's plus that within a blur: from where the still's answer stands, to
# where the stack's does. Between them the two are averaged, which beats either.
LEADS, LEAD_WIDTH = (-0.3, 0.6), 3.0
# The rest are part of what the network was trained on.
DETAILS = ((3, 1.5), (15, 0.4))  # The width of a box, and a factor on what its mean lacks.
CLUES = 1 + len(DETAILS)
JOINT_FACTOR, NEIGHBOUR_FACTORS = 4.0, (1.0, 1.0, 2.0, 2.0, 2.0)  # They bring each to about 1.


class RefinerInput(NamedTuple):
    """What the refiner is shown of a tile; planes are (planes, height, width).

    Attributes:
        removed, estimate: on a scale on which the noise is `unit`.
        unit: it broadcasts to a plane.
        levels: (planes, bands, rows, columns) by block, or for the whole tile.
        grade: how good the patch estimate is; see `Schedule`.
        joint: in a stack, what the estimate with neighbours adds to `estimate`.
        neighbours: in a stack, the clues of `stacks.window`, in units of the noise.
    """

    removed: Floats
    estimate: Floats
    unit: Floats
    levels: Floats
    grade: float
    joint: Floats | None = None
    neighbours: Floats | None = None

    def of_planes(self, span: slice) -> "RefinerInput":
        removed, estimate, levels = self.removed[span], self.estimate[span], self.levels[span]
        if self.joint is None or self.neighbours is None:
            return RefinerInput(removed, estimate, self.unit, levels, self.grade)
        return RefinerInput(
            removed, estimate, self.unit, levels, self.grade, self.joint[span], self.neighbours
        )

    def turned(self, turn: int) -> "RefinerInput":
        fields: list[Any] = [_turned(x, turn) if isinstance(x, np.ndarray) else x for x in self]
        return RefinerInput(*fields)


class Refined(NamedTuple):
    """In units of the noise.

    Attributes:
        blend: the share of `RefinerInput.joint` that is to be added; 0 for a still.
        correction: what is to be added beyond that.
        variance: of the error that is then left.
    """

    blend: Floats
    correction: Floats
    variance: Floats


def _asinh(values: Floats) -> Floats:
    """NumPy's own is four times as slow without AVX-512."""
    sizes = np.abs(values, out=np.empty(values.shape, np.float32)).clip(max=1e18)
    roots = np.square(sizes)
    roots += 1
    sizes += np.sqrt(roots, out=roots)
    return np.copysign(np.log(sizes, out=sizes), values, out=sizes)


def inputs_of(scene: RefinerInput) -> tuple[Floats, Floats]:
    """For one plane or three: four facts of each 2x2 cell, and the clues of each pixel.

    Those of a stack's neighbours come first, and then those of each plane.
    """
    count, height, width = scene.estimate.shape
    scale = 1 / scene.unit

    def detail(plane: Floats, side: int, factor: float) -> Floats:
        return 2 * _asinh((plane - box_means(plane, side)) * (factor * scale))

    def compressed(plane: Floats, factor: Samples | float) -> Floats:
        return 4 * _asinh(plane * (factor / 4))

    makers: list[Callable[[], Floats]] = []
    if scene.joint is not None and scene.neighbours is not None:
        makers.append(partial(compressed, scene.joint[0], JOINT_FACTOR * scale))
        makers += map(partial(partial, compressed), scene.neighbours, NEIGHBOUR_FACTORS)
    for removed, estimate in zip(scene.removed, scene.estimate, strict=True):
        makers.append(partial(compressed, removed, scale))
        makers += (partial(detail, estimate, *box) for box in DETAILS)
    clues = np.empty((len(makers), padded(height, CELL), padded(width, CELL)), np.float32)
    extra = (0, clues.shape[1] - height), (0, clues.shape[2] - width)

    def fill(index: int) -> None:
        clues[index] = (
            np.pad(makers[index](), extra, "symmetric") if np.any(extra) else makers[index]()
        )

    list(ordered_map(fill, range(len(makers))))
    logs, facts = (
        np.log(scene.levels),
        np.zeros((4, clues.shape[1] // 2, clues.shape[2] // 2), np.float32),
    )
    facts[1], facts[2] = count > 1, scene.grade
    if logs[0, 0].size > 1:
        facts[0] = at_pixels(0.5 + (logs[0, 2] - logs[0, 0]) / 2, clues.shape[1:])[::2, ::2]
    if count > 1:
        colour = (logs[1:, 3].mean(axis=0) - logs[0, 2]) / 2
        facts[3] = at_pixels(colour, clues.shape[1:])[::2, ::2] if colour.size > 1 else colour
    return facts, clues


def log_variance(output: Samples) -> Samples:
    """From the network's output, in NumPy or in PyTorch."""
    return output.clip(-6, 10) - 2


def joint_share(output: Samples) -> Samples:
    """From the network's output, in NumPy or in PyTorch: between 0 and 1."""
    return 0.5 + 0.5 * output / (1 + output * output) ** 0.5


def _outputs(scene: RefinerInput) -> Floats:
    """Raw: the planes' corrections, then their log variances, and in a stack the joint share."""
    count, height, width = scene.estimate.shape
    (facts, clues), channels = inputs_of(scene), [*range(count), *range(3, 3 + count)]
    cells = FeatureMap.of([(facts, 1), (clues, 2)])
    shape = clues.shape[1:]
    del facts, clues  # The network needs the room.
    network = "refiner"
    if scene.joint is not None:
        network, channels = "stack_refiner", [*channels, 6]
    cells = architectures.refiner(shipped(network), cells, architectures.REFINER_OUTPUTS[network])
    outputs = np.empty((len(channels), *shape), np.float32)
    for index, down, across in np.ndindex(len(channels), 2, 2):
        outputs[index, down::2, across::2] = cells.pixels[
            ..., 4 * channels[index] + 2 * down + across
        ]
    return outputs[:, :height, :width]


def _turned(planes: Floats, turn: int, *, back: bool = False) -> Floats:
    """By its bits: half a turn, a transposition, and a mirror image; or the way `back`."""
    planes = planes[..., ::-1] if turn & 4 and back else planes
    planes = planes[..., ::-1, ::-1] if turn & 1 else planes
    planes = planes.swapaxes(-1, -2) if turn & 2 else planes
    return planes[..., ::-1] if turn & 4 and not back else planes


def refine(scene: RefinerInput, turns: int = 1) -> Refined:
    """The network is shown up to eight `turns` of the scene, and its answers are averaged.

    A plane whose neighbours help little is also refined as a still, and at each place the surer
    answer prevails.
    """
    refined = _answer(scene, turns)
    if scene.joint is None:
        return refined
    taken = share_taken(scene, refined)
    if taken > HELPFUL:
        return refined
    still = _answer(scene._replace(joint=None, neighbours=None), turns)
    pairs = zip(still.variance, refined.variance, strict=True)
    lead = np.log([blur(a, LEAD_WIDTH) / blur(b, LEAD_WIDTH) for a, b in pairs])
    lead += np.log(still.variance.mean() / refined.variance.mean())
    weight = np.float32(
        np.interp(lead, LEADS, (0, 1)) * np.interp(taken, (UNRELATED, DOUBTFUL), (0, 1))
    )
    return Refined(*(b + weight * (a - b) for a, b in zip(refined, still, strict=True)))


def share_taken(scene: RefinerInput, refined: Refined) -> float:
    """Of a stack's joint estimate, over the whole tile."""
    step = np.float32(0) if scene.joint is None else scene.joint / scene.unit
    return float(np.sum(refined.blend * step) / (np.vdot(step, step) or 1))


def _answer(scene: RefinerInput, turns: int) -> Refined:
    parts, count = [], len(scene.estimate)
    together = count if count == COLOUR_CHANNELS else 1
    for first in range(0, count, together):
        own = scene.of_planes(slice(first, first + together))
        outputs = reduce(
            np.add, (_turned(_outputs(own.turned(t)), t, back=True) for t in range(turns))
        )
        outputs /= turns
        raw, spread, share = np.split(outputs, [len(own.estimate), 2 * len(own.estimate)])
        blend = np.zeros((len(raw), 1, 1), np.float32)
        if own.joint is not None:
            blend = joint_share(share) * own.joint / own.unit
        variance = np.minimum(np.exp(log_variance(spread)), MOST_VARIANCE)
        unsure = np.array([wide_blur(plane, CAUTION_WIDTH) for plane in variance])
        trust = 1 / (1 + unsure * unsure)
        if own.levels[0, 0].size == 1:  # White: what stays of it is mostly the picture's own grain.
            trust *= np.maximum(1 - unsure * unsure * unsure, 0)
        parts.append((blend, BOUND * np.tanh(raw / BOUND) * trust, variance))
    return Refined(*map(np.concatenate, zip(*parts, strict=True)))
