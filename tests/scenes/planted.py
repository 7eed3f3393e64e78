"""Synthetic patches from a known dictionary, and what it takes to hand them to a coder."""

import numpy as np

from bksvd_cli.kernels.lanes import aligned_copy, padded
from bksvd_cli.model.sparse.learning import TrainingPatches


def random_atoms(random, count, size):
    """Gaussian atoms of unit length. Patches lose their mean, so these have none."""
    atoms = random.standard_normal((count, size * size))
    atoms -= atoms.mean(axis=1, keepdims=True)
    return (atoms / np.linalg.norm(atoms, axis=1, keepdims=True)).astype(np.float32)


def sparse_codes(random, patches, atoms, used):
    """(patches, atoms), with `used` Gaussian values in each row."""
    support = random.permuted(np.tile(np.arange(atoms) < used, (patches, 1)), axis=1)
    return random.standard_normal((patches, atoms)) * support


def as_rows(patches):
    """Flat patches, or their masks, as `cut_patches` lays them out."""
    pixels = patches.shape[1]
    return aligned_copy(np.pad(patches, ((0, 0), (0, padded(pixels) - pixels))))


def as_examples(patches, masks=None):
    """Flat patches, to learn from."""
    size = round(patches.shape[1] ** 0.5)
    mask = None if masks is None else aligned_copy(masks.reshape(-1, size))
    corners = np.arange(len(patches), dtype=np.int32) * size**2
    return TrainingPatches(aligned_copy(patches.reshape(-1, size)), corners, mask)
