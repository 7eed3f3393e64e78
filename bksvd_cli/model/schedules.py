"""What each quality does. The numbers were searched on the CC0 training photographs."""

from dataclasses import dataclass

from bksvd_cli.model.coding import Thresholds
from bksvd_cli.model.groups import GroupPass
from bksvd_cli.model.learning import Lessons
from bksvd_cli.model.patches import Grid
from bksvd_cli.settings import Quality

CODING = Thresholds(first=11, fall=1, last=6, flat=0.95, leak=1 / 36)
LEARNING = Thresholds(
    first=13, fall=1, last=8, flat=1.4, leak=1 / 36
)  # Higher, or the atoms learn the noise.


@dataclass(frozen=True)
class Schedule:
    """How one image is restored once its dictionary is learned."""

    grid: Grid
    passes: tuple[GroupPass, ...] = ()
    weighted: bool = True


def lessons_for(quality: Quality, atoms_per_patch: float, available: int) -> Lessons:
    """How the start dictionary is adapted to an image."""
    rounds = {Quality.FAST: 8, Quality.BALANCED: 4, Quality.BEST: 12}[quality]
    return Lessons(rounds, 12800, LEARNING, memory=0.5, overshoot=1.5, anchor=50, prior=1.5)


def schedule_for(quality: Quality, atoms_per_patch: float, *, colour: bool) -> Schedule:
    """The schedule for an image whose patches take this many atoms: few mean strong noise."""
    if quality is Quality.FAST:
        return Schedule(Grid())
    sizes = (8, 6, 5) if colour else (10, 8, 6)
    steps = (6, 5, 4) if quality is Quality.BALANCED else (3, 3, 2)
    passes = zip(sizes, steps, (0.53, 0.27, 0.0), strict=True)
    return Schedule(
        Grid(1, 2, 1), tuple(GroupPass(p, 32, s, leave=leave) for p, s, leave in passes)
    )
