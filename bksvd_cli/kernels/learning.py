"""The atoms' update, from running sums."""

import numpy as np

from bksvd_cli.frames import Floats
from bksvd_cli.kernels.compiler import kernel
from bksvd_cli.kernels.lanes import LANES, load, pointer, splat, store, total


@kernel
def update_atoms(second: Floats, cross: Floats, atoms: Floats) -> None:
    """Eq. 51 for each atom in turn, in place. It overwrites `cross` and `second`'s diagonal."""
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
