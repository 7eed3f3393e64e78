"""Dictionaries to start from, and what makes one sound. Atoms are rows of unit length."""

import math
from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.atoms import as_atoms
from bksvd_cli.errors import UsageError
from bksvd_cli.frames import Floats, Indices

ATOMS, PATCH_SIZE = 256, 8  # The paper's choice (Sec. V-C).
DUPLICATE = 0.99  # Two atoms whose product is above this do one job.


@cache
def start_dictionary() -> Floats:
    """The package's 256 atoms of 8x8, learned from photographs by `make dictionary`."""
    with (resources.files("bksvd_cli.model.sparse") / "start_dictionary.npz").open("rb") as stream:
        return np.load(stream)["atoms"]


def overcomplete_dct(count: int, size: int) -> Floats:
    """Products of cosines at finer steps of frequency than a basis needs (Elad & Aharon, 2006).

    Where `count` is not a square, or is below size^2, the lowest frequencies are taken.
    """
    side = max(math.ceil(math.sqrt(count)), size)
    waves = np.cos(np.outer(np.arange(side), np.arange(size)) * np.pi / side)
    waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    frequencies = np.hypot(*np.indices((side, side))).ravel()
    return np.kron(waves, waves)[np.argsort(frequencies, kind="stable")[:count]].astype(np.float32)


def checked_atoms(dictionary: ArrayLike) -> Floats:
    """The `dictionary=` of a Python call, as (K, P * P) atoms of unit length."""
    try:
        return as_atoms(dictionary)
    except ValueError as error:
        raise UsageError(
            f"The dictionary cannot be used: {error}. Pass what train() returns, or an array with "
            "one flattened square atom a row."
        ) from None


def mutual_coherence(atoms: Floats) -> float:
    """The largest product between two atoms (Sec. VI-A)."""
    return min(float(np.abs(np.triu(atoms @ atoms.T, 1)).max()), 1.0)


def spent_atoms(atoms: Floats, uses: Floats, least_share: float) -> Indices:
    """Those with less than `least_share` of the mean use, or nearly equal to one used more."""
    order = np.argsort(-uses, kind="stable").astype(np.int32)
    repeats = np.abs(np.triu(atoms[order] @ atoms[order].T, 1)).max(axis=0) > DUPLICATE
    return order[repeats | (uses[order] < least_share * uses.mean())]
