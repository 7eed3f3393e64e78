"""Refined frames in the file's units, and the last look at those before and after each."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Samples
from bksvd_cli.model.refiner import Refined
from bksvd_cli.model.stacks.smoother import REACH, SmootherInput, smooth
from bksvd_cli.parallel import ordered_map
from bksvd_cli.restore.denoise.errors import Errors
from bksvd_cli.restore.denoise.preparing import Prepared, Refinement


class Helped(NamedTuple):
    """What the smoother needs of a frame that had its neighbours' help.

    Attributes:
        view: of the refined values.
        share: of the smoother's correction that is taken.
        follows: the frame before it shows the same scene.
    """

    view: Refinement
    refined: Refined
    share: float
    follows: bool


@dataclass(frozen=True)
class Draft:
    """One group of channels in a tile of a frame, as (channels, height, width).

    Attributes:
        extremes: in a stack, the lowest and the highest values of the frames around.
    """

    tile: Prepared
    values: Samples
    errors: Errors | None = None
    helped: Helped | None = None
    extremes: tuple[Samples, Samples] | None = None


def surroundings(drafts: Iterable[Draft]) -> Iterator[Sequence[Draft]]:
    """Each draft in the middle of its neighbours, which are mirrored at the ends of a scene."""
    held, waiting = deque[Draft](maxlen=2 * REACH + 1), 0

    def around(from_end: int) -> list[Draft]:
        at = len(held) + REACH - from_end
        order = np.pad(np.arange(len(held)), REACH, "reflect")
        return [held[index] for index in order[at - REACH : at + REACH + 1]]

    for draft in drafts:
        if not (draft.helped and draft.helped.follows):
            yield from map(around, range(waiting, 0, -1))
            held.clear()
            waiting = 0
        if not draft.helped:
            yield [draft]
            continue
        held.append(draft)
        if waiting == REACH:
            yield around(REACH + 1)
        waiting = min(waiting + 1, REACH)
    yield from map(around, range(waiting, 0, -1))


def scenes_of(drafts: Sequence[Draft]) -> list[SmootherInput]:
    """For each plane of the middle one."""
    helped = [draft.helped for draft in drafts if draft.helped]
    view, refined, *_ = helped[REACH]
    with np.errstate(over="ignore"):
        steps = np.stack([view.towards(draft.values) for draft in drafts], 1) / view.scene.unit
    removed = np.stack([each.view.scene.removed / each.view.scene.unit for each in helped], 1)
    planes = zip(steps, removed, view.scene.estimate, *refined, strict=True)
    return [
        SmootherInput(step, lost, estimate, view.scene.unit, Refined(*own))
        for step, lost, estimate, *own in planes
    ]


def smoothed(drafts: Sequence[Draft]) -> Draft:
    """The middle one of some `surroundings`, with values of its own that may be changed."""
    draft = drafts[len(drafts) // 2]
    if not (helped := draft.helped):
        return draft
    frames, values = [each.values for each in drafts], draft.values.copy()
    if helped.share:
        corrections = np.array(list(ordered_map(smooth, scenes_of(drafts))))
        values += helped.view.change_for(np.float32(helped.share) * corrections)
    extremes = reduce(np.minimum, frames), reduce(np.maximum, frames)
    return Draft(draft.tile, values, draft.errors, extremes=extremes)
