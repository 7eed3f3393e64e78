"""The level of white noise in one plane."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bksvd_cli.frames import Doubles, Flags, Samples

SIDE = 8
MOST_BLOCKS = 12_000  # Enough for 0.5% even when only a tenth of them are flat.
FEWEST_FLAT = 40
NORMAL_MAD = 0.6745  # The median size of a standard normal variable.
ROUNDS = 12


def white_sigma(
    plane: Samples, unseen: Flags | None = None, limits: tuple[float, float] | None = None
) -> float:
    """The deviation of white noise in a (height, width) plane, in its units; 0 if constant."""
    if min(plane.shape) < SIDE:
        return _from_neighbours(plane, unseen)
    step = max(2, math.ceil(math.sqrt(plane.size / MOST_BLOCKS)))
    blocks = _blocks(plane, step).astype(np.float64)
    usable = np.isfinite(blocks).all(axis=1)
    if unseen is not None:
        usable &= ~_blocks(unseen, step).any(axis=1)
    if usable.sum() < FEWEST_FLAT:
        return _from_neighbours(plane, unseen)
    blocks = blocks[usable]
    usable = (blocks != blocks[:, :1]).any(axis=1)
    if limits is not None:
        inside = ((blocks > limits[0]) & (blocks < limits[1])).mean(axis=1) > 0.97
        usable &= inside if inside.sum() >= FEWEST_FLAT else True
    if not usable.any():
        return 0.0
    index = np.arange(SIDE)
    cosines = np.cos(np.pi * np.outer(index, index + 0.5) / SIDE)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    power = (blocks[usable] @ np.kron(cosines, cosines).T)[:, 1:] ** 2
    fine = np.add.outer(index, index).ravel()[1:] >= SIDE
    low, high = power[:, ~fine].mean(axis=1), power[:, fine].mean(axis=1)
    order = np.argsort(low, kind="stable")
    low, means = low[order], np.cumsum(high[order]) / np.arange(1, len(high) + 1)
    variance = np.median(high)
    for _ in range(ROUNDS):
        flat = max(np.searchsorted(low, variance), FEWEST_FLAT, len(low) // 50)
        variance = means[min(flat, len(low)) - 1]
    return math.sqrt(variance)


def _blocks(plane: Samples, step: int) -> Samples:
    return sliding_window_view(plane, (SIDE, SIDE))[::step, ::step].reshape(-1, SIDE * SIDE)


def _from_neighbours(plane: Samples, unseen: Flags | None) -> float:
    rows = slice(None, None, max(1, plane.size // (MOST_BLOCKS * SIDE * SIDE)))
    values: Doubles = plane[rows].astype(np.float64)
    values = values[np.isfinite(values) & (True if unseen is None else ~unseen[rows])]
    if len(values) < 2:
        return 0.0
    return float(np.median(np.abs(np.diff(values)))) / (NORMAL_MAD * math.sqrt(2))
