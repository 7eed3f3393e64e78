"""How close what was removed is to pure noise."""

import math

import numpy as np

from bksvd_cli.frames import Floats

STRIP_PIXELS = 250_000  # Sums are taken in float64, a strip at a time.


class ResidualMoments:
    """Running sums over the planes of a file. NaN marks a sample that was not seen."""

    def __init__(self) -> None:
        self._samples = 0
        self._energy = self._neighbours = self._pair_energy = 0.0

    def add(self, residual: Floats) -> None:
        """Count one (height, width, channels) plane."""
        step = max(STRIP_PIXELS // residual.shape[1], 1)
        for top in range(0, len(residual), step):
            strip = residual[top : top + step].astype(np.float64)
            seen = int(np.isfinite(strip).sum())
            self._samples += seen
            self._energy += float(np.nansum(strip**2))
            for one, next_one in ((strip[1:], strip[:-1]), (strip[:, 1:], strip[:, :-1])):
                self._neighbours += float(np.nansum(one * next_one))
                self._pair_energy += float(np.nansum(one**2 + next_one**2)) / 2

    @property
    def rms(self) -> float:
        return math.sqrt(self._energy / max(self._samples, 1))

    @property
    def correlation(self) -> float:
        """Between neighbouring samples: 0 for white noise, and near 1 for a picture."""
        return self._neighbours / self._pair_energy if self._pair_energy else 0.0
