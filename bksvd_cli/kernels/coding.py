"""Coding many patches by one pursuit: into their estimates, or into their posteriors."""

from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.compiler import kernel, step
from bksvd_cli.kernels.lanes import LANES, Pointer, load, pointer, splat, store, total
from bksvd_cli.kernels.matrices import ONE, ZERO
from bksvd_cli.kernels.overlap import add_patch, cut_patch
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


class Source(NamedTuple):
    """Patches of a plane. A matrix of patches is one too, with a `stride` of their `size`."""

    pixels: Floats  # Flat.
    seen: Floats  # Like `pixels`, 1 or 0; empty if all were seen.
    stride: int
    size: int
    corners: Indices


class Target(NamedTuple):
    """Where estimates are added, as in `overlap.add_patches`; flat, from the pixel `first` on."""

    sums: Floats
    corner_weights: Floats
    first: int
    taper: Floats
    weighted: bool  # A patch counts 1 / (1 + its degrees of freedom), and otherwise 1.


@step
def _centre(
    patch: Pointer, mask: Pointer, length: int
) -> tuple[np.float32, np.float32, np.float32]:
    """Take out the seen pixels' mean, and zero the others. Return it, their energy and count."""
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
    return mean, total(squares), seen


@kernel
def centre(patches: Floats, masks: Floats, means: Floats, energies: Floats, counts: Floats) -> None:
    """`_centre` on each row. masks has a row of 0 and 1 for each patch, or a single row for all."""
    length = patches.shape[1]
    for i in range(len(means)):
        mask = pointer(masks) + (i * length if len(masks) > 1 else 0)
        means[i], energies[i], counts[i] = _centre(pointer(patches) + i * length, mask, length)


@step
def _cut(plane: Floats, source: Source, index: int, patch: Pointer) -> None:
    cut_patch(pointer(plane) + source.corners[index], source.stride, source.size, patch)
    store(patch, source.size * source.size, splat(0, LANES))


@step
def _emit(patch: Pointer, freedom: np.float32, source: Source, index: int, target: Target) -> None:
    at, weight = source.corners[index] - target.first, ONE
    if target.weighted:
        weight /= ONE + freedom
    corner = pointer(target.sums) + at
    add_patch(patch, source.size, weight, pointer(target.taper), source.stride, corner)
    pointer(target.corner_weights)[at] += weight


@step
def _add_moments(scratch: Scratch, count: int, patch: Pointer, moments: Moments) -> None:
    (n_atoms, length), second = moments.cross.shape, pointer(moments.second)
    chosen, values = pointer(scratch.chosen), pointer(scratch.values)
    add_covariance(scratch, count, second, n_atoms)
    for u in range(count):
        pointer(moments.uses)[chosen[u]] += ONE
        cross = pointer(moments.cross) + chosen[u] * length
        for at in range(0, length, LANES):
            store(cross, at, load(cross, at, LANES) + load(patch, at, LANES) * values[u])
        for t in range(count):
            second[chosen[u] * n_atoms + chosen[t]] += values[u] * values[t]


@kernel
def code(
    tables: Tables,
    rule: Rule,
    flat: np.float32,
    leak: np.float32,
    scratch: Scratch,
    whole: Floats,
    source: Source,
    masked: bool,
    target: Target,
    freedoms: Floats,
    moments: Moments,
) -> None:
    """Cut, code and add back the patches that have gaps, if `masked`, or else those that have none.

    A patch whose variance is at most `flat` becomes its mean. One coded with n atoms keeps the
    share leak * n, up to all, of its residual. `whole` is the mask of a patch without gaps.
    """
    length, batch, n_patches = tables.atoms.shape[1], pointer(scratch.batch), len(source.corners)
    chosen, values, estimate = (
        pointer(scratch.chosen),
        pointer(scratch.values),
        pointer(scratch.spare),
    )
    squares, errors, used, pixels, held = splat(0, LANES), ZERO, ZERO, ZERO, 0
    for index in range(n_patches):
        patch, mask = batch + held * length, pointer(whole)
        _cut(source.pixels, source, index, patch)
        if len(source.seen):
            mask = patch + (BATCH + 1) * length
            _cut(source.seen, source, index, mask)
        mean, energy, seen = _centre(patch, mask, length)
        if masked == (seen < source.size * source.size):
            pixels += seen
            if seen > 1 and energy > flat * (seen - ONE):
                scratch.held[held], scratch.means[held] = index, mean
                held += 1
            elif seen > 0:
                for at in range(0, length, LANES):
                    store(estimate, at, splat(mean, LANES))
                _emit(estimate, ZERO, source, index, target)
                freedoms[index], errors = ZERO, errors + energy
            else:
                freedoms[index] = np.inf
        if held < BATCH and index < n_patches - 1:
            continue
        correlate(tables, scratch, masked)
        for i in range(held):
            patch = batch + i * length
            count, freedom, shift = add_atoms(tables, rule, scratch, i, masked, ZERO)
            leaked, mean = min(leak * np.float32(count), ONE), scratch.means[i] + shift
            for at in range(0, length, LANES):
                fit = splat(0, LANES)
                for t in range(count):
                    fit += load(pointer(tables.atoms), chosen[t] * length + at, LANES) * values[t]
                residual = load(patch, at, LANES) - fit - shift
                if masked:  # For learning, an unseen pixel takes its own estimate.
                    residual *= load(patch, (BATCH + 1) * length + at, LANES)
                squares += residual * residual
                store(patch, at, fit + residual)
                store(estimate, at, fit + residual * leaked + mean)
            _emit(estimate, freedom, source, scratch.held[i], target)
            freedoms[scratch.held[i]], used = freedom, used + freedom
            if len(moments.uses):
                _add_moments(scratch, count, patch, moments)
        held = 0
    if len(moments.errors):
        sums = pointer(moments.errors)
        sums[0], sums[1], sums[2] = (
            sums[0] + errors + total(squares),
            sums[1] + used,
            sums[2] + pixels,
        )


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
    (n_atoms, length), most = tables.atoms.shape, len(scratch.factor)
    chosen, values = pointer(scratch.chosen), pointer(scratch.values)
    for first in range(0, len(which), BATCH):
        n_patches, some = min(BATCH, len(which) - first), pointer(which) + first
        for i in range(n_patches):
            for at in range(0, length, LANES):
                row, place = some[i] * length + at, pointer(scratch.batch) + (i * length + at)
                store(place, 0, load(pointer(patches), row, LANES))
                if masked:
                    store(place, (BATCH + 1) * length, load(pointer(masks), row, LANES))
        correlate(tables, scratch, masked)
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
