"""How far each restored sample may lie from the truth.

The posterior (eq. 24) lets through one unit of noise for each degree of freedom that a patch used,
but knows nothing of the atoms that were dropped. Their trace shows in how overlapping estimates
disagree, and in what was removed beyond the noise. The log of the error's variance is a weighted
sum of the logs of these clues, fitted on CC0 photographs by `tests/benchmarks/uncertainty.py`.

Departure: the paper gives no error map.
"""

import json
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.lanes import aligned_copy, aligned_zeros
from bksvd_cli.kernels.overlap import add_patches
from bksvd_cli.model.patches import Band, Grid, average_bands, cut_patches, taper_of
from bksvd_cli.model.presets import Schedule
from bksvd_cli.model.pyramid import block_sums, double
from bksvd_cli.model.scales import wide_blur
from bksvd_cli.model.sparse.coding import AnyCoder
from bksvd_cli.parallel import ordered_map

WEIGHTS_FILE = Path(__file__).with_name("error_weights.json")
GRID = Grid(5, 5, 2)  # Every pixel still meets two patches or more, at a twelfth of the coding.
BAND_PIXELS = 1 << 17  # So sparse a grid needs large bands to outweigh their fixed cost.
VARIANCE_LIMITS = (1e-3, 1.4)  # Beyond these the fit would be extrapolating.
CAUTION = 1.04  # Finely textured pictures err a little more than those of the fit.
QUIET_FREEDOM = 0.25  # Patches that use fewer degrees of freedom remove the noise whole.
LEAST_QUIET_SHARE = 0.02  # With less quiet ground than this, its evidence fades out.
AROUND, FAR = 7, 12  # Blurs at half size: the fainter a clue, the more pixels it needs.
# These keep the logs finite, and each clue within the range that the fit has seen.
SLOPE_LIMITS, FREEDOM_LIMITS, DISAGREEMENT_LIMITS = (0.01, 100), (0.1, 36), (0.01, 10)
LOST_LIMITS, EXCESS_LIMITS = (-0.1, 0.4), (-0.7, 0.5)


def _posterior(observed: Floats, result: Floats, coder: AnyCoder) -> Floats:
    """The patches' mean degrees of freedom, and their mean squared distance from `result`."""
    size, width, taper = coder.size, observed.shape[1], taper_of(coder.size)
    observed, result = aligned_copy(observed), aligned_copy(result)

    def estimate_band(corners: Indices) -> Band:
        top = int(corners[0]) // width
        rows = int(corners[-1]) // width + size - top
        sums, spare = aligned_zeros(3, rows, width), aligned_zeros(rows, width)
        patches, places = cut_patches(observed, corners, size), corners - top * width
        freedoms, ones = coder.code(patches), np.ones(len(corners), np.float32)
        patches -= cut_patches(result, corners, size)
        patches *= patches
        add_patches(patches, places, ones, taper, size, sums[1], sums[2])
        patches[:] = freedoms[:, None]
        add_patches(patches, places, ones, taper, size, sums[0], spare)
        return Band(top, sums)

    grid = GRID if size >= GRID.down else Grid(size, size)
    nothing = np.zeros((2, *result.shape), np.float32)
    return average_bands(estimate_band, grid, size, taper, nothing, band_pixels=BAND_PIXELS)


def _means(planes: Floats) -> Floats:
    """Over blocks of 2x2 pixels. The clues are smooth, so they are worked out at half size."""
    return block_sums(planes) * np.float32(0.25)


def _log(clue: Floats, limits: tuple[float, float]) -> Floats:
    return np.log(np.minimum(clue, limits[1]) + limits[0])


def _plane_clues(planes: tuple[Floats, Floats], coder: AnyCoder) -> list[Floats]:
    """The first two are what a colour difference also needs to know of brightness."""
    observed, result = planes
    freedom, disagreement = _means(_posterior(observed, result, coder))
    down, across = np.gradient(_means(result))
    slope = _log(np.square(down) + np.square(across), SLOPE_LIMITS)
    busy = _log(wide_blur(freedom, AROUND), FREEDOM_LIMITS)
    # Where no atom was used, what was removed beyond the noise is detail that is now missing.
    excess, quiet = (
        _means(np.square(observed - result)) - 1,
        1 / np.square(1 + freedom / QUIET_FREEDOM),
    )
    lost = wide_blur(excess * quiet, FAR) / (wide_blur(quiet, FAR) + LEAST_QUIET_SHARE)
    lost, excess = lost.clip(*LOST_LIMITS), wide_blur(excess, AROUND).clip(*EXCESS_LIMITS)
    return [
        slope,
        _log(freedom, FREEDOM_LIMITS),
        _log(disagreement, DISAGREEMENT_LIMITS),
        *(busy, excess, lost),
        *(slope * slope, slope * busy, slope * lost, busy * busy, busy * excess, busy * lost),
    ]


def clues(
    observed: Floats, result: Floats, coder: AnyCoder, atoms_per_patch: float
) -> Iterator[tuple[str, list[Floats]]]:
    """For each plane, its role and the half-size planes whose weighted sum gives its log variance.

    The more atoms the whole image takes, the more grain of its own hides under the noise.
    """
    first, *others = ordered_map(
        partial(_plane_clues, coder=coder), zip(observed, result, strict=True)
    )
    clarity = _log(np.full_like(first[0], atoms_per_patch), FREEDOM_LIMITS)
    yield "brightness" if others else "grey", [*first, clarity, clarity * first[0]]
    for own in others:
        yield "difference", [*own, clarity, clarity * own[0], *first[:2]]


@cache
def _weights() -> dict[str, dict[str, list[float]]]:
    return json.loads(WEIGHTS_FILE.read_text())


def error_variance(observed: Floats, result: Floats, coder: AnyCoder, schedule: Schedule) -> Floats:
    """The variance of each sample's error, for planes whose noise had variance 1."""
    variances = np.empty_like(result)
    for variance, (role, planes) in zip(
        variances, clues(observed, result, coder, schedule.atoms_per_patch), strict=True
    ):
        constant, *weights = _weights()["grouped" if schedule.passes else "sparse"][role]
        logs = np.full_like(planes[0], constant)
        for weight, plane in zip(weights, planes, strict=True):
            logs += weight * plane
        np.clip(logs, *np.log(VARIANCE_LIMITS, dtype=np.float32), out=logs)
        variance[:] = double(np.exp(logs) * np.float32(CAUTION), variance.shape)
    return variances
