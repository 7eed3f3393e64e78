"""The report on --residual: is what was removed only noise?"""

import numpy as np

from bksvd_cli.files.plans import Plan
from bksvd_cli.model.residual import ResidualMoments
from bksvd_cli.reports import Findings
from bksvd_cli.restore.estimate_noise import measure
from bksvd_cli.run.checks.steps import Step
from bksvd_cli.run.delivery import Delivery

# From here on a tenth of the residual's energy is picture. Default runs stay below 0.97, on white
# noise and on that of cameras and microscopes alike; --strength 2 gives 1.08 and more.
STRUCTURE_RATIO = 1.05


class ResidualCheck:
    """With `measure_anew`, the level that the user gave is not trusted: it may be the fault."""

    def __init__(self, seed: int, *, measure_anew: bool) -> None:
        self._seed, self._measure_anew = seed, measure_anew
        self._sigmas: dict[int, float] = {}
        self._moments = ResidualMoments()

    def add(self, step: Step) -> None:
        residual = step.residual()
        if step.series not in self._sigmas:
            series = step.plan.picture.series[step.series]
            found = measure(series, seed=self._seed) if self._measure_anew else step.restorer
            self._sigmas[step.series] = found.sigma
        if (mask := step.restorer.mask) is not None:
            region = step.plan.region(step.series)
            residual[mask[region.slices] if region else mask] = np.nan
        self._moments.add(residual, self._sigmas[step.series])

    def conclude(self, plan: Plan, stamp: str, delivery: Delivery, findings: Findings) -> None:
        moments = self._moments
        structured = moments.ratio > STRUCTURE_RATIO
        findings.figures["residual"] = {
            "rms": moments.rms,
            "ratio": moments.ratio,
            "correlation": moments.correlation,
            "structure": structured,
        }
        findings.notes.append(
            f"residual {moments.ratio:.2f} times the noise, "
            f"neighbours correlated by {moments.correlation:.2f}"
        )
        if structured:
            findings.warnings.append(
                "Structure was removed with the noise: the residual is stronger than the noise "
                "in the input. Lower --strength or --sigma."
            )
