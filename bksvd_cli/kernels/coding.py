"""Coding many patches by one pursuit: into their estimates, or into their posteriors."""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Flags, Floats, Indices
from bksvd_cli.kernels.compiler import kernel
from bksvd_cli.kernels.lanes import LANES, load, pointer, splat, store, total
from bksvd_cli.kernels.matrices import ONE, ZERO
from bksvd_cli.kernels.pursuit import BATCH, Scratch, Tables, add_atoms, add_covariance, correlate
from bksvd_cli.kernels.rules import Rule


class Moments(NamedTuple):
    """Running sums for eqs. 51 and 53; empty arrays where nothing is learned."""

    second: Floats  # (K, K), sum(x x' + Cov x)
    cross: Floats  # (K, pixels), sum(x y')
    uses: Floats  # (K,)
    errors: Floats  # (3,): the squared residual, the degrees of freedom used, the pixels seen.


class Posterior(NamedTuple):
    """The coefficients of some patches (eq. 23), with zeros for the atoms that are not in use."""

    means: Floats  # (n_patches, K)
    gammas: Floats  # (n_patches, K)
    freedoms: Floats  # (n_patches,), trace(D Cov x D')
    covariance: Floats  # (K, K), summed over the patches.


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


@kernel
def flatten(busy: Flags, means: Floats, patches: Floats) -> None:
    """Replace each patch that is not `busy` by its mean."""
    length = patches.shape[1]
    for i in range(len(busy)):
        for at in range(0, 0 if busy[i] else length, LANES):
            store(pointer(patches), i * length + at, splat(means[i], LANES))


@kernel
def code(
    tables: Tables,
    rule: Rule,
    leak: np.float32,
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

    A patch coded with n atoms keeps the share leak * n, up to all, of its residual. masks is read
    only if `masked`, and then has a row for each patch.
    """
    n_atoms, length = tables.atoms.shape
    chosen, values, second = (
        pointer(scratch.chosen),
        pointer(scratch.values),
        pointer(moments.second),
    )
    rows, squares = pointer(patches), splat(0, LANES)
    for first in range(0, len(which), BATCH):
        n_patches = min(BATCH, len(which) - first)
        correlate(tables, scratch, pointer(which) + first, n_patches, rows, pointer(masks), masked)
        for i in range(n_patches):
            index, patch = which[first + i], pointer(scratch.batch) + i * length
            count, freedoms[index], shift = add_atoms(tables, rule, scratch, i, masked, ZERO)
            leaked, mean = min(leak * np.float32(count), ONE), means[index] + shift
            for at in range(0, length, LANES):
                fit = splat(0, LANES)
                for t in range(count):
                    fit += load(pointer(tables.atoms), chosen[t] * length + at, LANES) * values[t]
                residual = load(patch, at, LANES) - fit - shift
                if masked:  # For learning, an unseen pixel takes its own estimate.
                    residual *= load(patch, BATCH * length + at, LANES)
                squares += residual * residual
                store(patch, at, fit + residual)
                store(rows, index * length + at, fit + residual * leaked + mean)
            if len(moments.uses):
                add_covariance(scratch, count, second, n_atoms)
                for u in range(count):
                    pointer(moments.uses)[chosen[u]] += ONE
                    cross = pointer(moments.cross) + chosen[u] * length
                    for at in range(0, length, LANES):
                        store(
                            cross, at, load(cross, at, LANES) + load(patch, at, LANES) * values[u]
                        )
                    for t in range(count):
                        second[chosen[u] * n_atoms + chosen[t]] += values[u] * values[t]
    if len(moments.errors):
        pointer(moments.errors)[0] += total(squares)


@kernel
def infer(
    tables: Tables,
    rule: Rule,
    scratch: Scratch,
    which: Indices,
    masked: bool,
    masks: Floats,
    patches: Floats,
    tallies: Floats,
    posterior: Posterior,
) -> None:
    """Fill in the posterior of the centred `patches[which]`; the rule starts from `tallies`.

    Infinite gamma gives no covariance: matching pursuit takes its coefficients as certain.
    """
    n_atoms, most = len(tables.atoms), len(scratch.factor)
    chosen, values = pointer(scratch.chosen), pointer(scratch.values)
    for first in range(0, len(which), BATCH):
        n_patches, some = min(BATCH, len(which) - first), pointer(which) + first
        correlate(tables, scratch, some, n_patches, pointer(patches), pointer(masks), masked)
        for i in range(n_patches):
            count, _, _ = add_atoms(tables, rule, scratch, i, masked, tallies[some[i]])
            certain = count == 0 or np.isinf(values[most])
            if not certain:
                add_covariance(scratch, count, pointer(posterior.covariance), n_atoms)
            for t in range(count):
                at, gamma = some[i] * n_atoms + chosen[t], values[most + t]
                pointer(posterior.means)[at], pointer(posterior.gammas)[at] = values[t], gamma
                posterior.freedoms[some[i]] += (
                    ONE if certain else ONE - values[2 * most + t] / gamma
                )
