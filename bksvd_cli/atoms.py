"""What a dictionary must be, whether it comes from a file or from a Python caller."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.frames import Floats
from bksvd_cli.settings import MAX_DICTIONARY_ATOMS, MAX_PATCH_SIZE

UNIT_TOLERANCE = 1e-5  # Rows this near unit length are kept bit for bit.


def as_atoms(values: ArrayLike) -> Floats:
    """Atoms (K, P * P) of unit length, from that shape or (K, P, P); else ValueError says why."""
    array = np.asarray(values)
    if array.dtype.kind not in "iuf":
        raise ValueError(f"its atoms are of type {array.dtype}, not real numbers")
    squares = array.ndim == 3 and array.shape[1] == array.shape[2]
    pixels = math.prod(array.shape[1:])
    if not (array.ndim == 2 or squares) or math.isqrt(pixels) ** 2 != pixels:
        raise ValueError(f"the shape {array.shape} is not (atoms, pixels of a square patch)")
    if not (2**2 <= pixels <= MAX_PATCH_SIZE**2 and 1 <= len(array) <= MAX_DICTIONARY_ATOMS):
        raise ValueError(
            f"it has {len(array)} atoms of {pixels} pixels, and the limits are 1 to "
            f"{MAX_DICTIONARY_ATOMS} atoms of 2x2 to {MAX_PATCH_SIZE}x{MAX_PATCH_SIZE}"
        )
    atoms = array.reshape(len(array), pixels).astype(np.float64)
    lengths = np.hypot.reduce(atoms, axis=1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise ValueError("some of its atoms are all zero, infinite or NaN")
    if np.abs(lengths - 1).max() > UNIT_TOLERANCE:
        atoms /= lengths
    return np.ascontiguousarray(atoms, np.float32)
