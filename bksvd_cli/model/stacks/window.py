"""A window of aligned frames, restored as one.

A DCT along the window leaves the noise white, and gathers what the frames share in its first plane.
The planes are then restored as the channels of a colour picture are: coded, and filtered in groups
that are matched on the first.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Flags, Floats
from bksvd_cli.model.colour import cosines
from bksvd_cli.model.stacks.warping import Warp


class Member(NamedTuple):
    """A frame's planes with noise of variance 1, their estimate alone, and where they were seen."""

    noisy: Floats
    alone: Floats
    seen: Flags | None


def restore_window(
    members: Sequence[Member], warps: Sequence[Warp] | None, restore: Callable[[Floats], Floats]
) -> Iterator[tuple[Floats, Flags | bool]]:
    """For each frame: what the window adds to its estimate, then its `_clues`; and where."""
    basis, count, changes = cosines(len(members)), len(members[0].noisy), []
    for plane in range(count):
        noisy, alone = _aligned(members, plane, warps)
        joint = np.tensordot(basis.T, restore(np.tensordot(basis, noisy, 1)), 1)
        if plane == 0:
            all_clues = _clues(joint, noisy - joint)
        changes.append(joint - alone)  # Small and smooth, so that the way back loses no detail.
    for frame, clues in enumerate(all_clues):
        planes = np.array([*(change[frame] for change in changes), *clues])
        yield (
            warps[frame].back(planes, count, members[0].alone.shape[1:])
            if warps
            else (planes, True)
        )


def _aligned(
    members: Sequence[Member], plane: int, warps: Sequence[Warp] | None
) -> tuple[Floats, Floats]:
    """The noisy planes and their estimates, on the canvas.

    What a frame lacks is the others' estimate, with noise added to keep the level even.
    """
    noisy, alone = [m.noisy[plane] for m in members], [m.alone[plane] for m in members]
    if warps is None and all(member.seen is None for member in members):
        return np.array(noisy), np.array(alone)
    seen = [np.ones(alone[0].shape, bool) if m.seen is None else m.seen for m in members]
    if warps:
        noisy, alone = (list(map(Warp.onto_canvas, warps, planes)) for planes in (noisy, alone))
        seen = [
            warp.shown & flags.take(warp.sources) for warp, flags in zip(warps, seen, strict=True)
        ]
    stack, estimates, shown = np.array(noisy), np.array(alone), np.array(seen)
    weights = shown + np.float32(1e-3)  # Where no frame shows anything, their edges run on.
    others = np.einsum("tij,tij->ij", estimates, weights) / weights.sum(axis=0)
    lacking = np.broadcast_to(others, stack.shape)[~shown]
    stack[~shown] = lacking + np.random.default_rng(plane).standard_normal(len(lacking), np.float32)
    return stack, estimates


def _clues(joint: Floats, removed: Floats) -> Iterator[list[Floats]]:
    """What was removed from the next frames and from all, and how the estimate differs in them."""
    count = len(joint)
    mean, shared = joint.mean(axis=0), removed.sum(axis=0) / np.float32(math.sqrt(count))
    for frame in range(count):
        before, after = abs(frame - 1), count - 1 - abs(count - 2 - frame)  # Mirrored at the ends.
        near = (removed[before] + removed[after]) * np.float32(0.5 if before == after else 0.5**0.5)
        bend = joint[frame] - (joint[before] + joint[after]) / 2
        yield [near, shared, bend, (joint[after] - joint[before]) / 2, joint[frame] - mean]
