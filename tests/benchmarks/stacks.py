"""Real stacks with white noise added: planes alone, with their neighbours, and by bm4d.

The folder holds stacks/fly/ and containers/CD_s_1_t_3_c_2_z_5.czi. Only bm4d is told the noise.
"""

import argparse
from functools import partial
from pathlib import Path

import bm4d
import numpy as np
from PIL import Image
from skimage.transform import downscale_local_mean

from bksvd_cli import denoise
from bksvd_cli.files.reader import open_image
from tests.benchmarks.measure import print_header, print_row, timed, with_noise

NOISE = 0.5  # Times the stack's own standard deviation.


def truths(data):
    """At half their size, so that little of their own noise is left; and the CZI file whole."""
    paths = sorted((data / "stacks/fly").glob("*.tif"))
    stacks = {"fly, 12 frames": [np.asarray(Image.open(path).convert("L")) for path in paths]}
    with open_image(data / "containers/CD_s_1_t_3_c_2_z_5.czi") as picture:
        for number, series in enumerate(picture.series, 1):
            planes = [frame.pixels[..., 0] for frame in series.frames()]
            stacks[f"CZI channel {number}, 5 planes"] = planes[:5]
    for name, planes in stacks.items():
        height, width = (side // 2 * 2 for side in planes[0].shape)
        yield name, downscale_local_mean(np.array(planes)[:, :height, :width], (1, 2, 2))
    for name in list(stacks)[1:]:
        yield f"{name}, full size", np.array(stacks[name], float)


def volume(noisy, sigma):
    return np.moveaxis(bm4d.bm4d(np.moveaxis(noisy, 0, -1), sigma), -1, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    gains = (f"{name}: dB over the input" for name in ("Alone", "Together", "bm4d"))
    print_header("Stack", *gains, "Least gain of a plane", "Time over alone", "Speed over bm4d")
    for name, clean in truths(parser.parse_args().data):
        sigma = NOISE * clean.std()
        noisy, ours = with_noise(clean, sigma, 0), partial(denoise, axes="ZYX")
        runs = (
            timed(ours, noisy, neighbours=0, repeats=3),
            timed(ours, noisy, repeats=3),
            timed(volume, noisy, sigma),
        )
        errors = np.array([np.square(result - clean).mean(axis=(1, 2)) for result, _ in runs])
        gains = (f"{gain:.2f}" for gain in 10 * np.log10(sigma**2 / errors.mean(axis=1)))
        (_, alone), (_, together), (_, peer) = runs
        least = 10 * np.log10(errors[0] / errors[1]).min()
        print_row(
            name, *gains, f"{least:+.2f}", f"{together / alone:.2f}", f"{peer / together:.0f}"
        )
