"""What a check is given."""

from typing import NamedTuple, Protocol

import numpy as np

from bksvd_cli.files.output_spec import OutputSpec
from bksvd_cli.frames import Floats, Frame, Restored
from bksvd_cli.reports import Result
from bksvd_cli.restore.restorer import Restorer


class Step(NamedTuple):
    """Frame `frame` of series `series`, before and after; both are cut to the region restored."""

    spec: OutputSpec
    series: int
    frame: int
    before: Frame
    after: Restored
    restorer: Restorer | None = None

    def residual(self) -> Floats:
        """What was removed; NaN where the input has no value."""
        with np.errstate(invalid="ignore", over="ignore"):
            removed = (self.before.pixels - self.after.pixels).astype(np.float32, copy=False)
        if (unseen := self.before.unseen()) is not None:
            removed[unseen] = np.nan
        return removed


class Check(Protocol):
    def add(self, step: Step) -> None:
        """Take what is needed from one frame. Stacks stream, so the frame must not be kept."""

    def conclude(self, stamp: str, result: Result) -> None:
        """Write this check's file, and add its figures to `result`."""
