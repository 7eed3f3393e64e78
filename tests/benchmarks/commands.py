"""Each command as a process and as a Python call, from 64x64 pixels to 6 megapixels."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

import bksvd_cli
from tests.benchmarks.measure import pictures_in, print_header, print_row, timed, with_noise

BM3D_SCRIPT = """
import sys, bm3d, numpy as np, PIL.Image as Image
clean = bm3d.bm3d(np.asarray(Image.open(sys.argv[1]), float), 25)
Image.fromarray(clean.round().clip(0, 255).astype("uint8")).save(sys.argv[2])
"""
CASES = {  # Height, width, in colour, type and frames.
    "64x64 grey": (64, 64, False, np.uint8, 1),
    "512x512 grey": (512, 512, False, np.uint8, 1),
    "512x512 colour": (512, 512, True, np.uint8, 1),
    "2048x2048 grey, 16 bits": (2048, 2048, False, np.uint16, 1),
    "20 x 512x512 stack, 16 bits": (512, 512, False, np.uint16, 20),
    "3000x2000 colour": (2000, 3000, True, np.uint8, 1),
}


def scene(pictures, height, width, colour, dtype, frames):
    """A noisy mosaic of the pictures, as (frames, height, width, channels)."""
    side = min(min(picture.shape[:2]) for picture in pictures)
    tiles = [np.atleast_3d(picture)[:side, :side] * np.ones(3, np.float32) for picture in pictures]
    rows, columns = range(-(-height * frames // side)), range(-(-width // side))
    mosaic = np.vstack(
        [np.hstack([tiles[(5 * i + j) % len(tiles)] for j in columns]) for i in rows]
    )
    clean = mosaic[: height * frames, :width].reshape(frames, height, width, 3)
    clean = clean if colour else clean.mean(axis=3, keepdims=True)
    scale = np.iinfo(dtype).max / 255
    return np.rint(np.clip(with_noise(clean, 25, 0), 0, 255) * scale).astype(dtype)


def save(pixels, folder):
    if pixels.dtype == np.uint8:
        Image.fromarray(pixels.squeeze()).save(path := folder / "in.png", compress_level=1)
    else:
        tifffile.imwrite(path := folder / "in.tif", pixels.squeeze(), imagej=True)
    return path


def seconds_of(*arguments, repeats=1, **environment):
    command = [sys.executable, *map(str, arguments)]
    options = {"check": True, "capture_output": True, "env": {**os.environ, **environment}}
    return timed(subprocess.run, command, repeats=repeats, **options)[1]


def command(*arguments, **options):
    return seconds_of("-m", "bksvd_cli", *arguments, **options)


def sizes(pictures, folder):
    names = ("denoise fast", "balanced", "best", "inpaint a scratch", "train", "estimate-noise")
    print_header("Seconds: command (Python)", *names)
    for case, layout in CASES.items():
        pixels = scene(pictures, *layout)
        source, mask = save(pixels, folder), np.zeros(pixels.shape[1:3], bool)
        mask[len(mask) // 2 :][: max(len(mask) // 200, 2)] = True
        Image.fromarray(mask).save(folder / "mask.png")
        target, repeats = ("-o", source.with_stem("out")), 3 if pixels.size < 1e6 else 1
        runs = [
            *(
                (("denoise", *target, "--quality", q), {"quality": q})
                for q in ("fast", "balanced", "best")
            ),
            (("inpaint", *target, "--mask", folder / "mask.png"), {"mask": mask}),
            (("train", "-o", folder / "atoms.npz", "--overwrite"), {}),
            (("estimate-noise",), {}),
        ]
        cells = []
        for arguments, options in runs:
            function = getattr(bksvd_cli, arguments[0].replace("-", "_"))
            given = [pixels] if function is bksvd_cli.train else pixels
            call = timed(function, given, channel_axis=-1, repeats=repeats, **options)[1]
            cells.append(f"{command(*arguments, source, repeats=repeats):.2f} ({call:.2f})")
        print_row(case, *cells)


def ratios(pictures, folder):
    print_header("Measure", "Seconds", "Against", "Seconds", "Ratio")

    def row(name, seconds, other, other_seconds):
        print_row(
            name, f"{seconds:.2f}", other, f"{other_seconds:.2f}", f"{other_seconds / seconds:.2f}"
        )

    pixels = scene(pictures, *CASES["512x512 grey"])
    source, target = save(pixels, folder), folder / "out.png"
    whole = command("denoise", source, "-o", target, repeats=3)
    row(
        "command, 512x512",
        whole,
        "bm3d script",
        seconds_of("-c", BM3D_SCRIPT, source, folder / "b.png"),
    )
    cold = command("denoise", source, "-o", target, NUMBA_CACHE_DIR=str(folder / "cache"))
    row("command, 512x512", whole, "first run", cold)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--tables", nargs="+", default=["ratios", "sizes"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for table in arguments.tables:
            {"ratios": ratios, "sizes": sizes}[table](pictures_in(arguments.folder), Path(scratch))
