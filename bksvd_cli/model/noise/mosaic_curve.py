"""The noise of a colour mosaic, read where its picture is weakest.

Each colour alone is undersampled, so its texture passes for noise, to the flat blocks and to the
gauge alike. Patches of the whole mosaic have directions that hold next to no picture, and their
principal components find those (Pyatykh, Hesser and Zheng, 2013).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bksvd_cli.frames import Doubles, Frame
from bksvd_cli.model.noise.blocks import cut_blocks
from bksvd_cli.model.noise.brightness import fit_curves
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.flat import SIDE, brightness_bins, flat_variance
from bksvd_cli.model.noise.model import ChannelGroup
from bksvd_cli.model.noise.survey import BRIGHTNESS_BINS, MOST_BLOCKS, Survey

WEAKEST, WEAK = slice(12), slice(12, 40)  # Components: one set is read, the other shows flatness.
FEWEST_PATCHES = 8 * SIDE**2
BORNE_OUT = 0.92  # Curves that leave at least this variance have taken no texture for noise.
DARK_SHARE = 0.05  # Of the mean variance: a first guess at that of the darkest patch.
ROUNDS = 3


def shared_curve(group: ChannelGroup, parts: Sequence[Frame], like: Survey) -> Curve | None:
    """One curve for the whole sensor; None if the `group`'s own curves hold."""
    if not group.is_noisy or any(channel.has_few_counts for channel in group.channels):
        return None
    cuts = [cut_blocks(part, SIDE // 2, 2 * MOST_BLOCKS // len(parts))[0] for part in parts]
    cells = np.concatenate(cuts, axis=1).astype(np.float64)
    limits = [x for c in group.channels for x in (c.black, c.white) if x is not None]
    cells = cells[:, np.ptp(cells, axis=2).all(axis=0) & ~np.isin(cells, limits).any(axis=(0, 2))]
    if cells.shape[1] < FEWEST_PATCHES:
        return None
    curves = [channel.curve for channel in group.channels]
    if flat_variance(*_powers(cells, curves))[0] >= BORNE_OUT:
        return None

    means, darkest = cells.mean(axis=(0, 2)), float(cells.mean(axis=2).min())
    shape = Curve((darkest,), (DARK_SHARE * (means.mean() - darkest),), 1.0)
    curve = shape.scaled(np.mean([c.sigma for c in group.channels]) / shape.deviation(means).mean())
    every, none = np.ones(len(means), bool), np.zeros(len(means))
    bins = brightness_bins(means, every, BRIGHTNESS_BINS)
    survey = replace(like, means=means, usable=every, bins=bins, at_black=none, at_white=none)
    for _ in range(ROUNDS):  # A patch's colours differ in noise until the curve is right.
        powers = _powers(cells, [curve] * len(cells))
        low, high = powers * curve.deviation(means) ** 2
        line = fit_curves(replace(survey, low=low, high=high)).photons
        curves = [curve.scaled(flat_variance(*powers)[0] ** 0.5), *[line] * bool(line.gain)]
        curve = min(curves, key=lambda each: np.log(each.deviation(means)).mean())  # Texture adds.
    return curve


def _powers(cells: Doubles, curves: Sequence[Curve]) -> Doubles:
    """Each stabilised patch's mean power in the weak components, and in the weakest."""
    patches = np.hstack(list(map(Curve.stabilise, curves, cells)))
    patches -= patches.mean(axis=0)
    powers = np.empty_like(patches)
    for half in (0, 1):  # Fitted on the other half, or the weakest would be weak by chance.
        fitting = patches[1 - half :: 2]
        rough = np.linalg.eigh(fitting.T @ fitting)[1][:, WEAK]
        flatness = 1 / np.square(fitting @ rough).mean(axis=1, keepdims=True)
        components = np.linalg.eigh((flatness * fitting).T @ fitting)[1]
        powers[half::2] = np.square(patches[half::2] @ components)
    return np.array([powers[:, WEAK].mean(axis=1), powers[:, WEAKEST].mean(axis=1)])
