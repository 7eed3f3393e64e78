"""Refit the constants of inpainting and of the error maps, one at a time, on training photographs.

It prints what it finds, and changes no file.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from bksvd_cli import denoise, inpaint
from bksvd_cli.model.inpaint import conditioning, uncertainty
from bksvd_cli.restore.denoise import errors
from bksvd_cli.restore.inpaint import denoising
from tests.benchmarks.inpaint import MASKS, SIGMA
from tests.benchmarks.measure import with_noise
from tests.benchmarks.uncertainty import NINETY_PERCENT
from training import pairs, scenes
from training.drawing import LUMA

SIDE = 128
LEAST_GAIN = 0.003  # In the loss, of which 0.115 is a decibel; anything less is chance.


def log_error(result, _, truth):
    return np.log(np.mean(np.square(result - truth))) / 2


def interval_score(result, std, truth):
    """Least for an interval that holds nine values in ten: Gneiting and Raftery (2007)."""
    half = NINETY_PERCENT * std
    return np.log(np.mean(half + 10 * np.maximum(np.abs(result - truth) - half, 0)))


def filled(photos, seed, sigma=0):
    truth = (scenes.photograph(np.random.default_rng(seed), photos) @ LUMA)[:SIDE, :SIDE]
    mask = list(MASKS.values())[seed % (len(MASKS) - 1)](truth.shape, seed)  # The last do not fit.
    noisy, where = with_noise(truth, sigma, seed), ... if sigma else mask
    result, std = inpaint(noisy, mask, denoise=bool(sigma), return_std=True)
    return result[where], std[where], truth[where]


def photographed(photos, seed):
    pair = pairs.draw_pair(np.random.default_rng(seed), photos, {"camera": 1})
    return *denoise(pair.noisy, channel_axis=-1, return_std=True), pair.truth


GROUPS = {  # The module, its constants, the factor of one step, the examples, and the loss.
    "prior": (
        conditioning,
        "SMOOTH REACH WHITE NUGGET ALIKE TRUST PENALTY",
        1.5,
        filled,
        log_error,
    ),
    "fill": (uncertainty, "FACTOR GROWTH SPREAD_WEIGHT EXPONENT", 1.1, filled, interval_score),
    "denoised": (
        denoising,
        "NOISE_SHARE FILL_SHARE",
        1.4,
        partial(filled, sigma=SIGMA),
        interval_score,
    ),
    "camera": (errors, "PROCESSED", 1.15, photographed, interval_score),
}


def refit(module, names, factor, loss):
    best = loss()
    for name in names:
        first = value = getattr(module, name)
        for step in (factor, 1 / factor):
            while True:
                setattr(module, name, value * step)
                if not (trial := loss()) < best - LEAST_GAIN:
                    break
                value, best = value * step, trial
            if value != first:
                break
        setattr(module, name, value)
        print(f"{module.__name__}.{name}: {first} -> {value:.3g}, loss {best:.4f}", flush=True)


def mean_loss(example, score, photos, count):
    conditioning._prior.cache_clear()
    return np.mean([score(*example(photos, seed)) for seed in range(count)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--examples", type=int, default=40)
    options = parser.parse_args()
    photos = scenes.load_photos(options.folder)
    for module, names, factor, example, score in map(GROUPS.get, options.only):
        refit(
            module,
            names.split(),
            factor,
            partial(mean_loss, example, score, photos, options.examples),
        )
