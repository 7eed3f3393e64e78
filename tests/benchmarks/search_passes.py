"""Search the group passes' settings, one number at a time, starting from model/presets.py.

Crops are too small to judge the search window, which stays as it is.
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
from skimage.transform import downscale_local_mean

from bksvd_cli.model.colour import opponent_basis
from bksvd_cli.model.groups import filter_groups
from bksvd_cli.model.presets import PASSES
from bksvd_cli.parallel import threads
from bksvd_cli.restore.adapt import adapt
from bksvd_cli.restore.denoise.planes import restore_planes
from bksvd_cli.settings import DenoiseSettings, Quality
from tests.benchmarks.measure import pictures_in, with_noise

SIGMA, SIDE = 25, 144
STEPS = {
    "size": 1,
    "members": 16,
    "step": 1,
    "pixel_ridge": 0.3,
    "patch_share": 0.15,
    "trust": 0.2,
    "guide_noise": 0.15,
    "leave": 0.08,
    "taper": 0.6,
}
PRICE = {Quality.BALANCED: 0.05, Quality.BEST: 0.015}  # The dB that twice the time must buy.
LEAST_GAIN = 0.0012  # dB; anything less is chance.


def cases(pictures):
    """(truth, noisy, pilot) for a busy crop of each picture, at full or half size."""
    for seed, picture in enumerate(map(np.atleast_3d, pictures)):
        scene = downscale_local_mean(picture, (2, 2, 1)) if seed % 2 else picture
        starts = product(*(range(0, side - SIDE + 1, SIDE // 2) for side in scene.shape[:2]))
        crops = sorted((scene[i : i + SIDE, j : j + SIDE] for i, j in starts), key=np.std)
        basis = opponent_basis(np.ones(scene.shape[2]))
        truth = np.einsum("pc,ijc->pij", basis / SIGMA, crops[3 * len(crops) // 4])
        noisy, settings = with_noise(truth, 1, seed), DenoiseSettings(quality=Quality.FAST)
        fitted = adapt([(noisy[0], None)], settings, colour=len(noisy) > 1)
        yield truth, noisy, restore_planes(noisy, fitted)


def merit(passes, examples, price):
    errors = [
        np.mean((filter_groups(pilot, noisy, passes) - truth) ** 2)
        for truth, noisy, pilot in examples
    ]
    return -10 * np.mean(np.log10(errors)) - price * np.log2(sum(p.cost for p in passes))


def moved(passes, index, name, step):
    """The passes with one number changed, or None if that leaves its range."""
    value = round(getattr(passes[index], name) + step, 2)
    may_be_zero = name in ("patch_share", "trust", "guide_noise", "taper")
    if value < 0 or (value == 0 and not may_be_zero) or (name, index) == ("leave", len(passes) - 1):
        return None
    try:
        return (*passes[:index], replace(passes[index], **{name: value}), *passes[index + 1 :])
    except ValueError:
        return None


def sweep(passes, examples, price):
    best = merit(passes, examples, price)
    for (name, step), index, sign in product(STEPS.items(), range(len(passes)), (1, -1)):
        while trial := moved(passes, index, name, sign * step):
            if (score := merit(trial, examples, price)) < best + LEAST_GAIN:
                break
            print(
                f"pass {index}: {name} = {getattr(trial[index], name)} gains {score - best:.4f} dB"
            )
            passes, best = trial, score
    return passes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--quality", type=Quality, choices=list(PRICE), default=Quality.BALANCED)
    parser.add_argument("--colour", action="store_true")
    arguments = parser.parse_args()
    with threads(None):
        examples = list(cases(pictures_in(arguments.folder, grey=not arguments.colour)))
        found = sweep(
            PASSES[arguments.quality, arguments.colour], examples, PRICE[arguments.quality]
        )
    for settings in found:
        print(tuple(getattr(settings, name) for name in STEPS))
