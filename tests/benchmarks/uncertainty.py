"""How well `return_std` predicts the error; with --fit, rewrites the weights that it uses."""

import argparse
import json
from collections import defaultdict
from itertools import product

import numpy as np
from skimage.transform import downscale_local_mean

from bksvd_cli import denoise
from bksvd_cli.model import uncertainty
from bksvd_cli.model.colour import opponent_basis
from bksvd_cli.parallel import threads
from bksvd_cli.restore.adapt import adapt
from bksvd_cli.restore.denoise.planes import restore_planes
from bksvd_cli.settings import DenoiseSettings, Quality
from tests.benchmarks.measure import pictures_in, print_header, print_row, timed, with_noise

NINETY_PERCENT = 1.645
FIT_SIGMAS = (3, 10, 17, 25, 50, 75)
GRAINS = (
    0,
    1.5,
    2.5,
    3.5,
)  # Real scenes have fine grain of their own, which the training set lacks.
FIT_SIDE = 256


def calibration(errors, deviations):
    """The coverage, and the least and greatest ratio of real to predicted error over tenths."""
    errors, deviations = (np.concatenate([a.ravel() for a in b]) for b in (errors, deviations))
    tenths = np.array_split(np.argsort(deviations), 10)
    ratios = [np.sqrt(np.mean(errors[t] ** 2) / np.mean(deviations[t] ** 2)) for t in tenths]
    covered = np.mean(np.abs(errors) <= NINETY_PERCENT * deviations)
    return f"{covered:.1%}", f"{min(ratios):.2f} to {max(ratios):.2f}"


def report(pictures, qualities):
    print_header("Quality", "Sigma", "Within 1.645", "Real / predicted, by tenth", "Extra time")
    denoise(pictures[0], sigma=25, return_std=True)
    for quality, sigma in product(qualities, (10, 25, 50)):
        errors, deviations, plain, mapped = [], [], 0, 0
        for seed, clean in enumerate(pictures):
            noisy, options = with_noise(clean, sigma, seed), {"sigma": sigma, "quality": quality}
            plain += timed(denoise, noisy, **options)[1]
            (result, deviation), seconds = timed(denoise, noisy, return_std=True, **options)
            errors.append(result - clean)
            deviations.append(deviation)
            mapped += seconds
        print_row(quality, sigma, *calibration(errors, deviations), f"{mapped / plain - 1:.0%}")


def training_cases(pictures):
    """True planes in units of the noise: grey and colour, at full and half size."""
    random = np.random.default_rng(0)
    for (index, picture), colour, turn in product(enumerate(pictures), (False, True), range(3)):
        scene = downscale_local_mean(picture, (2, 2, 1)) if (index + turn) % 2 else picture
        top, left = random.integers(np.subtract(scene.shape[:2], FIT_SIDE - 1))
        scene = scene[top : top + FIT_SIDE, left : left + FIT_SIDE]
        scene = scene if colour else scene.mean(axis=2, keepdims=True)
        grain = random.choice(GRAINS) / np.sqrt(scene.shape[2])
        scene = scene + random.normal(0, grain, (FIT_SIDE, FIT_SIDE, 1))
        scene += random.normal(0, 0.6 * grain, scene.shape)  # Some of it has colour.
        planes = np.einsum("pc,ijc->pij", opponent_basis(np.ones(scene.shape[2])), scene)
        yield planes / FIT_SIGMAS[(index + 2 * turn) % len(FIT_SIGMAS)]


def log_linear_fit(clues, squares):
    """The most likely weights for normal errors of variance exp(clues @ weights), by scoring."""
    projection = np.linalg.pinv(clues)
    weights = projection @ (np.log(squares + 1e-3) + 1)
    for _ in range(15):
        weights += projection @ (np.minimum(squares * np.exp(-clues @ weights), 40) - 1)
    return weights.round(4).tolist()


def fit(pictures, quality):
    rows = defaultdict(list)
    for seed, truth in enumerate(training_cases(pictures)):
        noisy = with_noise(truth, 1, seed)
        fitted = adapt([(noisy[0], None)], DenoiseSettings(quality=quality), colour=len(noisy) > 1)
        result = restore_planes(noisy, fitted).planes
        planes = uncertainty.clues(noisy, result, fitted.coder, fitted.schedule.atoms_per_patch)
        for (role, clues), error in zip(planes, result - truth, strict=True):
            squares = downscale_local_mean(error**2, 2)
            columns = np.stack([squares, np.ones_like(squares), *clues], axis=-1)
            rows[role].append(columns[::2, ::2].reshape(-1, columns.shape[-1]))
    tables = {role: np.concatenate(parts) for role, parts in rows.items()}
    return {role: log_linear_fit(table[:, 1:], table[:, 0]) for role, table in tables.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--quality", nargs="+", default=list(Quality))
    parser.add_argument("--fit", action="store_true", help="needs RGB pictures of 512x512 or more")
    arguments = parser.parse_args()
    pictures = pictures_in(arguments.folder)
    if arguments.fit:
        with threads(None):
            sparse, grouped = (fit(pictures, q) for q in (Quality.FAST, Quality.BALANCED))
        text = json.dumps({"sparse": sparse, "grouped": grouped})
        uncertainty.WEIGHTS_FILE.write_text(
            text.replace('], "', '],\n "').replace("}, ", "},\n") + "\n"
        )
    else:
        report(pictures, arguments.quality)
