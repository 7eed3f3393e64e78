"""How close what was removed is to pure noise."""

import math

import numpy as np

from bksvd_cli.frames import Floats
from bksvd_cli.parallel import ordered_map

STRIP_PIXELS = 100_000  # Sums are taken in float64, a strip at a time.


class ResidualMoments:
    """Running sums over the planes of a file. NaN marks a sample that was not seen."""

    def __init__(self) -> None:
        self._samples = 0
        self._energy = self._neighbours = self._pair_energy = 0.0

    def add(self, residual: Floats) -> None:
        """Count one (height, width, channels) region. Pairs across its edge are left out."""
        step = max(STRIP_PIXELS // residual.shape[1], 1)

        def sums(top: int) -> tuple[int, float, float, float]:
            strip = residual[top : top + step + 1]  # With the neighbours of its last row.
            seen = np.isfinite(strip)
            values = np.where(seen, strip, 0).astype(np.float64)
            squares, neighbours, pair_energy = np.square(values), 0.0, 0.0
            for one, other in ((np.s_[1:], np.s_[:-1]), (np.s_[:step, 1:], np.s_[:step, :-1])):
                neighbours += float(np.sum(values[one] * values[other]))
                pairs = squares[one] + squares[other]
                pair_energy += float(np.sum(pairs * (seen[one] & seen[other]))) / 2
            return int(seen[:step].sum()), float(squares[:step].sum()), neighbours, pair_energy

        tops = range(0, len(residual), step)
        for samples, energy, neighbours, pair_energy in ordered_map(sums, tops):
            self._samples += samples
            self._energy += energy
            self._neighbours += neighbours
            self._pair_energy += pair_energy

    @property
    def rms(self) -> float:
        return math.sqrt(self._energy / max(self._samples, 1))

    @property
    def correlation(self) -> float:
        """Between neighbouring samples: 0 for white noise, and near 1 for a picture."""
        return self._neighbours / self._pair_energy if self._pair_energy else 0.0
