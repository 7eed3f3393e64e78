"""What the benchmarks share: pictures, noise, scores, clocks and tables."""

import time
from pathlib import Path

import numpy as np
from PIL import Image


def pictures_in(folder, grey=False):
    """The folder's 8-bit PNG pictures as floats, in the order of their names."""
    paths = sorted(Path(folder).glob("*.png"))
    if not paths:
        raise SystemExit(f"{folder} holds no PNG pictures.")
    images = (Image.open(path) for path in paths)
    modes = ((image, "L" if grey or image.mode == "L" else "RGB") for image in images)
    return [np.asarray(image.convert(mode), np.float32) for image, mode in modes]


def with_noise(clean, sigma, seed):
    """Gaussian noise, neither rounded nor clipped."""
    noise = np.random.default_rng(seed).standard_normal(clean.shape)
    return (clean + sigma * noise).astype(np.float32)


def psnr(clean, result):
    """In dB, with the result clipped to 0..255."""
    return 10 * np.log10(255**2 / np.mean(np.square(np.clip(result, 0, 255) - clean, dtype=float)))


def timed(function, *arguments, repeats=1, **options):
    """The result, and the least wall time of some calls."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments, **options)
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def print_header(*names):
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
