"""What a check is given."""

from collections.abc import Callable, Sequence
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np

from bksvd_cli.files.capabilities import Format
from bksvd_cli.files.output_spec import OutputSpec
from bksvd_cli.files.reader import ImageFile
from bksvd_cli.frames import Box, Floats, Frame, Restored
from bksvd_cli.reports import Result
from bksvd_cli.restore.restorer import Restorer


class Step(NamedTuple):
    """One region of frame `frame` of series `series`, before and after."""

    spec: OutputSpec
    series: int
    frame: int
    box: Box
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
        """Take what is needed from one region, and do not keep it. Frames may interleave."""


class Measure(Check, Protocol):
    files: Sequence[ImageFile]  # Those that it reads, beside the input.

    def report(self, result: Result) -> None:
        """Add its figures."""


class SideOutput(Check, Protocol):
    format: Format

    def writer(self, stamp: str) -> Callable[[BinaryIO], None]:
        """What writes its file, on any thread."""
