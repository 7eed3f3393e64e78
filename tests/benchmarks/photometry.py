"""What denoising does to the numbers that scientists measure: flux, transients and intervals.

The folder holds stacks/two_photon.tif.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

from bksvd_cli import denoise
from tests.benchmarks.measure import print_header, print_row
from tests.benchmarks.uncertainty import NINETY_PERCENT
from tests.model.test_photometry import NOISES, flux, stars
from tests.scenes.noisy import GREY, rms, white

PEAKS, STARS = (3, 5, 10, 100), 400
SIGMA, FRAMES = 20, 9


def fluxes():
    print_header(
        "Noise", "Width", *(f"Peak {peak}: flux, interval" for peak in PEAKS), "On the sky"
    )
    for (name, spoil), width in product(NOISES.items(), (2, 3, 5)):
        cells = []
        for peak in PEAKS:
            clean, places = stars(width, peak, STARS)
            result, std = denoise(spoil(clean), return_std=True)
            held = np.abs(result - clean) <= NINETY_PERCENT * std
            kept = flux(result, places, width) / flux(clean, places, width)
            cells.append(f"{kept:.0%}, {held[*np.rint(places).astype(int).T].mean():.0%}")
        print_row(name, width, *cells, f"{held[clean < clean.min() + 1].mean():.0%}")


def flashes():
    print_header("A flash of 10 sigma on", "Width", "Height kept", "Leak", "In the 90% interval")
    centres, grounds = np.s_[12::24, 12::24], {"a plain ground": 0 * GREY, "a photograph": GREY}
    for (name, ground), width in product(grounds.items(), (2, 5, 10)):
        spots, clean = np.zeros(ground.shape), np.stack([ground] * FRAMES)
        spots[centres] = 1
        spots = ndimage.gaussian_filter(spots, width / 2.355, mode="constant")
        before = denoise(white(clean, SIGMA), axes="TYX")
        clean[FRAMES // 2] += 10 * SIGMA * spots / spots.max()
        after, std = denoise(white(clean, SIGMA), axes="TYX", return_std=True)
        *leaks, height = (
            np.sort(np.abs((after - before)[:, *centres].mean(axis=(1, 2)))) / 10 / SIGMA
        )
        held = np.mean(np.abs(after - clean) <= NINETY_PERCENT * std)
        print_row(name, width, f"{height:.1%}", f"{max(leaks):.1%}", f"{held:.0%}")


def movie(data):
    """Flicker is the change from frame to frame, over the contrast of the movie's mean."""
    print_header("The two-photon movie", "Mean", "Flicker", "A frame's correlation with the mean")
    noisy = tifffile.imread(data / "stacks/two_photon.tif")
    noisy = noisy.reshape(-1, *noisy.shape[-2:]) * 1.0
    mean = noisy.mean(axis=0)
    alone, together = (denoise(noisy, axes="TYX", neighbours=count) for count in (0, None))
    for name, frames in {"input": noisy, "alone": alone, "together": together}.items():
        flicker = rms(np.diff(frames, axis=0)) / mean.std()
        alike = np.mean([np.corrcoef(frame.ravel(), mean.ravel())[0, 1] for frame in frames])
        print_row(name, f"{frames.mean() / mean.mean() - 1:+.3%}", f"{flicker:.2f}", f"{alike:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    movie(parser.parse_args().data)
    flashes()
    fluxes()
