"""Quality and time beside the peers, in one run, on a folder of clean pictures."""

import argparse
import re
from functools import partial

import numpy as np

from bksvd_cli import denoise
from bksvd_cli.settings import Method, Quality
from tests.benchmarks.measure import pictures_in, print_header, print_row, psnr, timed, with_noise
from tests.benchmarks.peers import installed_peers

UNIT_PIXELS = 512 * 512
YARDSTICKS = ("bm3d", "FFDNet")


def ours(noisy, sigma, *, blind=False, **options):
    return denoise(noisy, sigma=None if blind else sigma, **options)


def contestants():
    return {
        **installed_peers(),
        **{f"bksvd {q}": partial(ours, quality=q) for q in Quality},
        "bksvd --no-refine": partial(ours, no_refine=True),
        **{f"bksvd {q}, blind": partial(ours, quality=q, blind=True) for q in Quality},
        **{f"--method {m}": partial(ours, method=m) for m in Method if m is not Method.TUNED},
    }


def compete(entrants, pictures, sigma):
    """Each entrant's mean PSNR and seconds for 512x512 pixels, taking turns on each picture."""
    scores, seconds = np.zeros((2, len(entrants)))
    for seed, clean in enumerate(pictures):
        noisy = with_noise(clean, sigma, seed)
        for index, function in enumerate(entrants.values()):
            result, taken = timed(function, noisy, sigma)
            scores[index] += np.nan if result is None else psnr(clean, result) / len(pictures)
            seconds[index] += taken
    units = sum(len(clean) * clean.shape[1] for clean in pictures) / UNIT_PIXELS
    return dict(zip(entrants, zip(scores, seconds / units, strict=True), strict=True))


def draw(results, title, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for name, (score, seconds) in results.items():
        if "blind" not in name and np.isfinite(score):
            colour, offset = ("tab:red", (-12, 7)) if "bksvd" in name else ("tab:gray", (5, -7))
            axes.plot(seconds, score, "o", color=colour)
            axes.annotate(name, (seconds, score), offset, textcoords="offset points", fontsize=8)
    axes.set(xscale="log", xlabel="seconds for 512x512 pixels", ylabel="PSNR in dB", title=title)
    axes.margins(0.15, 0.08)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--sigma", type=float, nargs="+", default=[25])
    parser.add_argument("--only", default="^[^-]", help="pattern of names; '.' adds every --method")
    parser.add_argument("--every", type=int, default=1, help="take every n-th picture")
    parser.add_argument("--plot", help="draw quality against time for the last sigma")
    arguments = parser.parse_args()
    pictures = pictures_in(arguments.folder)[:: arguments.every]
    entrants = {n: f for n, f in contestants().items() if re.search(arguments.only, n)}
    compete(entrants, [pictures[0][:64, :64]], 25)  # Compiles, and loads libraries.
    speeds = (f"Speed over {name}" for name in YARDSTICKS)
    print_header("Sigma", "Denoiser", "PSNR", "Seconds for 512x512", *speeds)
    for sigma in arguments.sigma:
        results = compete(entrants, pictures, sigma)
        for name, (score, seconds) in results.items():
            speeds = (f"{results[n][1] / seconds:.2f}" if n in results else "" for n in YARDSTICKS)
            print_row(f"{sigma:g}", name, f"{score:.3f}", f"{seconds:.3f}", *speeds)
    if arguments.plot:
        draw(results, f"{len(pictures)} pictures, sigma {sigma:g}", arguments.plot)
