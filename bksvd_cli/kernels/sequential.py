"""Algorithm 1's steps at a fixed lambda: add, re-estimate or delete whichever atom gains most.

Unlike additions, deletions undo earlier arithmetic, so this is in float64, on the covariance of
the active atoms (Tipping & Faul, 2003). Those fill the first `count` slots of the working arrays.
"""

import math
from typing import NamedTuple

from bksvd_cli.frames import Doubles, Floats, Indices
from bksvd_cli.kernels.coding import Posterior
from bksvd_cli.kernels.compiler import kernel, step
from bksvd_cli.kernels.lanes import Pointer, pointer
from bksvd_cli.kernels.rules import LEAST_S


class Dictionary(NamedTuple):
    columns: Doubles  # (pixels, K)
    gram: Doubles  # (K, K)


class Model(NamedTuple):
    """One patch's state, with room for `most` active atoms."""

    s: Doubles  # (K,), eq. 68
    q: Doubles  # (K,), eq. 70
    slots: Indices  # (K,), -1 for an atom that is not active.
    atoms: Indices  # (most,)
    gammas: Doubles  # (most,)
    means: Doubles  # (most,)
    covariance: Doubles  # (most, most)
    gram: Doubles  # (most, K), the active atoms' rows of G.
    weights: Doubles  # (most,), spare.
    direction: Doubles  # (K,), spare.


@step
def _best_gamma(s: float, h: float, rate: float) -> float:
    """Eqs. 65 and 66, in a form that holds at lambda = 0 too."""
    return max(2 * h * h / (s + math.sqrt(s * s + 4 * rate * h * h)) - 1, 0.0) / s


@step
def _evidence(gamma: float, s: float, h: float, rate: float) -> float:
    """Eq. 63."""
    return (h * h * gamma / (1 + gamma * s) - math.log1p(gamma * s) - rate * gamma) / 2


@step
def _left_out(model: Model, slot: int) -> tuple[float, float]:
    """s and h of an active atom. Equal to eqs. 69 and 71, which cancel when gamma is large."""
    precision = 1 / model.covariance[slot, slot]
    return precision - 1 / model.gammas[slot], model.means[slot] * precision


@step
def _add_scaled(target: Pointer, source: Pointer, factor: float, length: int) -> None:
    for i in range(length):
        target[i] += factor * source[i]


@step
def _update(model: Model, count: int, kappa: float, pull: float) -> None:
    """The rank-one change that every step is, along the combination `weights` of active atoms."""
    (most, n_atoms), weights = model.gram.shape, pointer(model.weights)
    v, s_of, q_of = pointer(model.direction), pointer(model.s), pointer(model.q)
    for k in range(n_atoms):
        v[k] = 0
    for t in range(count):
        _add_scaled(v, pointer(model.gram) + t * n_atoms, weights[t], n_atoms)
        _add_scaled(pointer(model.covariance) + t * most, weights, kappa * weights[t], count)
    _add_scaled(pointer(model.means), weights, kappa * pull, count)
    for k in range(n_atoms):
        s_of[k] -= kappa * v[k] * v[k]
        q_of[k] -= kappa * pull * v[k]


@step
def _gram_row(dictionary: Dictionary, j: int, mask: Pointer, row: Pointer) -> None:
    """G[j] over the seen pixels (eq. 73). As in the pursuit, gaps integrate the mean out."""
    columns, seen, level = dictionary.columns, 0.0, 0.0
    pixels, n_atoms = columns.shape
    for p in range(pixels):
        seen, level = seen + mask[p], level + mask[p] * columns[p, j]
    for k in range(n_atoms):
        row[k] = dictionary.gram[j, k] if seen == pixels else 0
    for p in range(pixels if seen < pixels else 0):
        if mask[p]:
            _add_scaled(row, pointer(columns) + p * n_atoms, columns[p, j] - level / seen, n_atoms)


@step
def _add(
    model: Model, count: int, j: int, gamma: float, dictionary: Dictionary, mask: Pointer
) -> None:
    """Make atom j active, in slot `count`."""
    (most, n_atoms), covariance = model.gram.shape, pointer(model.covariance)
    row = pointer(model.gram) + count * n_atoms
    _gram_row(dictionary, j, mask, row)
    for t in range(count):
        model.covariance[t, count] = model.covariance[count, t] = model.weights[t] = 0
    for t in range(count):
        _add_scaled(pointer(model.weights), covariance + t * most, -row[model.atoms[t]], count)
    model.covariance[count, count], model.means[count], model.weights[count] = 0, 0, 1
    model.slots[j], model.atoms[count], model.gammas[count] = count, j, gamma
    _update(model, count + 1, gamma / (1 + gamma * model.s[j]), model.q[j])


@step
def _change(model: Model, count: int, slot: int, gamma: float) -> int:
    """Re-estimate an active atom, or at gamma = 0 delete it, and return how many are left."""
    old, variance, last = model.gammas[slot], model.covariance[slot, slot], count - 1
    for t in range(count):
        model.weights[t] = model.covariance[slot, t]
    _update(
        model, count, (gamma - old) / (gamma * old + (old - gamma) * variance), model.means[slot]
    )
    model.gammas[slot] = gamma
    if gamma > 0:
        return count
    model.slots[model.atoms[last]] = slot
    model.slots[model.atoms[slot]] = -1
    model.atoms[slot], model.gammas[slot] = model.atoms[last], model.gammas[last]
    model.means[slot] = model.means[last]
    for t in range(count):
        model.covariance[slot, t] = model.covariance[last, t]
    for t in range(count):
        model.covariance[t, slot] = model.covariance[t, last]
    for k in range(len(model.s)):
        model.gram[slot, k] = model.gram[last, k]
    return last


@step
def _best_step(model: Model, count: int, rate: float, least_gain: float) -> tuple[int, float]:
    """The atom whose best gamma gains most, and that gamma; -1 if none gains enough."""
    best, best_gamma, best_gain = -1, 0.0, least_gain
    for k in range(len(model.s)):
        s, h, slot, now = model.s[k], model.q[k], model.slots[k], 0.0
        if slot >= 0:
            s, h = _left_out(model, slot)
            now = _evidence(model.gammas[slot], s, h, rate)
        elif h * h - s <= rate or s < LEAST_S or count == len(model.atoms):
            continue
        gamma = _best_gamma(s, h, rate) if s > 0 else 0.0
        gain = _evidence(gamma, s, h, rate) - now
        if gain > best_gain:
            best, best_gamma, best_gain = k, gamma, gain
    return best, best_gamma


@kernel
def revise(
    dictionary: Dictionary,
    masks: Floats,
    first_s: Doubles,
    first_q: Doubles,
    rates: Doubles,
    starts: Floats,
    limits: tuple[float, int, int],
    model: Model,
    posterior: Posterior,
) -> None:
    """Climb eq. 58 for each patch, from the gammas `starts`, into an empty posterior.

    masks has a row for each patch, and so have S and Q of the empty model, and lambda (`rates`).
    limits is (least gain of a step, most steps, atoms to keep at the end).
    """
    n_atoms, (least_gain, most_steps, most_kept) = len(model.s), limits
    for i in range(len(rates)):
        mask, count = pointer(masks) + i * masks.shape[1], 0
        for k in range(n_atoms):
            model.s[k], model.q[k], model.slots[k] = first_s[i, k], first_q[i, k], -1
        for k in range(n_atoms):
            if starts[i, k] > 0:
                _add(model, count, k, float(starts[i, k]), dictionary, mask)
                count += 1
        for _ in range(most_steps):
            j, gamma = _best_step(model, count, rates[i], least_gain)
            if j < 0:
                break
            if model.slots[j] < 0:
                _add(model, count, j, gamma, dictionary, mask)
                count += 1
            else:
                count = _change(model, count, model.slots[j], gamma)
        while count > most_kept:
            weakest = 0
            for t in range(count):
                weakest = t if model.gammas[t] < model.gammas[weakest] else weakest
            count = _change(model, count, weakest, 0.0)
        for t in range(count):
            j = model.atoms[t]
            posterior.means[i, j], posterior.gammas[i, j] = model.means[t], model.gammas[t]
            posterior.freedoms[i] += 1 - model.covariance[t, t] / model.gammas[t]
            for u in range(count):
                posterior.covariance[j, model.atoms[u]] += model.covariance[t, u]
