"""How well `return_std` predicts the error."""

import argparse
from itertools import product

import numpy as np

from bksvd_cli import denoise
from bksvd_cli.settings import Quality
from tests.benchmarks.measure import pictures_in, print_header, print_row, timed, with_noise

NINETY_PERCENT = 1.645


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--quality", nargs="+", default=list(Quality))
    parser.add_argument("--every", type=int, default=1, help="take every n-th picture")
    arguments = parser.parse_args()
    report(pictures_in(arguments.folder)[:: arguments.every], arguments.quality)
