"""PSNR and SSIM against a clean reference, by scikit-image, summed over the planes of a file."""

import math
from itertools import product

import numpy as np

from bksvd_cli.frames import Pixels
from bksvd_cli.parallel import ordered_map

WINDOW = 7  # scikit-image's default for SSIM.
BLOCK_SIDE = 384  # SSIM holds a dozen float64 copies of whatever it is given.


class Fidelity:
    """Samples that either side lacks are left out of PSNR, and count as equal in SSIM."""

    def __init__(self, peak: float) -> None:
        self._peak = peak
        self._squared_error = self._similarity = 0.0
        self._samples = self._windows = 0

    def add(self, result: Pixels, reference: Pixels) -> None:
        """Count one plane; both are (height, width, channels)."""
        from skimage.metrics import mean_squared_error, structural_similarity

        def sums(corner: tuple[int, int]) -> tuple[float, int, float, int]:
            # Every window that starts in the block.
            rows, columns = (slice(start, start + BLOCK_SIDE + WINDOW - 1) for start in corner)
            ours, theirs = (each[rows, columns].astype(np.float64) for each in (result, reference))
            known = np.isfinite(ours) & np.isfinite(theirs)
            ours[~known] = theirs[~known] = 0
            own, similarity, windows = np.s_[:BLOCK_SIDE, :BLOCK_SIDE], 0.0, 0
            if min(ours.shape[:2]) >= WINDOW:
                windows = ours[WINDOW - 1 :, WINDOW - 1 :].size
                similarity = windows * structural_similarity(
                    ours, theirs, win_size=WINDOW, data_range=self._peak, channel_axis=2
                )
            error = mean_squared_error(ours[own], theirs[own]) * ours[own].size
            return error, int(known[own].sum()), similarity, windows

        height, width = result.shape[:2]
        corners = product(range(0, height, BLOCK_SIDE), range(0, width, BLOCK_SIDE))
        for error, samples, similarity, windows in ordered_map(sums, corners):
            self._squared_error += error
            self._samples += samples
            self._similarity += similarity
            self._windows += windows

    @property
    def psnr(self) -> float:
        """In decibels; infinite for an exact match."""
        if self._squared_error == 0:
            return math.inf
        return 10 * math.log10(self._peak**2 * self._samples / self._squared_error)

    @property
    def ssim(self) -> float:
        """NaN for a picture smaller than the window."""
        return float(self._similarity / self._windows) if self._windows else math.nan
