"""Refit the group passes of one schedule in model/presets.py, one number at a time.

It runs the whole denoiser on crops of the training photographs, and charges for the passes' time.
Crops are too small to judge the search window, which stays as it is.
"""

import argparse
from dataclasses import astuple, replace
from functools import cache
from itertools import count, islice, product
from pathlib import Path
from time import thread_time

import numpy as np

from bksvd_cli.kernels.lanes import aligned_copy
from bksvd_cli.model.groups import GroupPass, filter_pass
from bksvd_cli.model.presets import SCHEDULES, Noise
from bksvd_cli.parallel import ordered_map, threads
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.denoise.finishing import finished
from bksvd_cli.restore.denoise.neighbours import Estimated
from bksvd_cli.restore.denoise.planes import restore_across_scales, restore_planes
from bksvd_cli.settings import DenoiseSettings, Quality
from tests.benchmarks.measure import with_noise
from training import pairs, scenes
from training.drawing import LUMA

SIDE = 192
SIGMAS = {Noise.WHITE: 25, Noise.STRONG: 50}
STEPS = {
    "pixel_ridge": 0.4,
    "leave": 0.1,
    "trust": 0.2,
    "guide_noise": 0.2,
    "size": 1,
    "step": 1,
    "members": 16,
    "patch_share": 0.15,
    "taper": 0.6,
}
LEAST_GAIN = 0.002  # dB; anything less is chance.


def examples(photos, settings, noise, colour):
    """The truth, the fitted denoiser and the whitened tile."""
    for seed in count():
        random = np.random.default_rng(seed)
        if noise is Noise.CORRELATED:
            _, truth, noisy, sigma = pairs.draw_pair(random, photos, {"camera": 3, "grain": 1})
        else:
            truth, sigma = scenes.photograph(random, photos), SIGMAS[noise]
            truth = truth if colour else truth @ LUMA[:, None]
            noisy = with_noise(truth, sigma, seed)
        series, _ = as_series(noisy[:SIDE, :SIDE], channel_axis=-1)
        if series.colour == colour:
            denoiser = Denoiser.fit(series, replace(settings, sigma=sigma))
            if len(denoiser.coders) == 1 and (sigma or denoiser.noise.groups[0].is_correlated):
                tile = denoiser.found.prepare(0, series, 0, series.box)
                yield np.moveaxis(truth[:SIDE, :SIDE], -1, 0), denoiser, tile


@cache
def seconds(size, members, step, window, both_filters, channels):
    """For a megapixel, on one thread."""
    settings = GroupPass(size, members, step, window, patch_share=0.3 * both_filters)
    planes, times = aligned_copy(with_noise(np.zeros((channels, 250, 400)), 1, 0)), []
    for _ in range(3):
        start = thread_time()
        with threads(1):
            filter_pass(planes, planes, 1.0, settings)
        times.append(thread_time() - start)
    return 10 * min(times)


def merit(passes, cases, price):
    def error(case):
        truth, denoiser, tile = case
        (coder,) = denoiser.coders
        coder = replace(coder, schedule=replace(coder.schedule, passes=passes))
        restore = restore_across_scales if tile.stabiliser.group.is_correlated else restore_planes
        estimated = Estimated(tile, restore(tile.whitening.white, coder))
        return np.mean(
            np.square(
                finished(
                    denoiser.draft(estimated, coder, False),
                    denoiser.settings,
                    colour=denoiser.seen.colour,
                )[0]
                - truth
            )
        )

    cost = sum(seconds(*astuple(p)[:4], p.patch_share > 0, len(cases[0][0])) for p in passes)
    return -10 * np.mean(np.log10(list(ordered_map(error, cases)))) - price * cost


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


def sweep(passes, cases, price):
    best = merit(passes, cases, price)
    for (name, step), index in product(STEPS.items(), range(len(passes))):
        before = passes
        for sign in (1, -1):
            while trial := moved(passes, index, name, sign * step):
                if (score := merit(trial, cases, price)) < best + LEAST_GAIN:
                    break
                value = getattr(trial[index], name)
                print(f"pass {index}: {name} = {value} gains {score - best:.4f} dB", flush=True)
                passes, best = trial, score
            if passes != before:
                break
    return passes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--quality", type=Quality, default=Quality.BALANCED)
    parser.add_argument("--noise", type=Noise, default=Noise.WHITE)
    parser.add_argument("--colour", action="store_true")
    parser.add_argument("--price", type=float, default=0.2, help="dB for a second a megapixel")
    parser.add_argument("--examples", type=int, default=24)
    arguments = parser.parse_args()
    kind, settings = (arguments.noise, arguments.colour), DenoiseSettings(quality=arguments.quality)
    with threads(None):
        drawn = examples(scenes.load_photos(arguments.folder), settings, *kind)
        start = SCHEDULES[arguments.quality, arguments.noise][arguments.colour].passes
        found = sweep(start, list(islice(drawn, arguments.examples)), arguments.price)
    print(*map(astuple, found), sep="\n")
