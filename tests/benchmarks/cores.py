"""How the speed grows with --jobs, on one camera picture that is tiled to 6 megapixels."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from bksvd_cli import denoise
from bksvd_cli.parallel import granted_cpus
from bksvd_cli.settings import Quality
from tests.benchmarks.measure import print_header, print_row, timed

SHAPES = {"6 megapixels": (2000, 3000), "512x512": (512, 512)}


def photograph(data, height, width):
    pixels = np.asarray(Image.open(next((data / "camera_whole").glob("*_Real.JPG"))))
    extra = (0, max(height - len(pixels), 0)), (0, max(width - pixels.shape[1], 0)), (0, 0)
    return np.pad(pixels, extra, "wrap")[:height, :width].copy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="it holds camera_whole/")
    powers = [2**power for power in range(1, granted_cpus().bit_length())]
    parser.add_argument("--jobs", type=int, nargs="+", default=powers)
    parser.add_argument("--quality", nargs="+", default=list(Quality))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print_header("Size", "Quality", "One job", *(f"Speed with {jobs}" for jobs in options.jobs))
    for name, shape in SHAPES.items():
        image = photograph(options.data, *shape)
        for quality in options.quality:
            denoise(image[:256, :256], quality=quality)  # Compiles.
            rounds = [
                [timed(denoise, image, quality=quality, jobs=n)[1] for n in (1, *options.jobs)]
                for _ in range(options.repeats)
            ]
            one, *others = np.min(rounds, axis=0)
            print_row(name, quality, f"{one:.2f} s", *(f"{one / each:.2f}" for each in others))
