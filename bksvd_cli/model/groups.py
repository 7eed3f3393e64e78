"""Group passes: Wiener filters that similar patches teach one another.

X holds a group's k pilot patches as centred rows, Z the noisy ones, and R = Z - X. A patch has n
samples, over all its channels. With A = X X' and noise of variance v, the result is a blend of::

    across pixels:   Z X' (A + k v I)^-1 X  =  X + (R X' - k v I) (A + k v I)^-1 X
    across patches:  A (A + n v I)^-1 Z     =  Z - n v (A + n v I)^-1 Z

The right-hand forms compute only the correction, which keeps float32 exact enough where the signal
is far above the noise. The first filter is that of NL-Bayes, and the second that of NL-Ridge.

Departure: the paper has no such stage.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels import groups as group_kernels
from bksvd_cli.kernels.lanes import LANES, TAG_MASK, aligned_copy, aligned_zeros, padded
from bksvd_cli.kernels.matching import WINDOW_BLOCK, match
from bksvd_cli.model.patches import Band, Grid, average_bands, patch_means, taper_of
from bksvd_cli.reports import Progress, no_progress, part_of

STAGE = "Filtering groups"


@dataclass(frozen=True)
class GroupPass:
    """One pass over the image.

    Attributes:
        size: a patch's side.
        members: k, a multiple of 16.
        step: the distance between reference patches; at most `size`.
        window: rows and columns of the candidates around a reference.
        pixel_ridge: a factor on k v.
        patch_share: the weight of the filter across patches; 0 saves its cost.
        trust: how far the group's mean moves from the pilot's to the noisy patches'.
        guide_noise: the share of Z - X put back for matching, so the pilot's flaws are not matched.
        leave: the share of the input's noise that is left in for the next pass.
        taper: see `taper_of`.
    """

    size: int
    members: int
    step: int
    window: tuple[int, int] = (32, 32)
    pixel_ridge: float = 1.0
    patch_share: float = 0.3
    trust: float = 0.55
    guide_noise: float = 0.5
    leave: float = 0.0
    taper: float = 0.0

    def __post_init__(self) -> None:
        rows, columns = self.window
        fits = self.members <= rows * columns <= TAG_MASK + 1 and self.step <= self.size <= LANES
        if not fits or self.members % LANES or rows % 4 or columns % WINDOW_BLOCK:
            raise ValueError(f"the kernels cannot run {self}")

    @property
    def least_side(self) -> int:
        """The smallest image that holds the search window."""
        return max(self.window) + self.size - 1

    @property
    def cost(self) -> float:
        """Roughly the time for a pixel, to pace progress."""
        return self.members**2 * (self.size**2 + self.members) / self.step**2


def find_groups(guide: Floats, references: Indices, settings: GroupPass) -> Indices:
    """(n_references, k): the corners of the patches nearest each reference, itself among them."""
    # Kernels write through these, so they are valid even if an overflow leaves too few matches.
    groups = references[:, None].repeat(settings.members, axis=1)
    match(guide, references, settings.size, aligned_zeros(*settings.window), groups)
    return groups


def filter_pass(
    pilot: Floats,
    noisy: Floats,
    variances: Floats | float,
    settings: GroupPass,
    *,
    phase: int = 0,
    origin: tuple[int, int] = (0, 0),
    progress: Progress = no_progress,
) -> Floats:
    """Filter `noisy` (channels, height, width) once, matching on the first channel.

    Args:
        variances: the noise's, above 0: a number, or a plane with each patch's at its corner.
        phase, origin: see `Grid`.
    """
    channels, height, width = pilot.shape
    size, k = settings.size, settings.members
    if noisy.shape != pilot.shape or min(height, width) < settings.least_side:
        raise ValueError(f"need two images of one shape, at least {settings.least_side} a side")
    pilot, noisy = aligned_copy(pilot), aligned_copy(noisy)
    guide = aligned_copy(pilot[0] + np.float32(settings.guide_noise) * (noisy[0] - pilot[0]))
    levels = aligned_copy(np.broadcast_to(variances, (height, width)))
    taper = taper_of(size, settings.taper)
    fields = group_kernels.Wiener._fields
    wiener = group_kernels.Wiener(*(np.float32(getattr(settings, name)) for name in fields))

    def estimate_band(references: Indices) -> Band:
        groups = find_groups(guide, references, settings)
        top, bottom = int(groups.min()) // width, int(groups.max()) // width + size
        sums = aligned_zeros(channels + 1, bottom - top, width)
        rows = aligned_zeros(group_kernels.PATCH_MATRICES, k + 1, padded(channels * size * size))
        small = aligned_zeros(group_kernels.MEMBER_MATRICES, k, k)
        np.fill_diagonal(small[0], 1)
        group_kernels.filter_groups(
            pilot, noisy, levels, groups, size, wiener, taper, rows, small, top, sums
        )
        return Band(top, sums)

    grid = Grid(settings.step, settings.step, settings.step // 2, phase, origin)
    return average_bands(estimate_band, grid, size, taper, pilot, stage=STAGE, progress=progress)


def filter_groups(
    pilot: Floats,
    observed: Floats,
    passes: Sequence[GroupPass],
    *,
    origin: tuple[int, int] = (0, 0),
    progress: Progress = no_progress,
) -> Floats:
    """Improve an estimate of `observed`, Y, whose noise is white with variance 1.

    As in LIChI, each pass but the last leaves some noise in. Its input Z is taken to hold the share
    t = max(1 - rms(Y - Z), what the last pass left), measured locally. Its result F is the next
    pilot, and F + (leave / t)(Z - F) the next Z.
    """
    ends = np.cumsum([0.0] + [settings.cost for settings in passes])
    current, share = observed, np.ones(observed.shape[1:], np.float32)
    for index, settings in enumerate(passes):
        if index:
            removed = observed - current
            removed_variance = np.einsum("cij,cij->ij", removed, removed) / len(removed)
            share = 1 - np.sqrt(patch_means(removed_variance, settings.size))
            np.maximum(share, passes[index - 1].leave, out=share)
        pass_progress = part_of(progress, ends[index] / ends[-1], ends[index + 1] / ends[-1])
        pilot = filter_pass(
            pilot,
            current,
            share * share,
            settings,
            phase=index,
            origin=origin,
            progress=pass_progress,
        )
        if settings.leave:
            kept = np.minimum(settings.leave / _at_centres(share, settings.size), 1)
            current = pilot + kept * (current - pilot)
    return pilot


def _at_centres(corner_values: Floats, size: int) -> Floats:
    """Move each whole patch's value from its corner to its centre, and extend to the borders."""
    height, width = corner_values.shape
    whole = corner_values[: height - size + 1, : width - size + 1]
    return np.pad(whole, (size // 2, (size - 1) // 2), mode="edge")
