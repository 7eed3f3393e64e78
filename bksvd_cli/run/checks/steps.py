"""What a check is given."""

from typing import NamedTuple, Protocol

import numpy as np

from bksvd_cli.files.plans import Plan
from bksvd_cli.frames import Floats, Frame, Restored
from bksvd_cli.reports import Findings
from bksvd_cli.run.delivery import Delivery
from bksvd_cli.run.restorers import Restorer


class Step(NamedTuple):
    """Frame `frame` of series `series`, before and after; both are cut to the region restored."""

    plan: Plan
    series: int
    frame: int
    before: Frame
    after: Restored
    restorer: Restorer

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

    def conclude(self, plan: Plan, stamp: str, delivery: Delivery, findings: Findings) -> None:
        """Write this check's file, and add its figures to `findings`."""
