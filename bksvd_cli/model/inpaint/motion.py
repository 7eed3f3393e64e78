"""Laying one plane on another that shows the same scene, when both have pixels that were not seen.

Phase correlation (Kuglin & Hines, 1975) finds the shift of the whole, and Lucas & Kanade (1981),
from coarse to fine, what moves on its own. scikit-image's optical flow takes no mask.
"""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Flags, Floats
from bksvd_cli.model.blurs import blur
from bksvd_cli.model.pyramid import double, halve, smooth_fill

COARSEST = 24  # Pixels a side.
WINDOW = 4.0  # The standard deviation of the area that moves as one, at each scale.
DAMPING = 0.15  # Of the mismatch. Noise and changes of content must not pass for motion.
ROUNDS = 2
DETAIL = 4.0  # What is wider is lighting, and says nothing of likeness.
TINY = np.float32(1e-6)


class View(NamedTuple):
    """Planes (channels, height, width), finite everywhere, and where they were seen."""

    planes: Floats
    seen: Flags

    @classmethod
    def of(cls, planes: Floats, seen: Flags) -> "View":
        return cls(smooth_fill(planes, seen), seen)

    def moved(self, flow: Floats, order: int = 3) -> "View":
        """Each pixel from where `flow` (2, height, width) points."""
        from scipy import ndimage  # Slow to import, and only stacks need it.

        places = np.indices(self.seen.shape, np.float32) + flow
        planes = [
            ndimage.map_coordinates(p, places, order=order, mode="nearest") for p in self.planes
        ]
        seen = ndimage.map_coordinates(np.float32(self.seen), places, order=1, mode="grid-constant")
        return View(np.array(planes), seen > 0.75)


def local_mean(plane: Floats, seen: Flags, width: float) -> Floats:
    """Of the seen pixels nearby; where there are hardly any, of those further away."""
    weights = blur(seen, width)
    return smooth_fill(
        blur(plane * seen, width) / (weights + TINY), weights > 0.3 * weights.max() * seen.mean()
    )


def likeness(ours: View, theirs: View) -> float:
    """The correlation of their detail, short of the finest, where noise rules; 0 if unknown."""
    both = ours.seen & theirs.seen
    if np.count_nonzero(both) < COARSEST**2 // 4:
        return 0.0
    first, second = (
        _detail(view.planes.mean(axis=0), both)[both].astype(float) for view in (ours, theirs)
    )
    return float(first @ second / (np.sqrt((first @ first) * (second @ second)) + TINY))


def _detail(plane: Floats, seen: Flags) -> Floats:
    return (local_mean(plane, seen, 1.0) - local_mean(plane, seen, DETAIL)) * seen


def flow_between(ours: View, theirs: View) -> Floats:
    """For each of our pixels, the way to the same point in theirs."""
    ours, theirs = (View(v.planes.mean(axis=0, keepdims=True), v.seen) for v in (ours, theirs))
    return _refined(ours, theirs, _shift(ours, theirs))


def _shift(ours: View, theirs: View) -> Floats:
    from scipy import fft

    shape = ours.seen.shape
    padded = [fft.next_fast_len(length + length // 4, real=True) for length in shape]
    first, second = (fft.rfft2(_detail(v.planes[0], v.seen), padded) for v in (ours, theirs))
    cross = second * first.conj()
    # Whitened only by half, since the weakest frequencies are noise.
    scores = fft.irfft2(cross / np.sqrt(abs(cross) + TINY), padded)
    peak, half = np.array(np.unravel_index(scores.argmax(), padded)), np.array(padded) // 2
    return ((peak + half) % padded - half).astype(np.float32)[:, None, None]


def _refined(ours: View, theirs: View, shift: Floats) -> Floats:
    shape = ours.seen.shape
    if min(shape) < 2 * COARSEST:
        flow = shift * np.ones(shape, np.float32)
    else:
        halves = View.of(*halve(*ours)), View.of(*halve(*theirs))
        flow = 2 * double(_refined(*halves, shift * np.float32(0.5)), shape)
    for _ in range(ROUNDS):
        moved = theirs.moved(flow, order=1)
        both = ours.seen & moved.seen
        if not both.any():
            break
        first, second = (local_mean(view.planes[0], both, 0.7) for view in (ours, moved))
        error = first - second
        error -= local_mean(error, both, 2 * WINDOW)
        down, across = np.gradient((first + second) / 2)
        products = down * down, down * across, across * across, down * error, across * error
        dd, da, aa, de, ae, ee = (blur(p * both, WINDOW) for p in (*products, error * error))
        damping = DAMPING * ee + 1e-3 * (dd + aa) + TINY
        # Each pixel gets the flow of those around it that have detail to tell it.
        sure = (dd + aa) / (dd + aa + damping / DAMPING) * both
        dd, aa = dd + damping, aa + damping
        step = np.array([aa * de - da * ae, dd * ae - da * de]) / (dd * aa - da * da)
        flow = flow + np.clip(np.nan_to_num(step), -1, 1)
        weights = blur(sure, WINDOW)
        means = np.array([blur(part * sure, WINDOW) for part in flow]) / (weights + TINY**2)
        if (told := weights > 0.2 * weights.mean()).any():
            flow = smooth_fill(means, told)
    return flow
