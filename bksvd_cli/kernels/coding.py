"""Greedy Bayesian coding (Sec. V-B), for noise that is white with variance 1.

S and Q of eqs. 68 and 70 are kept for all atoms by rank-one updates, so nothing is inverted. The
updates of one patch build the factor L diag(1 / kappa) L' of its posterior precision (eq. 24). The
mean and covariance come from that, since their closed forms in S and Q cancel badly in float32.
"""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.compiler import kernel, step
from bksvd_cli.kernels.lanes import (
    LANES,
    REGISTER,
    TAG_MASK,
    Pointer,
    Vector,
    larger,
    largest_key,
    load,
    pointer,
    splat,
    store,
    tagged,
    total,
)
from bksvd_cli.kernels.matrices import ONE, ZERO, multiply

WIDE = 4 * REGISTER  # Atoms worked on at once; a dictionary is padded with zeros to a multiple.
BATCH = 16  # Patches correlated with the atoms at once, while a block of those is in cache.
LEAST_S = np.float32(4e-3)  # Atoms nearer the chosen ones' span would amplify rounding errors.
LEAST_THRESHOLD = np.float32(1.5)  # An atom that is already chosen has Q^2 / S near 1.
SHUNNED = np.float32(-1e20)  # Turns any shortfall from LEAST_S into a huge denominator.


class Tables(NamedTuple):
    """A dictionary, laid out for the kernel. Rows of atoms and of pixels are padded with zeros."""

    atoms: Floats  # (K, pixels)
    blocks: Floats  # (2, K / WIDE, pixels, WIDE): the atoms transposed, then their squares.
    gram: Floats  # (K, K)
    norms: Floats  # (K,), the diagonal of gram.
    costs: Floats  # (K,), added to each atom's threshold.


class Rule(NamedTuple):
    """An atom is added while Q^2 / S > cost + max(first - fall * atoms so far, last). All float32.

    A patch coded with n atoms keeps the share leak * n, up to all, of its residual.
    """

    first: np.float32
    fall: np.float32
    last: np.float32
    leak: np.float32


class Scratch(NamedTuple):
    """One thread's working space, for up to `most` atoms a patch."""

    batch: Floats  # (2, BATCH, pixels): patches, then their masks.
    products: Floats  # (3, K / WIDE, BATCH, WIDE): Q, the atoms' sums, and their squares' sums.
    directions: Floats  # (most + 1, K): S, then each update's vector.
    factor: Floats  # (most, most): L below the diagonal, kappa on it.
    values: Floats  # (2, most): the posterior mean, then a spare row.
    chosen: Indices  # (most,)
    seen: Indices  # (pixels,)


class Moments(NamedTuple):
    """Running sums for eq. 51; empty arrays where nothing is learned."""

    second: Floats  # (K, K), sum(x x' + Cov x)
    cross: Floats  # (K, pixels), sum(x y')
    uses: Floats  # (K,)


@kernel
def centre(patches: Floats, masks: Floats, means: Floats, energies: Floats, counts: Floats) -> None:
    """Take the mean of its seen pixels out of each patch, zero the others, and measure the rest.

    masks has a row of 0 and 1 for each patch, or a single row for all.
    """
    length = patches.shape[1]
    for i in range(len(means)):
        patch = pointer(patches) + i * length
        mask = pointer(masks) + (i * length if len(masks) > 1 else 0)
        count = sums = squares = splat(0, LANES)
        for at in range(0, length, LANES):
            count += load(mask, at, LANES)
            sums += load(patch, at, LANES) * load(mask, at, LANES)
        seen = total(count)
        mean = total(sums) / max(seen, ONE)
        for at in range(0, length, LANES):
            values = (load(patch, at, LANES) - mean) * load(mask, at, LANES)
            store(patch, at, values)
            squares += values * values
        means[i], energies[i], counts[i] = mean, total(squares), seen


@step
def _blocked(atom: int) -> int:
    """Where an atom's entry lies in one patch's row of `Scratch.products`."""
    return (atom & -WIDE) * BATCH + (atom & (WIDE - 1))


@step
def _keys(q: Vector, s: Vector, costs: Pointer, at: int) -> Vector:
    return tagged(q * q / larger(s, (s - LEAST_S) * SHUNNED) - load(costs, at, WIDE), at)


@step
def _add_atoms(
    tables: Tables, rule: Rule, scratch: Scratch, q_of: Pointer, n_seen: int
) -> tuple[int, float]:
    """Code one patch from its Q, and return how many atoms and degrees of freedom it used.

    With `n_seen` > 0, `scratch.seen` lists the seen pixels and G is formed over those on demand
    (eq. 73). Departure: the patch's mean is then integrated out, as an atom of infinite variance.
    """
    (n_atoms, length), most = tables.atoms.shape, len(scratch.factor)
    costs, factor, values = pointer(tables.costs), pointer(scratch.factor), pointer(scratch.values)
    s_of, directions = pointer(scratch.directions), pointer(scratch.directions) + n_atoms
    sums, squares = q_of + BATCH * n_atoms, q_of + 2 * BATCH * n_atoms
    per_seen = ONE / np.float32(max(n_seen, 1))
    best = splat(0, WIDE)
    for at in range(0, n_atoms, WIDE):
        start = load(pointer(tables.norms), at, WIDE)
        if n_seen:
            atom_sums = load(sums, at * BATCH, WIDE)
            start = load(squares, at * BATCH, WIDE) - atom_sums * atom_sums * per_seen
        store(s_of, at, start)
        best = larger(best, _keys(load(q_of, at * BATCH, WIDE), start, costs, at))

    count, freedom = 0, ZERO
    while count < most:
        j = largest_key(best) & TAG_MASK
        q, s = q_of[_blocked(j)], s_of[j]
        threshold = costs[j] + max(rule.first - rule.fall * np.float32(count), rule.last)
        if not (s >= LEAST_S and q * q > s * max(threshold, LEAST_THRESHOLD)):
            break
        kept = ONE - s / (q * q)  # gamma S / (1 + gamma S), by eq. 66 at lambda = 0.
        kappa, links = kept / s, factor + count * most
        for t in range(count):
            links[t] = factor[t * most + t] * directions[t * n_atoms + j]
        links[count], values[count], pointer(scratch.chosen)[count] = kappa, kappa * q, j
        best = splat(0, WIDE)
        for at in range(0, n_atoms, WIDE):
            if n_seen:
                v = load(sums, at * BATCH, WIDE) * (-sums[_blocked(j)] * per_seen)
                atom, block = (
                    pointer(tables.atoms) + j * length,
                    pointer(tables.blocks) + at * length,
                )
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
            best = larger(best, _keys(new_q, new_s, costs, at))
        count, freedom = count + 1, freedom + kept
    _back_substitute(factor, most, count, values)
    return count, freedom


@step
def _back_substitute(factor: Pointer, most: int, count: int, values: Pointer) -> None:
    """values = L'^-1 values."""
    for u in range(count - 1, 0, -1):
        for t in range(u):
            values[t] -= factor[u * most + t] * values[u]


@step
def _add_moments(patch: Pointer, count: int, scratch: Scratch, moments: Moments) -> None:
    """Add one coded patch, with Cov x = L'^-1 diag(kappa) L^-1 taken a column at a time."""
    (n_atoms, length), most = moments.cross.shape, len(scratch.factor)
    chosen, factor, values = (
        pointer(scratch.chosen),
        pointer(scratch.factor),
        pointer(scratch.values),
    )
    second, column = pointer(moments.second), values + most
    for u in range(count):
        pointer(moments.uses)[chosen[u]] += ONE
        cross = pointer(moments.cross) + chosen[u] * length
        for at in range(0, length, LANES):
            store(cross, at, load(cross, at, LANES) + load(patch, at, LANES) * values[u])
        for t in range(count):
            second[chosen[u] * n_atoms + chosen[t]] += values[u] * values[t]
            column[t] = ONE if t == u else ZERO
        _back_substitute(factor, most, u + 1, column)
        for w in range(u + 1):
            row, scaled = second + chosen[w] * n_atoms, factor[u * most + u] * column[w]
            for t in range(u + 1):
                row[chosen[t]] += scaled * column[t]


@kernel
def code(
    tables: Tables,
    rule: Rule,
    scratch: Scratch,
    which: Indices,
    masked: bool,
    masks: Floats,
    means: Floats,
    patches: Floats,
    freedoms: Floats,
    moments: Moments,
) -> None:
    """Replace the centred `patches[which]` by their estimates, with the means put back.

    masks is read only if `masked`, and then has a row for each patch.
    """
    n_atoms, length = tables.atoms.shape
    batch, products, blocks = (
        pointer(scratch.batch),
        pointer(scratch.products),
        pointer(tables.blocks),
    )
    chosen, values = pointer(scratch.chosen), pointer(scratch.values)
    for first in range(0, len(which), BATCH):
        n_patches = min(BATCH, len(which) - first)
        for i in range(n_patches):
            for at in range(0, length, LANES):
                source, target = which[first + i] * length + at, i * length + at
                store(batch, target, load(pointer(patches), source, LANES))
                if masked:
                    store(batch, BATCH * length + target, load(pointer(masks), source, LANES))
        for product in range(3 if masked else 1):
            rows = batch + min(product, 1) * BATCH * length
            for at in range(0, n_atoms, WIDE):
                block = blocks + (product // 2 * n_atoms + at) * length
                out = products + (product * n_atoms + at) * BATCH
                multiply(rows, length, 1, block, (BATCH, length, WIDE), False, out)

        for i in range(n_patches):
            index, patch, q_of = which[first + i], batch + i * length, products + i * WIDE
            mask, n_seen, shift = patch + BATCH * length, 0, ZERO
            for pixel in range(length if masked else 0):
                pointer(scratch.seen)[n_seen] = pixel
                n_seen += mask[pixel] > 0
            count, freedoms[index] = _add_atoms(tables, rule, scratch, q_of, n_seen)
            for t in range(count if masked else 0):
                shift -= (
                    values[t] * q_of[BATCH * n_atoms + _blocked(chosen[t])] / np.float32(n_seen)
                )
            leak = min(rule.leak * np.float32(count), ONE)
            for at in range(0, length, LANES):
                fit = splat(0, LANES)
                for t in range(count):
                    fit += load(pointer(tables.atoms), chosen[t] * length + at, LANES) * values[t]
                residual = load(patch, at, LANES) - fit - shift
                if masked:  # For learning, an unseen pixel takes its own estimate.
                    residual *= load(mask, at, LANES)
                store(patch, at, fit + residual)
                store(
                    pointer(patches),
                    index * length + at,
                    fit + residual * leak + (means[index] + shift),
                )
            if len(moments.uses):
                _add_moments(patch, count, scratch, moments)


@kernel
def update_atoms(second: Floats, cross: Floats, atoms: Floats) -> None:
    """Eq. 51 for each atom in turn, in place. It overwrites `cross` and the diagonal of `second`."""
    n_atoms, length = atoms.shape
    rows = pointer(atoms)
    for k in range(n_atoms):
        target, links, squares = (
            pointer(cross) + k * length,
            pointer(second) + k * n_atoms,
            splat(0, LANES),
        )
        links[k] = 0
        for at in range(0, length, LANES):
            even, odd = load(target, at, LANES), splat(0, LANES)  # Two sums hide their latency.
            for j in range(0, n_atoms, 2):
                even -= load(rows, j * length + at, LANES) * links[j]
                odd -= load(rows, (j + 1) * length + at, LANES) * links[j + 1]
            store(target, at, even + odd)
            squares += (even + odd) * (even + odd)
        norm = np.sqrt(total(squares))
        for at in range(0, length if norm > 0 else 0, LANES):
            store(rows, k * length + at, load(target, at, LANES) / norm)
