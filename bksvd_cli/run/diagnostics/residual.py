"""The report on --residual: is what was removed only noise?"""

import math

import numpy as np

from bksvd_cli.frames import Samples
from bksvd_cli.model.residual import ResidualMoments
from bksvd_cli.reports import Result
from bksvd_cli.restore.denoise.noise import NoiseModel, measure
from bksvd_cli.restore.mosaic import cells_over, packed
from bksvd_cli.run.diagnostics.steps import Step

# From here on a tenth of the residual's energy is picture. Default runs stay below 0.97, on white
# noise and on that of cameras and microscopes alike; --strength 2 gives 1.08 and more.
STRUCTURE_RATIO = 1.05
# Both levels are estimates. On n independent pixels their ratio scatters by about 1 / sqrt(n).
STANDARD_ERRORS = 3
FEWEST_GRAINS = 64  # In a smaller image no noise is measured, so the ratio says nothing.
SAMPLED_PIXELS = 20_000  # Enough for the mean of the noise's variance over a frame.


def _noise_level(model: NoiseModel, pixels: Samples) -> float:
    """At these pixels' brightness, which in a crop or a fading stack is not the series' own."""
    step = max(math.isqrt(pixels[..., 0].size // SAMPLED_PIXELS), 1)
    values = pixels[::step, ::step].reshape(-1, pixels.shape[2]).astype(np.float64)
    values = values[np.isfinite(values).all(axis=1)].T
    starts = np.cumsum([len(group.channels) for group in model.groups])[:-1]
    parts = zip(model.groups, np.split(values, starts), strict=True)
    variances = np.concatenate([group.variances(part) for group, part in parts])
    return math.sqrt(variances.mean()) if variances.size else model.sigma


class ResidualCheck:
    """It measures the noise itself, since the level that the user gave may be the fault."""

    def __init__(self, *, hot_pixels: bool) -> None:
        self._hot_pixels = hot_pixels
        self._models: dict[int, NoiseModel] = {}
        self._moments = ResidualMoments()
        self._grains = 0.0  # How many independent pixels the residual has.

    def add(self, step: Step) -> None:
        residual, seen, box = (
            step.residual(),
            step.restorer.fitted.seen,
            step.spec.region(step.series),
        )
        after = step.after.pixels
        if step.restorer.series.mosaic:
            residual, after, box = packed(residual), packed(after), cells_over(box)
        if (unseen := seen.read(step.frame, box).unseen()) is not None:
            residual[unseen] = np.nan
        if self._hot_pixels and step.after.filled:  # They were asked for, and are no noise either.
            sizes = np.nan_to_num(abs(residual)).max(axis=2)
            least = np.partition(sizes, -step.after.filled, axis=None)[-step.after.filled]
            residual[sizes >= least] = np.nan
        if step.series not in self._models:
            self._models[step.series] = measure(seen)
        model = self._models[step.series]
        self._moments.add(residual, _noise_level(model, after))
        grain = max(group.grains[0].size for group in model.groups)
        self._grains += np.count_nonzero(np.isfinite(residual[..., 0])) / grain**2

    def conclude(self, stamp: str, result: Result) -> None:
        moments = self._moments
        structured = bool(
            self._grains >= FEWEST_GRAINS
            and moments.ratio > STRUCTURE_RATIO + STANDARD_ERRORS / math.sqrt(self._grains)
        )
        result.figures["residual"] = {
            "rms": moments.rms,
            "ratio": moments.ratio,
            "correlation": moments.correlation,
            "structure": structured,
        }
        result.notes.append(
            f"residual {moments.ratio:.2f} times the noise, "
            f"neighbours correlated by {moments.correlation:.2f}"
        )
        if structured:
            result.warnings.append(
                "Structure was removed with the noise: the residual is stronger than the noise "
                "in the input. Lower --strength or --sigma."
            )
