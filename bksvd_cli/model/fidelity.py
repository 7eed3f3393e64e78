"""PSNR and SSIM against a clean reference, by scikit-image, summed over the planes of a file."""

import math

import numpy as np

from bksvd_cli.frames import Samples

WINDOW = 7  # scikit-image's default for SSIM.
STRIP_PIXELS = 1_000_000  # SSIM holds a dozen float64 copies of whatever it is given.


class Fidelity:
    """Samples that either side lacks are left out of PSNR, and count as equal in SSIM."""

    def __init__(self, peak: float) -> None:
        self._peak = peak
        self._squared_error = self._similarity = 0.0
        self._samples = self._windows = 0

    def add(self, result: Samples, reference: Samples) -> None:
        """Count one plane; both are (height, width, channels)."""
        from skimage.metrics import mean_squared_error, structural_similarity

        height, width = result.shape[:2]
        step = max(STRIP_PIXELS // width, 1)
        for top in range(0, height, step):
            rows = slice(top, top + step + WINDOW - 1)  # Every window that starts in the strip.
            ours, theirs = result[rows].astype(np.float64), reference[rows].astype(np.float64)
            known = np.isfinite(ours) & np.isfinite(theirs)
            ours[~known] = theirs[~known] = 0
            self._squared_error += mean_squared_error(ours[:step], theirs[:step]) * ours[:step].size
            self._samples += int(known[:step].sum())
            if min(ours.shape[:2]) >= WINDOW:
                windows = (len(ours) - WINDOW + 1) * (width - WINDOW + 1) * ours.shape[2]
                self._windows += windows
                self._similarity += windows * structural_similarity(
                    ours, theirs, win_size=WINDOW, data_range=self._peak, channel_axis=2
                )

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
