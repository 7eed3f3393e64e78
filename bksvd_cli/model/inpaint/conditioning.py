"""Group passes for unseen pixels: similar patches teach each patch its covariance.

A patch is taken to be Gaussian. Its covariance is the second moment of the k patches x_j nearest to
it in the estimate so far, each less its mean, and at the squared distance d_j::

    C = sum_j w_j x_j x_j' + d (smooth + white I) + nugget I + b 1 1',    w_j ~ d_j^(-3/2)

where d = sum_j w_j d_j says how well they fit, and a large b leaves the brightness free. With s the
seen pixels, and u the others, the posterior is::

    mean = C_us C_ss^-1 y_s        covariance = C_uu - C_us C_ss^-1 C_su

Overlapping patches are averaged by their precision at each pixel. The x_j come from each channel in
turn, and C serves all channels, so colours do not part at an edge.

Departure: the paper has no such stage. The filter of `model/groups.py` would take the filled pixels
for observations, and move them only a little in each pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Flags, Floats, Indices
from bksvd_cli.kernels import conditioning as kernels
from bksvd_cli.kernels.conditioning import PIXELS, SIZE, SUMS
from bksvd_cli.kernels.lanes import aligned_copy, aligned_zeros
from bksvd_cli.model.groups import STAGE
from bksvd_cli.model.patches import Grid, patch_means
from bksvd_cli.model.pyramid import widen
from bksvd_cli.parallel import ordered_map
from bksvd_cli.reports import Progress, no_progress, part_of

CHUNK = 512  # References for one thread at a time.
# `tests/benchmarks/refit.py` refits these. Their optimum is broad.
SMOOTH = 0.15
REACH = 1.2  # In pixels, of the smooth part's correlation.
WHITE = 0.004
NUGGET = 0.2
ALIKE = 1.0  # Added to d_j, so that one lucky match does not take all the weight.
TRUST = 0.1  # In d_j, the weight of a pixel that the reference did not see.
PENALTY = 1.0  # A wholly unseen patch counts as this much further away: it would confirm itself.


@dataclass(frozen=True)
class Pass:
    """One pass over the patches that hold a wanted pixel.

    Attributes:
        step: the distance between reference patches; at most 6.
        members: k.
        window: rows and columns of the candidates around a reference.
        overshoot: the change is stretched by this; below 1, it is averaged with the last pass.
        settled: a pixel that changed by less, like all its neighbours, gets no further pass.
    """

    step: int
    members: int = 96
    window: tuple[int, int] = (32, 32)
    overshoot: float = 1.0
    settled: float = 0.0

    @property
    def least_side(self) -> int:
        """The smallest image that holds the search window."""
        return max(self.window) + SIZE - 1


class PixelPosterior(NamedTuple):
    """What the last pass found at the wanted pixels, in reading order; (channels, n).

    Attributes:
        variance: the mean of the overlapping patches' posterior variances, each scaled to the
            errors that its patch made on its seen pixels.
        spread: the variance among the patches' estimates.
    """

    variance: Floats
    spread: Floats


@cache
def _prior() -> kernels.Prior:
    """The smooth part is the Matern covariance of order 3/2."""
    rows, columns = np.divmod(np.arange(PIXELS), SIZE)
    apart = np.hypot(rows[:, None] - rows, columns[:, None] - columns) / REACH
    smooth = aligned_copy(SMOOTH * (1 + apart) * np.exp(-apart))
    return kernels.Prior(smooth, np.float32(WHITE), np.float32(NUGGET), np.float32(ALIKE))


def posteriors_of(scene: kernels.Scene, references: Indices, settings: Pass) -> Floats:
    """Condition the patches with these corners; see `kernels.conditioning.condition`."""
    channels = len(scene.values)
    scratch = kernels.ConditioningScratch(
        keys=aligned_zeros(*settings.window),
        group=np.zeros(settings.members, np.int32),
        patches=aligned_zeros(settings.members + 1, channels, PIXELS),
        rows=aligned_zeros(settings.members, PIXELS),
        covariance=aligned_zeros(PIXELS, PIXELS),
        factor=aligned_zeros(PIXELS, PIXELS),
        surprises=aligned_zeros(channels),
    )
    posteriors = aligned_zeros(len(references), channels + 2, PIXELS)
    kernels.condition(scene, references, _prior(), scratch, posteriors)
    return posteriors


def _sums(
    scene: kernels.Scene, references: Indices, settings: Pass, slots: Indices, progress: Progress
) -> Floats:
    """A column for each slot; see `kernels.conditioning.add_posteriors` for the rows."""
    sums = aligned_zeros(slots.max() + 1, 1 + SUMS * len(scene.values))
    chunks = np.array_split(references, -(-len(references) // CHUNK))
    results = ordered_map(lambda chunk: posteriors_of(scene, chunk, settings), chunks)
    for done, (chunk, posteriors) in enumerate(zip(chunks, results, strict=True), 1):
        kernels.add_posteriors(posteriors, chunk, scene.values, slots, sums)
        progress(STAGE, done / len(chunks))
    return sums.T


def refine(
    planes: Floats,
    doubts: Floats,
    wanted: Flags,
    passes: Sequence[Pass],
    progress: Progress = no_progress,
) -> tuple[Floats, PixelPosterior]:
    """Improve the wanted pixels of planes (channels, height, width), by at least one pass.

    Args:
        doubts: (height, width); 0 where seen, and negative where nothing is known. Elsewhere the
            planes' value counts as an observation with this times the variance of its patch.
        wanted: (height, width); some of the pixels that were not seen.
    """
    channels, height, width = planes.shape
    if min(height, width) < max(settings.least_side for settings in passes):
        raise ValueError(f"planes of {planes.shape} do not hold the search window")
    scene = kernels.Scene(
        values=aligned_copy(planes),
        guide=aligned_copy(planes.mean(axis=0)),
        doubts=aligned_copy(doubts),
        trusts=aligned_copy(np.where(doubts == 0, np.float32(1), np.float32(TRUST))),
        means=aligned_zeros(height, width),
        penalties=aligned_copy(1 + np.float32(PENALTY) * patch_means(doubts != 0, SIZE)),
    )
    values, pixels = scene.values.reshape(channels, -1), np.flatnonzero(wanted)
    latest = np.empty((SUMS * channels, len(pixels)), np.float32)
    moving = np.arange(len(pixels))
    for index, settings in enumerate(passes):
        where, slots = pixels[moving], np.full((height, width), -1, np.int32)
        slots.ravel()[where] = np.arange(len(where))
        scene.means[:] = patch_means(scene.guide, SIZE)
        span = part_of(progress, index / len(passes), (index + 1) / len(passes))
        sums = _sums(scene, _references(slots >= 0, settings.step, index), settings, slots, span)
        latest[:, moving] = means = sums[1:] / sums[0]
        change = means[:channels]
        values[:, where] = updated = values[:, where] + np.float32(settings.overshoot) * change
        scene.guide.ravel()[where] = updated.mean(axis=0)

        moved = np.zeros((height, width), bool)
        moved.ravel()[where] = np.square(change).mean(axis=0) > settings.settled**2
        widen(moved)
        moving = np.flatnonzero(moved.ravel()[pixels])
        if not len(moving):
            break
    change, squares, variance = np.split(latest, SUMS)
    return scene.values, PixelPosterior(variance, np.maximum(squares - change * change, 0))


def _references(wanted: Flags, step: int, phase: int) -> Indices:
    """The corners on a grid whose patches hold a wanted pixel away from their own edge."""
    corners = Grid(step, step, step // 2, phase).corners(wanted.shape, SIZE, 0, len(wanted))
    inner = wanted.copy()
    for view in (inner, inner.T):  # The image's own edge lies at the edge of every patch.
        view[1] |= view[0]
        view[-2] |= view[-1]
    return corners[patch_means(inner, SIZE - 2).ravel()[corners + wanted.shape[1] + 1] > 0]
