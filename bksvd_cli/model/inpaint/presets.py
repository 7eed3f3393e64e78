"""How each quality fills pixels. The passes trade time for quality, and no loss decides them."""

from dataclasses import dataclass

from bksvd_cli.model.inpaint.conditioning import Pass
from bksvd_cli.model.patches import Grid
from bksvd_cli.model.sparse.coding import Thresholds
from bksvd_cli.model.sparse.learning import LearningSchedule
from bksvd_cli.settings import Quality

CODING = Thresholds(first=6, fall=0.5, last=3, flat=0.5, leak=1 / 36)
LEARNING = Thresholds(first=10, fall=1, last=6, flat=1.0, leak=1 / 36)


@dataclass(frozen=True)
class Effort:
    """How the dictionary is adapted, which patches are coded, and how the result is refined."""

    learning: LearningSchedule
    grid: Grid
    passes: tuple[Pass, ...]


def _learning(rounds: int) -> LearningSchedule:
    return LearningSchedule(rounds, 6400, LEARNING, memory=0.5, overshoot=1.8, anchor=20, prior=1.0)


def _passes(step: int, members: int, settled: float, *overshoots: float) -> tuple[Pass, ...]:
    """Early passes overshoot, to get there sooner. Late ones fall short, which averages them."""
    return tuple(Pass(step, members, overshoot=factor, settled=settled) for factor in overshoots)


EFFORTS = {
    Quality.FAST: Effort(_learning(2), Grid(2, 3, 1), _passes(5, 64, 0.5, 1.4, 1.1, 0.7)),
    Quality.BALANCED: Effort(
        _learning(4),
        Grid(2, 2, 1),
        _passes(4, 96, 0.4, 1.4, 1.5, 1.3) + _passes(4, 144, 0.4, 1.0, 0.7, 0.5),
    ),
    Quality.BEST: Effort(
        _learning(12),
        Grid(1, 2, 1),
        _passes(4, 128, 0.0, *[1.5] * 5) + _passes(3, 192, 0.2, 1.2, 1.0, 0.7, 0.5),
    ),
}
