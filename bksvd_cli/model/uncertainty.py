"""How far each restored sample may lie from the truth.

The posterior (eq. 24) lets through one unit of noise for each degree of freedom that a patch used,
but knows nothing of the atoms that were dropped. Their trace shows in how overlapping estimates
disagree, and in what was removed beyond the noise. The log of the error's variance is a weighted
sum of the logs of these clues, fitted on CC0 photographs by `tests/benchmarks/uncertainty.py`.

Departure: the paper gives no error map.
"""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.lanes import aligned_copy, aligned_zeros
from bksvd_cli.kernels.overlap import add_patches
from bksvd_cli.model.coding import AnyCoder
from bksvd_cli.model.patches import Band, Grid, average_bands, cut_patches, taper_of
from bksvd_cli.model.scales import blur, wide_blur

WEIGHTS_FILE = Path(__file__).with_name("error_weights.json")
GRID = Grid(5, 5, 2)  # Every pixel still meets two patches or more, at a twelfth of the coding.
VARIANCE_LIMITS = (1e-3, 1.4)  # Beyond these the fit would be extrapolating.
CAUTION = 1.07  # Finely textured pictures err a little more than those of the fit.
QUIET_FREEDOM = 0.25  # Patches that use fewer degrees of freedom remove the noise whole.
LEAST_QUIET_SHARE = 0.02  # With less quiet ground than this, its evidence fades out.
NEAR, AROUND, FAR = 1, 14, 24  # Blurs in pixels: the fainter a clue, the more pixels it needs.
# These keep the logs finite, and each clue within the range that the fit has seen.
SLOPE_LIMITS, FREEDOM_LIMITS, DISAGREEMENT_LIMITS = (0.003, 30), (0.1, 36), (0.01, 10)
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
    return average_bands(estimate_band, grid, size, taper, np.zeros((2, *result.shape), np.float32))


def _log(clue: Floats, limits: tuple[float, float]) -> Floats:
    return np.log(np.minimum(clue, limits[1]) + limits[0])


def _plane_clues(observed: Floats, result: Floats, coder: AnyCoder) -> list[Floats]:
    """The first two are what a colour difference also needs to know of brightness."""
    freedom, disagreement = _posterior(observed, result, coder)
    down, across = np.gradient(result)
    slope = _log(blur(np.square(down) + np.square(across), NEAR), SLOPE_LIMITS)
    busy = _log(wide_blur(freedom, AROUND), FREEDOM_LIMITS)
    # Where no atom was used, what was removed beyond the noise is detail that is now missing.
    excess, quiet = np.square(observed - result) - 1, 1 / np.square(1 + freedom / QUIET_FREEDOM)
    lost = wide_blur(excess * quiet, FAR) / (wide_blur(quiet, FAR) + LEAST_QUIET_SHARE)
    lost, excess = lost.clip(*LOST_LIMITS), wide_blur(excess, AROUND).clip(*EXCESS_LIMITS)
    return [
        slope,
        _log(freedom, FREEDOM_LIMITS),
        _log(blur(disagreement, NEAR), DISAGREEMENT_LIMITS),
        *(busy, excess, lost),
        *(slope * slope, slope * busy, slope * lost, busy * busy, busy * excess, busy * lost),
    ]


def clues(observed: Floats, result: Floats, coder: AnyCoder) -> Iterator[tuple[str, list[Floats]]]:
    """For each plane, its role and the planes whose weighted sum gives its log variance."""
    first = _plane_clues(observed[0], result[0], coder)
    yield "grey" if len(result) == 1 else "brightness", first
    for noisy, restored in zip(observed[1:], result[1:], strict=True):
        yield "difference", _plane_clues(noisy, restored, coder) + first[:2]


@cache
def _weights() -> dict[str, dict[str, list[float]]]:
    return json.loads(WEIGHTS_FILE.read_text())


def error_variance(observed: Floats, result: Floats, coder: AnyCoder, *, grouped: bool) -> Floats:
    """The variance of each sample's error, for planes whose noise had variance 1."""
    logs = np.empty_like(result)
    for total, (role, planes) in zip(logs, clues(observed, result, coder), strict=True):
        total[:], *weights = _weights()["grouped" if grouped else "sparse"][role]
        for weight, plane in zip(weights, planes, strict=True):
            total += weight * plane
    np.clip(logs, *np.log(VARIANCE_LIMITS, dtype=np.float32), out=logs)
    return np.exp(logs) * np.float32(CAUTION)
