"""What each quality does to fill pixels. The numbers were searched on the CC0 training photographs."""

from dataclasses import dataclass

from bksvd_cli.model.coding import Thresholds
from bksvd_cli.model.holes.conditioning import Pass
from bksvd_cli.model.learning import Lessons
from bksvd_cli.model.patches import Grid
from bksvd_cli.settings import Quality

CODING = Thresholds(first=6, fall=0.5, last=3, flat=0.5, leak=1 / 36)
LEARNING = Thresholds(first=10, fall=1, last=6, flat=1.0, leak=1 / 36)


@dataclass(frozen=True)
class Effort:
    """How the dictionary is adapted, which patches are coded, and how the result is refined."""

    lessons: Lessons
    grid: Grid
    passes: tuple[Pass, ...]


def _lessons(rounds: int) -> Lessons:
    return Lessons(rounds, 6400, LEARNING, memory=0.5, overshoot=1.8, anchor=20, prior=1.0)


EFFORTS = {
    Quality.FAST: Effort(
        _lessons(2), Grid(2, 3, 1), (Pass(4, 64, overshoot=1.2), Pass(4, 64, overshoot=0.9))
    ),
    Quality.BALANCED: Effort(
        _lessons(4),
        Grid(2, 2, 1),
        (Pass(4, overshoot=1.3), Pass(4, overshoot=1.2), Pass(3), Pass(3, overshoot=0.7)),
    ),
    Quality.BEST: Effort(
        _lessons(8),
        Grid(1, 2, 1),
        (Pass(4, overshoot=1.3),) * 3
        + (Pass(3, window=(48, 64)),) * 2
        + (Pass(2, window=(48, 64), overshoot=0.7),),
    ),
}
