"""Filling a plane from others that show the same scene."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from bksvd_cli.frames import Estimate, Flags, Floats
from bksvd_cli.model.inpaint.motion import TINY, View, flow_between, likeness, local_mean
from bksvd_cli.model.pyramid import depths, smooth_fill

ALIKE = 0.5  # The likeness of two planes of one scene. Unrelated ones reach half of it when warped.
NEARBY = 5.0  # Pixels over which a neighbour's match is judged.
TRIAL_SIDE = 192  # Of the part on which the fills are tried.
FEWEST_TRIED = 16
WORTHWHILE = 0.9  # Of the error alone. A smaller gain in a trial may be luck.
MOVING = 0.4  # Of two planes' unlikeness. If a flow leaves more, the scene changed in place.
LEAST_SIDE = 8  # Smaller planes are not aligned.
REVEALED = 0.05  # Of the wanted pixels: the least that a further neighbour must add.

PlainFill = Callable[[Floats, Flags, Flags], Floats]
"""Takes planes, where they were seen, and where they are wanted."""


def _aligned(ours: View, theirs: View) -> View | None:
    """Their planes, moved onto ours and lit like them; None if they show something else.

    Theirs may have a margin, which is as wide on all sides.
    """
    margin = (len(theirs.seen) - len(ours.seen)) // 2
    inside = np.s_[..., margin : -margin or None, margin : -margin or None]
    wide = View.of(np.pad(ours.planes, [(0,), (margin,), (margin,)]), np.pad(ours.seen, margin))
    moved = theirs.moved(flow_between(wide, theirs))
    moved = View(moved.planes[inside], moved.seen[inside])
    if likeness(ours, moved) < ALIKE:
        return None
    both = ours.seen & moved.seen
    shading = [local_mean(plane, both, NEARBY) for plane in ours.planes - moved.planes]
    return View(moved.planes + np.array(shading), moved.seen)


def _useful_views(ours: View, wanted: Flags, ways: Iterable[Iterable[View]]) -> Iterator[View]:
    """Along each way, the planes that saw what nearer ones did not, up to any cut."""
    least = REVEALED * np.count_nonzero(wanted)
    for way in ways if min(wanted.shape) >= LEAST_SIDE else ():
        missing = wanted
        for theirs in way:
            if (view := _aligned(ours, theirs)) is None:
                break
            if np.count_nonzero(missing & view.seen) > least:
                missing = missing & ~view.seen
                yield view
            if np.count_nonzero(missing) <= least:
                break


def with_neighbours(
    alone: Estimate,
    ours: View,
    wanted: Flags,
    ways: Iterable[Iterable[View]],
    plain_fill: PlainFill,
    fill: Callable[[Floats], Estimate],
) -> Estimate:
    """Improve what `fill` gave for a plane `alone`, from the planes along some `ways`.

    Their blend is a guide, and only the plane's difference from it is filled. Both fills are first
    tried on seen pixels, hidden in the shape of the damage, which tells how far to trust the guide.
    """
    if not (others := list(_useful_views(ours, wanted, ways))):
        return alone
    guide, mismatch = _blend(ours, others)
    wanted = wanted & guide.seen
    # Where something moves that the flow did not follow, the guide is further off than a blur.
    own = _energy(np.array([p - local_mean(p, ours.seen, NEARBY) for p in ours.planes]), ours.seen)
    local = np.clip(2 - mismatch / (own + TINY), 0, 1) * guide.seen
    trust, left = _trial(ours, wanted, guide.planes, local, plain_fill)
    if not trust:
        return alone
    guided = guide.planes + fill(ours.planes - guide.planes).planes
    planes = alone.planes + trust * local * wanted * (guided - alone.planes)
    if alone.variance is None:
        return Estimate(planes)
    variance = np.maximum(np.float32(left) * alone.variance, trust * mismatch)
    return Estimate(planes, alone.variance + local * wanted * (variance - alone.variance))


def _energy(planes: Floats, seen: Flags) -> Floats:
    return local_mean(np.square(planes).mean(axis=0), seen, NEARBY)


def _blend(ours: View, others: Sequence[View]) -> tuple[View, Floats]:
    """Each counts by how well it matches nearby. Also the mean square by which the blend is off."""
    errors = np.array([_energy(ours.planes - o.planes, ours.seen & o.seen) for o in others]) + TINY
    weights = np.square(errors.min(axis=0) / errors) * [other.seen for other in others]
    total = weights.sum(axis=0)
    weights /= np.where(total > 0, total, 1)
    planes = sum(weight * other.planes for weight, other in zip(weights, others, strict=True))
    planes = smooth_fill(np.where(total > 0, planes, ours.planes), (total > 0) | ours.seen)
    return View(planes, total > 0), np.sum(weights * errors, axis=0)


def _trial(
    ours: View, wanted: Flags, guide: Floats, local: Floats, fill: PlainFill
) -> tuple[float, float]:
    """The best share of the guided fill, and the share of the squared error that it leaves."""
    usable = ours.seen & (local > 0)
    step = 2 * int(depths(ours.seen, TRIAL_SIDE // 4, wanted).max()) + 5
    shifts = [(step, step // 2), (-step, -step // 2), (-step // 2, step), (step // 2, -step)]
    copies = [np.roll(wanted, shift, (0, 1)) & usable for shift in shifts]
    hidden = max(copies, key=np.count_nonzero)
    if wanted.mean() > 0.25:  # Hiding as much again would leave the fill alone no chance.
        hidden = hidden & (np.roll(hidden, (1, 2), (0, 1)) | (step > 11))
    if np.count_nonzero(hidden) < FEWEST_TRIED:  # Lone pixels: try a lattice of them.
        hidden[2::5, 2::5] = usable[2::5, 2::5]
    if not hidden.any():
        return 0.0, 1.0
    places = np.argwhere(hidden)
    centre = places[abs(places - np.median(places, axis=0)).sum(axis=1).argmin()]
    top, left = np.clip(
        centre - TRIAL_SIDE // 2, 0, np.maximum(np.array(hidden.shape) - TRIAL_SIDE, 0)
    )
    part = np.s_[..., top : top + TRIAL_SIDE, left : left + TRIAL_SIDE]
    truth, guide, hidden = ours.planes[part], guide[part], hidden[part]
    seen = ours.seen[part] & ~hidden
    if not seen.any():
        return 0.0, 1.0
    alone = fill(truth, seen, hidden)
    change = local[part] * (guide + fill(truth - guide, seen, hidden) - alone)
    error, change = (values[:, hidden].ravel().astype(float) for values in (truth - alone, change))
    trust = float(np.clip(error @ change / (change @ change + TINY), 0, 1))
    rest = float(np.sum(np.square(error - trust * change)) / (error @ error + TINY))
    return (trust, rest) if rest < WORTHWHILE else (0.0, 1.0)


def between(before: View, after: View, share: float) -> tuple[Estimate, float]:
    """The plane that lies `share` of the way from one to the other, and their likeness.

    If they show different scenes, it is the nearer one. Their disagreement gives the variance.
    """
    alike = 0.0
    if min(before.seen.shape) >= LEAST_SIDE:
        flow = flow_between(before, after)
        alike = likeness(before, after.moved(flow))
        if alike >= ALIKE and 1 - alike < MOVING * (1 - likeness(before, after)):
            # The flow starts at `before`, so it is carried to the plane between.
            flow = View(flow, before.seen).moved(-np.float32(share) * flow, order=1).planes
            before, after = (
                before.moved(-np.float32(share) * flow),
                after.moved(np.float32(1 - share) * flow),
            )
    first, second = (1 - share) * (before.seen + TINY), max(share, 1e-3) * (after.seen + TINY)
    weights = np.float32(second / (first + second)) if alike >= ALIKE else np.float32(share > 0.5)
    apart = after.planes - before.planes
    variance = np.array(
        [local_mean(np.square(plane), np.ones(plane.shape, bool), 2.0) for plane in apart]
    )
    return Estimate(before.planes + weights * apart, variance / 2), alike
