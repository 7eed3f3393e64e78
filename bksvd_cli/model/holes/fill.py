"""Filling planes."""

import numpy as np

from bksvd_cli.frames import Flags, Floats
from bksvd_cli.model.coding import Coder, code_plane
from bksvd_cli.model.holes.pyramid import smooth_fill
from bksvd_cli.model.patches import Grid

LEAST_SIDE = 48


def fill_planes(planes: Floats, seen: Flags, wanted: Flags, coder: Coder, grid: Grid) -> Floats:
    """Estimate the wanted pixels of planes (channels, height, width) from the seen ones."""
    height, width = seen.shape
    extra = ((0, max(LEAST_SIDE - height, 0)), (0, max(LEAST_SIDE - width, 0)))
    planes = np.pad(planes, ((0, 0), *extra), mode="symmetric")
    seen, wanted = np.pad(seen, extra, mode="symmetric"), np.pad(wanted, extra)
    planes = smooth_fill(planes, seen)
    coded = np.stack([code_plane(plane, coder, grid, seen=seen, wanted=wanted) for plane in planes])
    return coded[:, :height, :width]
