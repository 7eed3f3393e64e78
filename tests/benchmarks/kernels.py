"""How near the hot kernels come to one core's arithmetic peak, with their Python callers included.

For AVX2: NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES= python -m tests.benchmarks.kernels FOLDER
"""

import argparse
from dataclasses import replace

import numpy as np
from numba import njit

from bksvd_cli.kernels.lanes import REGISTER, aligned_copy, splat, total
from bksvd_cli.model.groups import GroupPass, filter_pass, find_groups
from bksvd_cli.model.patches import Grid, cut_patches
from bksvd_cli.model.presets import CODING
from bksvd_cli.model.sparse.coding import CHUNK, Coder
from bksvd_cli.model.sparse.dictionary import start_dictionary
from bksvd_cli.parallel import threads
from tests.benchmarks.measure import pictures_in, print_header, print_row, timed, with_noise

WIDE = 4 * REGISTER
PEAK_ROUNDS = 20_000_000
REPEATS = 5


@njit
def multiply_and_add(factor):
    """Twelve independent chains of fused operations, which is enough to fill every pipeline."""
    first, second, third = splat(1, WIDE), splat(2, WIDE), splat(3, WIDE)
    for _ in range(PEAK_ROUNDS):
        first, second, third = (
            first * factor + factor,
            second * factor + factor,
            third * factor + factor,
        )
    return total(first + second + third)


def coding(plane):
    """Operations and seconds. Beyond the correlations, the t-th atom costs 2 t + 9 a candidate."""
    coder = Coder(start_dictionary(), replace(CODING, flat=0))
    (count, pixels), corners = coder.atoms.shape, Grid(4, 4).corners(plane.shape, 8, 0, len(plane))
    chunks = np.array_split(corners, len(corners) // CHUNK + 1)
    freedoms, seconds = timed(
        lambda: [coder.code(cut_patches(plane, chunk, 8)) for chunk in chunks], repeats=REPEATS
    )
    atoms = np.ceil(np.concatenate(freedoms))
    return count * np.sum(2 * pixels + 3 + atoms * (atoms + 8)), seconds


def groups(planes, settings):
    """Operations and seconds for the search, and for the filter."""
    k, area, step = settings.members, settings.size**2, settings.step
    corners = Grid(step, step, step // 2).corners(planes.shape, settings.size, 0, planes.shape[1])
    _, search = timed(find_groups, planes[0], corners, settings, repeats=REPEATS)
    _, whole = timed(filter_pass, planes, planes, 1.0, settings, repeats=REPEATS)
    products = 4 * k * k * area * len(planes) + 3 * k**3  # Two inverses are among the last three.
    distances = 3 * area * np.prod(settings.window)
    return (len(corners) * distances, search), (2 * len(corners) * products, whole - search)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    clean = pictures_in(parser.parse_args().folder, grey=True)[-1]
    at_25, at_5 = (aligned_copy(with_noise(clean, sigma, 0) / sigma) for sigma in (25, 5))
    peak = 6 * WIDE * PEAK_ROUNDS / timed(multiply_and_add, np.float32(0.5), repeats=REPEATS)[1]
    with threads(1):
        search, grey = groups(at_25[None], GroupPass(8, 32, 4))
        rows = {
            "peak": (peak, 1),
            "coding, sigma 25": coding(at_25),
            "coding, sigma 5": coding(at_5),
            "patch search, 8x8": search,
            "group filter, 32 of 8x8": grey,
            "group filter, 32 of 5x5x3": groups(aligned_copy([at_25] * 3), GroupPass(5, 32, 4))[1],
        }
    print_header("Kernel", "GFLOP/s", "Share of the peak")
    for name, (operations, seconds) in rows.items():
        print_row(name, f"{operations / seconds / 1e9:.0f}", f"{operations / seconds / peak:.0%}")
