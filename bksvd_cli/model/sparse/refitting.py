"""Updating each atom together with its coefficients: K-SVD, and the variant of Sec. V-A."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.model.sparse.inference import Coded


class Codes(NamedTuple):
    """Coded patches, with a list of their non-zero coefficients in place of the dense posterior."""

    patches: Indices
    atoms: Indices
    means: Floats
    gammas: Floats
    residuals: Floats
    masks: Floats
    covariance: Floats

    @classmethod
    def of(cls, coded: Coded) -> "Codes":
        means, gammas, _, covariance = coded.posterior
        patches, atoms = np.divmod(np.flatnonzero(means != 0).astype(np.int32), means.shape[1])
        used = means[patches, atoms], gammas[patches, atoms]
        return cls(patches, atoms, *used, coded.residuals, coded.masks, covariance)


def refit_atoms(atoms: Floats, parts: Sequence[Codes], *, by_svd: bool) -> None:
    """Update each atom in turn, in place, and then its coefficients, which later atoms see.

    With R the residual without the atom (eq. 72) over the patches that use it, the atom is R's
    first singular vector (eq. 6) if `by_svd`, and else that of eq. 51. A coefficient becomes its
    posterior mean given the others, d'r / (1 + 1 / gamma); for K-SVD gamma is infinite. An unseen
    pixel takes its own estimate.
    """
    firsts = np.cumsum([0, *(len(part.residuals) for part in parts)])
    patches = np.concatenate(
        [part.patches + first for part, first in zip(parts, firsts, strict=False)]
    )
    _, users, means, gammas, residuals, masks = map(
        np.concatenate, zip(*(p[:-1] for p in parts), strict=True)
    )
    covariance = np.sum([part.covariance for part in parts], axis=0)
    np.fill_diagonal(covariance, 0)
    order = np.argsort(users, kind="stable")
    for k, entries in enumerate(np.split(order, np.cumsum(np.bincount(users))[:-1])):
        rows, x = patches[entries], means[entries]
        rest = residuals[rows] + x[:, None] * atoms[k]
        atom = x @ rest - covariance[k] @ atoms
        if not atom.any():
            continue
        if by_svd:
            vector = np.linalg.eigh(rest.T @ rest)[1][:, -1]
            atom = np.copysign(1, vector @ atom) * vector
        atoms[k] = atom / np.linalg.norm(atom)
        x = rest @ atoms[k] / (1 + 1 / gammas[entries])
        residuals[rows] = (rest - x[:, None] * atoms[k]) * masks[rows]
