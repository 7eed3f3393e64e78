"""The paper's four ways to code a patch, as settings of one coder.

Each starts with the same pursuit. `sequential` and `variational` go on from its result.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Floats
from bksvd_cli.kernels import coding, sequential
from bksvd_cli.kernels.coding import Moments, Posterior
from bksvd_cli.kernels.lanes import aligned_copy, aligned_zeros
from bksvd_cli.kernels.rules import LaplaceRule, ResidualRule, Rule
from bksvd_cli.model.sparse import variational
from bksvd_cli.model.sparse.coding import NO_MOMENTS, AnyCoder, Centred
from bksvd_cli.settings import Method

OMP_MARGIN = 1.15  # K-SVD stops at this many sigma of residual (Elad & Aharon, 2006).
OMP_LEAST_GAIN = 1e-6  # Of the noise variance: an atom that explains less is rounding error.
LEAST_GAIN = 0.1  # In log evidence: a patch has converged when no step gains this much.
MOST_RATE = 5.0  # A held lambda shrinks coefficients by its root in sigmas; more blurs the picture.
MOST_LENGTH = 2000.0  # Of a patch, in sigmas. Beyond it, float32's errors pass for signal.
MOST_STEPS = 1000  # Of Algorithm 1 on one patch. Photographs take a few for each atom.


@dataclass(frozen=True)
class Inference:
    """One of the paper's methods.

    Attributes:
        noise: the deviation 1 / sqrt(beta), in the patches' units.
        learns_noise: learning re-estimates it by eq. 53.
        updates_coefficients: learning refits an atom's coefficients right after the atom.
    """

    method: Method
    noise: float = 1.0
    learns_noise: bool = False
    updates_coefficients: bool = False

    def raised_to(self, level: float) -> "Inference":
        """The same, for noise of at least this deviation."""
        return replace(self, noise=max(self.noise, level))


class Coded(NamedTuple):
    """Patches and their posterior, in units of the noise, padded like the coder's tables."""

    posterior: Posterior
    residuals: Floats  # (n_patches, pixels), 0 where unseen.
    masks: Floats  # (n_patches, pixels)


class PaperCoder(AnyCoder):
    """Codes patches by one of the paper's methods.

    With `max_atoms`, `greedy` and `ksvd` stop there, and the other two keep the largest gammas.
    """

    def __init__(
        self, atoms: Floats, inference: Inference, *, max_atoms: int | None = None
    ) -> None:
        self.inference, self.max_atoms = inference, min(max_atoms or len(atoms), len(atoms))
        stops_early = inference.method in (Method.GREEDY, Method.KSVD)
        super().__init__(atoms, max_atoms if stops_early else None)
        self._unused = variational.UNUSED_GAMMA if inference.method is Method.VARIATIONAL else 0
        self._weight = 2.0 * max(len(atoms) - 1, 1)

    def code(
        self, patches: Floats, masks: Floats | None = None, moments: Moments = NO_MOMENTS
    ) -> Floats:
        coded = self.explain(patches, masks, moments)
        return np.where(coded.masks.any(axis=1), coded.posterior.freedoms, np.float32(np.inf))

    def explain(
        self, patches: Floats, masks: Floats | None = None, moments: Moments = NO_MOMENTS
    ) -> Coded:
        """Like `code`, but return the whole posterior.

        Departure: a patch longer than MOST_LENGTH is coded as if scaled down to that. What is left
        of it is then more than noise, so it keeps its seen pixels.
        """
        noise = np.float32(self.inference.noise)
        patches /= noise
        centred = self.centre(patches, masks)
        masks = np.broadcast_to(centred.masks, patches.shape)
        loud = np.flatnonzero(centred.energies > MOST_LENGTH**2)
        excess = np.linalg.norm(patches[loud].astype(float), axis=1, keepdims=True) / MOST_LENGTH
        patches[loud] /= excess
        centred.energies[loud] = MOST_LENGTH**2
        posterior = self._pursue(patches, centred)
        if self.inference.method is Method.SEQUENTIAL:
            posterior = self.revise(patches, masks, posterior.gammas)
        elif self.inference.method is Method.VARIATIONAL:
            posterior = self._vary(patches, masks, posterior.gammas)

        fits, shifts = posterior.means @ self.tables.atoms, np.zeros_like(centred.means)
        residuals = patches - fits
        if (gaps := centred.counts < self.size**2).any():
            residuals *= masks
            shifts = gaps * residuals.sum(axis=1) / np.maximum(centred.counts, 1)
            residuals -= masks * shifts[:, None]
        if len(moments.uses):
            if not self.inference.updates_coefficients:  # Refitting works on the residuals instead.
                x, filled = posterior.means, fits + residuals  # An unseen pixel takes its estimate.
                moments.second[:] += x.T @ x + posterior.covariance
                moments.cross[:] += x.T @ filled
            moments.uses[:] += np.count_nonzero(posterior.gammas > self._unused, axis=0)
            free_means = np.count_nonzero(gaps & (centred.counts > 0))
            freedom = posterior.freedoms.sum() + free_means
            moments.errors[:] += np.vdot(residuals, residuals), freedom, centred.counts.sum()
        fits += shifts[:, None]
        fits[loud] = (fits[loud] + residuals[loud]) * excess
        np.multiply(fits + centred.means[:, None], noise, out=patches)
        return Coded(posterior, residuals, masks)

    @cached_property
    def _doubles(self) -> sequential.Dictionary:
        columns = np.ascontiguousarray(self.tables.atoms.T[: self.size**2], np.float64)
        return sequential.Dictionary(columns, columns.T @ columns)

    def _new_posterior(self, n_patches: int) -> Posterior:
        count = len(self.tables.atoms)
        shapes = (n_patches, count), (n_patches, count), (n_patches,), (count, count)
        return Posterior(*(aligned_zeros(*shape) for shape in shapes))

    def _pursue(self, patches: Floats, centred: Centred) -> Posterior:
        """Sec. V-B, or for `ksvd` orthogonal matching pursuit."""
        posterior, busy = self._new_posterior(len(patches)), centred.counts > 1
        first = max(2 * math.log(len(self.atoms)), 1)
        rule: Rule = LaplaceRule(*map(np.float32, (self._weight, first, LEAST_GAIN)))
        tallies = np.zeros_like(centred.energies)
        if self.inference.method is Method.KSVD:
            rule = ResidualRule(np.float32(OMP_LEAST_GAIN))
            tallies = centred.energies - np.float32(OMP_MARGIN**2) * centred.counts
            busy &= tallies > 0
        scratch, gaps = self._new_scratch(), centred.counts < self.size**2
        for masked in (False, True) if gaps.any() else (False,):
            which = np.flatnonzero(busy & (gaps == masked)).astype(np.int32)
            coding.infer(
                self.tables,
                rule,
                scratch,
                which,
                masked,
                centred.masks,
                patches,
                tallies,
                posterior,
            )
        return posterior

    def _rates(self, gammas: Floats) -> Doubles:
        """Eq. 33 at nu = 0, up to MOST_RATE; infinite without atoms, so that none gets in."""
        sums = gammas.sum(axis=1, dtype=np.float64)
        return np.where(sums > 0, self._weight / np.maximum(sums, self._weight / MOST_RATE), np.inf)

    def _empty_model(self, patches: Floats, masks: Floats) -> tuple[Doubles, Doubles, Flags]:
        """S and Q (eqs. 68, 70) before any atom is added, and which patches have gaps."""
        columns, pixels = self._doubles.columns, self.size**2
        patches, masks, counts = patches[:, :pixels], masks[:, :pixels], masks.sum(1, keepdims=True)
        gaps = counts < pixels
        s = masks @ columns**2 - gaps * (masks @ columns) ** 2 / np.maximum(counts, 1)
        return s, patches @ columns, gaps

    def revise(
        self, patches: Floats, masks: Floats, gammas: Floats, steps: int = MOST_STEPS
    ) -> Posterior:
        """Sec. V-A: up to `steps` of Algorithm 1 on centred patches, from the pursuit's gammas.

        Departure: lambda is held as the pursuit left it, or at MOST_RATE. Updated at every step, it
        grows with each atom that shrinks, until all are deleted.
        """
        posterior, count, most = self._new_posterior(len(patches)), gammas.shape[1], self.most
        model = sequential.Model(
            s=np.empty(count),
            q=np.empty(count),
            slots=np.empty(count, np.int32),
            atoms=np.empty(most, np.int32),
            gammas=np.empty(most),
            means=np.empty(most),
            covariance=np.empty((most, most)),
            gram=np.empty((most, count)),
            weights=np.empty(most),
            direction=np.empty(count),
        )
        s, q, _ = self._empty_model(patches, masks)
        sequential.revise(
            self._doubles,
            aligned_copy(masks),
            s,
            q,
            self._rates(gammas),
            gammas,
            (LEAST_GAIN, steps, self.max_atoms),
            model,
            posterior,
        )
        return posterior

    def _vary(self, patches: Floats, masks: Floats, gammas: Floats) -> Posterior:
        """Sec. IV, on the patches where an atom has evidence; in the rest, gammas decay to 0."""
        posterior, (count, pixels) = self._new_posterior(len(patches)), self.atoms.shape
        (s, q, gaps), limits = self._empty_model(patches, masks), self._rates(gammas)
        busy = np.flatnonzero((q * q - s).max(axis=1) > limits)
        for first in range(0, len(busy), variational.BATCH):
            some = busy[first : first + variational.BATCH]
            seen = masks[some, None, :pixels]
            designs = self.atoms.astype(np.float64) * seen
            levels = designs.sum(axis=2, keepdims=True) / seen.sum(axis=2, keepdims=True)
            designs -= seen * (gaps[some, None] * levels)
            dense = variational.infer(
                designs, patches[some, :pixels], gammas[some, :count], limits[some], self.max_atoms
            )
            posterior.means[some, :count] = dense.means
            posterior.gammas[some, :count] = dense.gammas
            posterior.freedoms[some] = dense.freedoms
            posterior.covariance[:count, :count] += dense.covariance
        return posterior
