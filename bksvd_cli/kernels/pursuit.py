"""Adding atoms to a patch one at a time (Sec. V-B), for noise that is white with variance 1.

S and Q of eqs. 68 and 70 are kept for all atoms by rank-one updates, so nothing is inverted. The
updates of one patch build the factor L diag(1 / kappa) L' of its posterior precision (eq. 24). The
mean and covariance come from that, since their closed forms in S and Q cancel badly in float32.
"""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.compiler import step
from bksvd_cli.kernels.lanes import (
    REGISTER,
    TAG_MASK,
    Pointer,
    larger,
    largest_key,
    load,
    pointer,
    splat,
    store,
    tagged,
)
from bksvd_cli.kernels.matrices import ONE, ZERO, multiply
from bksvd_cli.kernels.rules import Rule

WIDE = 4 * REGISTER  # Atoms worked on at once; a dictionary is padded with zeros to a multiple.
BATCH = 16  # Patches correlated with the atoms at once, while a block of those is in cache.


class Tables(NamedTuple):
    """A dictionary, laid out for the kernels. Rows of atoms and of pixels are padded with zeros."""

    atoms: Floats  # (K, pixels)
    blocks: Floats  # (2, K / WIDE, pixels, WIDE): the atoms transposed, then their squares.
    gram: Floats  # (K, K)
    norms: Floats  # (K,), the diagonal of gram.
    costs: Floats  # (K,), added to each atom's threshold.


class Scratch(NamedTuple):
    """One thread's working space, for up to `most` atoms a patch."""

    batch: Floats  # (2, BATCH + 1, pixels): patches, then their masks; cutting runs over.
    held: Indices  # (BATCH,): which patches those are.
    means: Floats  # (BATCH,)
    spare: Floats  # (pixels,)
    products: Floats  # (3, K / WIDE, BATCH, WIDE): Q, the atoms' sums, and their squares' sums.
    directions: Floats  # (most + 2, K): S, S at the start under a mask, then each update's vector.
    factor: Floats  # (most, most): L below the diagonal, kappa on it.
    values: Floats  # (4, most): the posterior mean, gamma, the posterior variance, a spare row.
    chosen: Indices  # (most,)
    seen: Indices  # (pixels,)


@step
def correlate(tables: Tables, scratch: Scratch, masked: bool) -> None:
    """Fill in the products of the scratch space's batch."""
    (n_atoms, length), batch = tables.atoms.shape, pointer(scratch.batch)
    for product in range(3 if masked else 1):
        rows = batch + min(product, 1) * (BATCH + 1) * length
        for at in range(0, n_atoms, WIDE):
            block = pointer(tables.blocks) + (product // 2 * n_atoms + at) * length
            out = pointer(scratch.products) + (product * n_atoms + at) * BATCH
            multiply(rows, length, 1, block, (BATCH, length, WIDE), False, out)


@step
def add_atoms(
    tables: Tables, rule: Rule, scratch: Scratch, row: int, masked: bool, tally: np.float32
) -> tuple[int, np.float32, np.float32]:
    """Code one row of the batch, leaving its atoms and their posterior in the scratch space.

    If `masked`, G is formed over the seen pixels on demand (eq. 73). Departure: the patch's mean
    is then integrated out, as an atom of infinite variance.

    Returns:
        The number of atoms; the sum of their `kept`, which is near the degrees of freedom used;
        and what to add to the seen pixels' mean to make it the fit's constant term.
    """
    (n_atoms, length), most = tables.atoms.shape, len(scratch.factor)
    costs, factor, values = pointer(tables.costs), pointer(scratch.factor), pointer(scratch.values)
    s_of, directions = pointer(scratch.directions), pointer(scratch.directions) + 2 * n_atoms
    first_s = s_of + n_atoms if masked else pointer(tables.norms)
    q_of, mask = (
        pointer(scratch.products) + row * WIDE,
        pointer(scratch.batch) + (BATCH + 1 + row) * length,
    )
    sums, squares = q_of + BATCH * n_atoms, q_of + 2 * BATCH * n_atoms
    n_seen = 0
    for pixel in range(length if masked else 0):
        pointer(scratch.seen)[n_seen] = pixel
        n_seen += mask[pixel] > 0
    per_seen = ONE / np.float32(max(n_seen, 1))
    best = splat(0, WIDE)
    for at in range(0, n_atoms, WIDE):
        if masked:
            atom_sums = load(sums, at * BATCH, WIDE)
            store(first_s, at, load(squares, at * BATCH, WIDE) - atom_sums * atom_sums * per_seen)
        start = load(first_s, at, WIDE)
        store(s_of, at, start)
        scores = rule.rank(load(q_of, at * BATCH, WIDE), start, start, load(costs, at, WIDE), tally)
        best = larger(best, tagged(scores, at))

    count, freedom, offsets = 0, ZERO, values + 3 * most
    while count < most:
        j = largest_key(best) & TAG_MASK
        blocked = (j & -WIDE) * BATCH + (j & (WIDE - 1))  # Its place in a row of products.
        q, s = q_of[blocked], s_of[j]
        gamma, kept, tally = rule.admit(q, s_of + j, costs[j], tally)
        if not kept > 0:
            break
        kappa, links = kept / s, factor + count * most
        for t in range(count):
            links[t] = factor[t * most + t] * directions[t * n_atoms + j]
        links[count], pointer(scratch.chosen)[count] = kappa, j
        values[count], values[most + count] = kappa * q, gamma
        offsets[count] = -sums[blocked] * per_seen if masked else ZERO
        best = splat(0, WIDE)
        for at in range(0, n_atoms, WIDE):
            if masked:
                v = load(sums, at * BATCH, WIDE) * offsets[count]
                atom = pointer(tables.atoms) + j * length
                block = pointer(tables.blocks) + at * length
                for i in range(n_seen):
                    pixel = pointer(scratch.seen)[i]
                    v += load(block, pixel * WIDE, WIDE) * atom[pixel]
            else:
                v = load(pointer(tables.gram), j * n_atoms + at, WIDE)
            for t in range(count):
                v -= load(directions, t * n_atoms + at, WIDE) * links[t]
            new_s = load(s_of, at, WIDE) - v * v * kappa
            new_q = load(q_of, at * BATCH, WIDE) - v * (kappa * q)
            store(directions, count * n_atoms + at, v)
            store(s_of, at, new_s)
            store(q_of, at * BATCH, new_q)
            scores = rule.rank(new_q, new_s, load(first_s, at, WIDE), load(costs, at, WIDE), tally)
            best = larger(best, tagged(scores, at))
        count, freedom = count + 1, freedom + kept
    _back_substitute(factor, most, count, values)
    shift = ZERO
    for t in range(count if masked else 0):
        shift += values[t] * offsets[t]
    return count, freedom, shift


@step
def _back_substitute(factor: Pointer, most: int, count: int, values: Pointer) -> None:
    """values = L'^-1 values."""
    for u in range(count - 1, 0, -1):
        for t in range(u):
            values[t] -= factor[u * most + t] * values[u]


@step
def add_covariance(scratch: Scratch, count: int, sums: Pointer, n_atoms: int) -> None:
    """Add Cov x = L'^-1 diag(kappa) L^-1 to `sums` (K, K), and note its diagonal."""
    most, chosen, factor = len(scratch.factor), pointer(scratch.chosen), pointer(scratch.factor)
    variances, column = pointer(scratch.values) + 2 * most, pointer(scratch.values) + 3 * most
    for u in range(count):
        for t in range(u):
            column[t] = ZERO
        column[u], variances[u] = ONE, ZERO
        _back_substitute(factor, most, u + 1, column)
        for w in range(u + 1):
            row, scaled = sums + chosen[w] * n_atoms, factor[u * most + u] * column[w]
            variances[w] += scaled * column[w]
            for t in range(u + 1):
                row[chosen[t]] += scaled * column[t]
