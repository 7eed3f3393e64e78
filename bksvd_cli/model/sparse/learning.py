"""Dictionary learning, for every method: code the patches, update each atom, then the noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles, Floats, Indices
from bksvd_cli.kernels.coding import Moments
from bksvd_cli.kernels.lanes import aligned_copy
from bksvd_cli.kernels.learning import update_atoms
from bksvd_cli.model.patches import cut_patches
from bksvd_cli.model.sparse.coding import AnyCoder, Coder, Thresholds
from bksvd_cli.model.sparse.dictionary import spent_atoms
from bksvd_cli.model.sparse.inference import Inference, PaperCoder
from bksvd_cli.model.sparse.refitting import Codes, refit_atoms
from bksvd_cli.parallel import ordered_map
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.settings import Method

CHUNK = 3200  # Patches whose moments one thread sums; each chunk's sums take 320 kB to merge.
PAPER_CHUNK = 1024  # The paper's methods hold a dense posterior, which should stay in cache,
VARIATIONAL_CHUNK = 128  # and this one takes milliseconds a patch.
UNUSED_SHARE = 0.1  # Of the mean use, credited to every atom, so that an unused one can come back.
NOISE_SHAPE = NOISE_RATE = 1.0  # a and b of eq. 8, as in Sec. VI, but in the examples' units.
DEAD_SHARE = 0.01  # Of the mean use: an atom with less is replaced,
WEAK_SHARE = 0.25  # and in the rounds before the last floor, one with less than this.
PROBES = 1000
CANDIDATES = 8  # Patches looked at for each atom that has to be replaced.

Rule = Thresholds | Inference


class TrainingPatches(NamedTuple):
    """Patches to learn from: `corners` in an aligned plane of unit noise; `mask` is 1 if seen."""

    plane: Floats
    corners: Indices
    mask: Floats | None = None

    def cut(self, corners: Indices, size: int) -> tuple[Floats, Floats | None]:
        """Some of the patches and their masks, as coders take them."""
        masks = None if self.mask is None else cut_patches(self.mask, corners, size)
        return cut_patches(self.plane, corners, size), masks

    def probe(self, size: int) -> tuple[Floats, Floats | None]:
        """An even spread of them, enough to measure a mean to within a few percent."""
        return self.cut(self.corners[:: len(self.corners) // PROBES + 1].copy(), size)


@dataclass(frozen=True)
class LearningSchedule:
    """How a dictionary is learned. Departure: from `memory` on, these make few rounds enough.

    Attributes:
        patches: drawn afresh for each round, if there are more.
        rule: how they are coded.
        memory: the share of the earlier updates' sums that is kept.
        overshoot: each update is stretched by this factor; at 0 the atoms stay as they are.
        anchor: the start atoms, times this, are added to sum(x y'), so rare atoms do not drift.
        prior: an atom's threshold rises by this times the log of how rarely it is used.
        batch: the atoms are updated after this many patches, and not only once a round.
        growth: each round's batches are this many times the last one's, so that the atoms settle.
        floors: for each round, the least noise level to code at; the last holds from then on.
        renew: dead and duplicate atoms are replaced after each round.
        tolerance: learning stops once a round changes its figures by less than this share.
        kept: how many of the package's atoms, the most used, go on to code the image.
    """

    rounds: int
    patches: int
    rule: Rule
    memory: float = 0.0
    overshoot: float = 1.0
    anchor: float = 0.0
    prior: float = 0.0
    batch: int | None = None
    growth: float = 1.0
    floors: tuple[float, ...] = (0.0,)
    renew: bool = False
    tolerance: float = 0.0
    kept: int | None = None


class Learned(NamedTuple):
    atoms: Floats
    costs: Floats


class Round(NamedTuple):
    """The state after a round, and its figures: the root mean square residual, and the sparsity."""

    learned: Learned
    rule: Rule
    error: float
    atoms_per_patch: float


def coder_for(learned: Learned, rule: Rule, max_atoms: int | None) -> AnyCoder:
    """The coder of any method."""
    if isinstance(rule, Inference):
        return PaperCoder(learned.atoms, rule, max_atoms=max_atoms)
    return Coder(learned.atoms, rule, costs=learned.costs, max_atoms=max_atoms)


def _dealt(corners: Indices, most: int) -> Iterator[Indices]:
    """Parts of at most `most`, dealt like cards so that each is a fair sample."""
    count = -(-len(corners) // most)
    return (np.ascontiguousarray(corners[first::count]) for first in range(count))


def _study(
    examples: TrainingPatches, coder: AnyCoder, corners: Indices
) -> tuple[Moments, Codes | None]:
    (patches, masks), moments = examples.cut(corners, coder.size), coder.new_moments()
    if isinstance(coder, PaperCoder) and coder.inference.updates_coefficients:
        return moments, Codes.of(coder.explain(patches, masks, moments))
    coder.code(patches, masks, moments)
    return moments, None


def _update(
    examples: TrainingPatches, coder: AnyCoder, corners: Indices, sums: Moments, anchors: Floats
) -> tuple[Floats, Floats, Floats]:
    """Code a batch into `sums`. Return the updated atoms, and the batch's own uses and errors."""
    chunk, method = CHUNK, None
    if isinstance(coder, PaperCoder):
        method = coder.inference.method
        chunk = VARIATIONAL_CHUNK if method is Method.VARIATIONAL else PAPER_CHUNK
    uses, errors, parts = np.zeros_like(sums.uses), np.zeros_like(sums.errors), []
    for moments, codes in ordered_map(partial(_study, examples, coder), _dealt(corners, chunk)):
        for name in ("second", "cross", "uses"):
            getattr(sums, name)[:] += getattr(moments, name)
        uses += moments.uses
        errors += moments.errors
        parts += [codes] if codes else []

    (count, pixels), updated = coder.atoms.shape, aligned_copy(coder.tables.atoms)
    if parts:
        refit_atoms(updated, parts, by_svd=method is Method.KSVD)
    else:
        cross = aligned_copy(sums.cross)
        cross[:count, :pixels] += anchors
        update_atoms(sums.second.copy(), cross, updated)
    return updated[:count, :pixels], uses[:count], errors


def _renewed(
    examples: TrainingPatches,
    coder: AnyCoder,
    atoms: Floats,
    spent: Indices,
    random: np.random.Generator,
) -> Floats:
    """Replace the spent atoms by what the worst coded of some random patches leave unexplained."""
    if not len(spent):
        return atoms
    count = min(CANDIDATES * len(spent), len(examples.corners))
    patches, masks = examples.cut(random.choice(examples.corners, count, replace=False), coder.size)
    fits = aligned_copy(patches)
    coder.code(fits, masks)
    residuals = aligned_copy(patches - fits)
    energies = coder.centre(residuals, masks).energies
    worst = np.argsort(-energies, kind="stable")[: min(len(spent), np.count_nonzero(energies))]
    atoms = atoms.copy()
    atoms[spent[: len(worst)]] = residuals[worst, : atoms.shape[1]] / np.sqrt(energies[worst, None])
    return atoms


def _next_rule(rule: Rule, noise: float, errors: Doubles) -> Rule:
    """Eq. 53, from the errors of patches that were coded at the level `noise`.

    Departure: the residual is that under the atoms before their update.
    """
    if not (isinstance(rule, Inference) and rule.learns_noise):
        return rule
    squares, freedoms, pixels = errors
    expected = (squares + freedoms) * noise**2
    return replace(rule, noise=math.sqrt((expected + 2 * NOISE_RATE) / (pixels + 2 * NOISE_SHAPE)))


def rounds_of(
    examples: TrainingPatches,
    start: Floats,
    learning: LearningSchedule,
    *,
    max_atoms: int | None = None,
    seed: int = 0,
) -> Iterator[Round]:
    """Algorithm 1's outer loop, from the atoms `start` (K, P * P)."""
    random, available = np.random.default_rng(seed), len(examples.corners)
    atoms, costs, rule = start, np.zeros(len(start), np.float32), learning.rule
    anchors, sums, before = np.float32(learning.anchor) * start, None, (math.inf, math.inf)
    batch_size, floors = float(learning.batch or available), learning.floors
    for done in range(learning.rounds if available else 0):
        corners = examples.corners
        if available > learning.patches:
            corners = corners[np.sort(random.integers(available, size=learning.patches))]
        raised = rule.raised_to(floors[min(done, len(floors) - 1)])
        uses, errors = np.zeros(len(atoms), np.float32), np.zeros(3)
        for batch in _dealt(corners, int(batch_size)):
            coder = coder_for(Learned(atoms, costs), raised, max_atoms)
            sums = sums or coder.new_moments()
            for running in sums:  # Sums over these same patches would only hold the atoms back.
                running *= np.float32(learning.memory * (len(batch) < available))
            updated, batch_uses, batch_errors = _update(examples, coder, batch, sums, anchors)
            uses, errors = uses + batch_uses, errors + batch_errors
            atoms = atoms + np.float32(learning.overshoot) * (updated - atoms)
            atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
            credit = sums.uses[: len(atoms)] + UNUSED_SHARE * sums.uses[: len(atoms)].mean() + 1
            costs = np.float32(learning.prior) * np.log(credit.mean() / credit)
        batch_size = min(batch_size * learning.growth, available)
        if learning.renew:
            spent = spent_atoms(atoms, uses, WEAK_SHARE if done + 1 < len(floors) else DEAD_SHARE)
            atoms = _renewed(examples, coder, atoms, spent, random)

        rule, (squares, _, pixels) = _next_rule(rule, raised.noise, errors), errors
        now = raised.noise * math.sqrt(squares / max(pixels, 1)), float(uses.sum()) / len(corners)
        yield Round(Learned(atoms, costs), rule, *now)
        steady = (abs(a - b) <= learning.tolerance * a for a, b in zip(now, before, strict=True))
        if learning.tolerance and done >= len(floors) and all(steady):
            return
        before = now


def last_round(
    examples: TrainingPatches,
    start: Floats,
    learning: LearningSchedule,
    *,
    max_atoms: int | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Round:
    """The state after all rounds; without any, the start."""
    last = Round(Learned(start, np.zeros(len(start), np.float32)), learning.rule, 0.0, 0.0)
    rounds = rounds_of(examples, start, learning, max_atoms=max_atoms, seed=seed)
    for done, state in enumerate(rounds, 1):
        last = state
        progress("Learning", done / learning.rounds)
    return last
