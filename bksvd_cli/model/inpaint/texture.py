"""Texture and grain for a fill, which as a posterior mean is smoother than its surroundings.

At each scale, blocks of the fill look for intact blocks of the same shape, colour and roughness,
and borrow as much of their finest detail as they lack. That detail is plausible and not true: it
adds to the error. So thin damage gets none, unless it would be a smooth streak in a noisy picture.
"""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bksvd_cli.frames import Flags, Floats, Samples
from bksvd_cli.model.patches import patch_means
from bksvd_cli.model.pyramid import block_sums, box_means, depths, double, smooth_fill, widen

BLOCK = 12  # The side of what is borrowed. Blocks overlap by half.
WIDE = 5  # Damage of this depth, so 9 pixels across, is a hole at its scale.
# The share of the donors' detail that is used, by the count of such scales. Detail nearly as
# coarse as the hole adds most to the error, and is missed least.
STRENGTHS = (0.0, 0.5, 0.8, 1.0)
ROUGHNESS_HEADROOM = 1.4  # Texture is at most this times what surrounds it; more is an edge.
ENERGY_WIDTH = 7  # Over which detail is measured.
POOL = 8000  # Donors at most. Each batch of blocks looks among a few of them,
DONORS = 512  # so that neighbours do not repeat the same one.
BATCH = 16
DONOR_QUANTILE = 0.75  # Without intact blocks, the quarter with the most seen pixels give.
ROUGHNESS_WEIGHT = 2.0  # In matching, beside 1 for the shape,
COLOUR_WEIGHT = 0.5  # and this for the mean colour, which is not borrowed.
GRAIN_HEADROOM = 1.3  # Grain is at most this times the mean noise; more is the donor's structure.
LEAST_INTACT = 0.1  # With less of the picture intact the loss is scattered, and no fill stands out.
LEAST_ENERGY = 1e-4  # Keeps logarithms and ratios finite.

_WINDOW = np.sin((np.arange(BLOCK, dtype=np.float32) + 0.5) * np.pi / BLOCK)  # Squares sum to 1.


def texture_for(
    planes: Floats, seen: Flags, grain: float, random: np.random.Generator
) -> Floats | None:
    """What to add to the unseen pixels of filled planes (channels, height, width), if anything.

    Args:
        grain: the deviation of the noise that even thin damage is to get.
    """
    if grain and np.mean(box_means(~seen, ENERGY_WIDTH) == 0) < LEAST_INTACT:
        grain = 0
    texture = _texture(planes, seen, grain, random)
    return None if texture is None else texture[0]


def _texture(
    planes: Floats, seen: Flags, grain: float, random: np.random.Generator
) -> tuple[Floats, Floats] | None:
    """The texture, and for each pixel, at how many scales from this one up it lies in a hole."""
    holes = depths(seen, WIDE) == WIDE
    if not holes.any() and not grain:
        return None
    for _ in range(WIDE):
        widen(holes)
    added, scales = np.zeros_like(planes), holes.astype(np.float32)
    if holes.any():
        coarse = _texture(block_sums(planes / np.float32(4)), block_sums(seen), 0, random)
        if coarse is not None:
            added = double(coarse[0], seen.shape) * ~seen
            scales += double(coarse[1], seen.shape)
    smooth = np.array([box_means(box_means(plane, 3), 3) for plane in planes])
    detail, lost = planes - smooth, ~seen
    energy = box_means(np.square(detail).mean(axis=0) * seen, 3) + LEAST_ENERGY
    # Spread as a logarithm, or one edge beside a hole would make all of it rough.
    roughness = np.exp(smooth_fill(np.log(energy), seen) / 2)
    wanted = lost if grain else lost & holes
    borrowed = _borrowed(smooth + added, roughness, detail, seen, wanted, random)

    density = np.maximum(box_means(lost, ENERGY_WIDTH), LEAST_ENERGY)
    present, offered = (
        box_means(np.square(part).mean(axis=0) * lost, ENERGY_WIDTH) / density + LEAST_ENERGY
        for part in (detail, borrowed)
    )
    # A lone pixel does not show as smooth, so it keeps the best estimate.
    company = np.clip((9 * box_means(lost, 3) - 1) / 2, 0, 1)
    noise = np.minimum(offered, (GRAIN_HEADROOM * grain) ** 2) * company
    strength = np.interp(scales, range(len(STRENGTHS)), STRENGTHS).astype(np.float32)
    texture = np.minimum(offered, np.square(ROUGHNESS_HEADROOM * roughness))
    aim = np.maximum(noise, np.square(strength) * texture)
    return added + borrowed * (np.sqrt(np.maximum(aim - present, 0) / offered) * lost), scales


def _borrowed(
    smooth: Floats,
    roughness: Floats,
    detail: Floats,
    seen: Flags,
    wanted: Flags,
    random: np.random.Generator,
) -> Floats:
    """The donors' detail, blended so that its variance is kept."""
    height, width = seen.shape
    guides = _blocks(np.array([smooth.mean(axis=0), roughness, *smooth]))
    half = BLOCK // 2
    needed = patch_means(np.pad(wanted, BLOCK), BLOCK)[::half, ::half] > 0
    targets = random.permutation(np.argwhere(needed) * half)
    chosen = _choose(guides, targets, _donors(seen), random)

    gifts = _blocks(detail)
    sums = np.zeros((len(detail), height + 2 * BLOCK, width + 2 * BLOCK), np.float32)
    places = sliding_window_view(sums, (BLOCK, BLOCK), axis=(1, 2), writeable=True)
    for phase in product((0, half), repeat=2):  # Blocks of one phase do not overlap.
        which = (targets % BLOCK == phase).all(axis=1)
        places[:, *targets[which].T] += gifts[:, *chosen[which].T] * np.outer(_WINDOW, _WINDOW)
    return sums[:, BLOCK:-BLOCK, BLOCK:-BLOCK]


def _blocks(planes: Floats) -> Floats:
    """A view (planes, row, column, BLOCK, BLOCK) of the blocks, after padding by one."""
    padded = np.pad(planes, ((0, 0), (BLOCK, BLOCK), (BLOCK, BLOCK)), mode="symmetric")
    return sliding_window_view(padded, (BLOCK, BLOCK), axis=(1, 2))


def _donors(seen: Flags) -> Samples:
    """(n, 2): the corners of the blocks that were seen best."""
    shares = patch_means(np.pad(seen, BLOCK), BLOCK)
    some = shares[::BLOCK, ::BLOCK]
    return np.argwhere(shares >= np.quantile(some[some > 0], DONOR_QUANTILE, method="lower"))


def _features(guides: Floats, corners: Samples) -> Floats:
    """A row for each block, such that distances between rows are root mean squares."""
    blocks = guides[:, *corners.T, ::2, ::2].reshape(len(guides), len(corners), -1)
    means = blocks.mean(axis=2, dtype=np.float64)
    shape = (blocks[0] - means[0, :, None]) / np.sqrt(blocks.shape[2])
    colour = means[2:].T * (COLOUR_WEIGHT / np.sqrt(len(means[2:])))
    return np.column_stack([shape, ROUGHNESS_WEIGHT * means[1], colour])


def _choose(
    guides: Floats, targets: Samples, donors: Samples, random: np.random.Generator
) -> Samples:
    """For each target, the corner of the most similar among some donors."""
    pool = donors[random.integers(len(donors), size=min(POOL, DONORS + 8 * len(targets)))]
    offers = _features(guides, pool)
    norms, chosen = np.square(offers).sum(axis=1), np.empty_like(targets)
    for first in range(0, len(targets), BATCH):
        batch, start = slice(first, first + BATCH), random.integers(len(pool) - DONORS + 1)
        some = slice(start, start + DONORS)
        distances = norms[some] - 2 * _features(guides, targets[batch]) @ offers[some].T
        chosen[batch] = pool[some][distances.argmin(axis=1)]
    return chosen
