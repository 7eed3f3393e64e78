"""The report on --residual, beyond what `summary` says of every run."""

from collections.abc import Sequence

import numpy as np

from bksvd_cli.files.reader import ImageFile
from bksvd_cli.model.residual import ResidualMoments
from bksvd_cli.reports import Result
from bksvd_cli.restore.mosaic import cells_over, packed
from bksvd_cli.run.diagnostics.steps import Step


class ResidualCheck:
    files: Sequence[ImageFile] = ()

    def __init__(self, *, hot_pixels: bool) -> None:
        self._hot_pixels, self._moments = hot_pixels, ResidualMoments()

    def add(self, step: Step) -> None:
        assert step.restorer
        residual, box = step.residual(), step.box
        if step.restorer.series.mosaic:
            residual, box = packed(residual, np.nan, box), cells_over(box)
        if (unseen := step.restorer.fitted.seen.read(step.frame, box).unseen()) is not None:
            residual[unseen] = np.nan
        if self._hot_pixels and step.after.filled:  # They were asked for, and are no noise either.
            sizes = np.nan_to_num(abs(residual))
            sizes = sizes if step.restorer.series.mosaic else sizes.max(axis=2)
            least = np.partition(sizes, -step.after.filled, axis=None)[-step.after.filled]
            residual[sizes >= least] = np.nan
        self._moments.add(residual)

    def report(self, result: Result) -> None:
        figures, moments = result.figures["residual"], self._moments
        figures.update(rms=moments.rms, correlation=moments.correlation)
        result.notes.append(
            f"residual {figures['ratio']:.2f} times the noise, "
            f"neighbours correlated by {moments.correlation:.2f}"
        )
