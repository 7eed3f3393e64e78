"""Memory and time for large images, many small ones, skipping, cold starts, and Dask.

python -m tests.benchmarks.batch DATA [--quality balanced] [--only camera large ...]

DATA holds kodak24/ and camera_whole/, whose pictures are tiled to make the inputs.
"""

import argparse
import itertools
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from bksvd_cli import denoise
from tests.benchmarks.cores import photograph
from tests.commands import COMMAND, bksvd, environment, finish, load, save, start
from tests.run.test_cluster import scheduling_in, worker

SIGMA, SIDE = 20, 500
SMALL_FILES, SMALL_SIDE = 200, 128
SKIPPED_FILES = 10_000
COLD_STARTS = 8
DASK_FILES = 24
# A child's peak starts at its parent's size, so a small process of its own measures it.
METER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def noisy_tiles(data, *, grey):
    """The pictures, over and over, with fresh noise; grey ones in 16 bits."""
    pictures = [load(path)[:SIDE, :SIDE] for path in sorted((data / "kodak24").glob("*.png"))]
    rng = np.random.default_rng(0)
    for picture in itertools.cycle(pictures):
        clean = picture.mean(axis=2) if grey else picture
        noisy = (clean + SIGMA * rng.standard_normal(clean.shape, np.float32)).clip(0, 255)
        yield np.rint(noisy * 257).astype(np.uint16) if grey else np.rint(noisy).astype(np.uint8)


def mosaic(tiles, megapixels):
    count = megapixels * 1e6 / SIDE**2
    across = math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    whole = np.vstack([np.hstack(list(itertools.islice(tiles, across))) for _ in range(down)])
    return whole[: round(megapixels * 1e6 / whole.shape[1])]


def timed(*arguments, cwd):
    """Seconds and peak gigabytes of one command."""
    command = [sys.executable, "-c", METER, *COMMAND, *map(str, arguments), "-q"]
    begin = time.perf_counter()
    peak = subprocess.check_output(command, cwd=cwd, env=environment())
    return time.perf_counter() - begin, int(peak) * RSS_UNIT / 1e9


def camera(data, folder, quality):
    for shape in ((128, 128), (4000, 6000)):  # The first only fills the compiler's cache.
        Image.fromarray(photograph(data, *shape)).save(folder / "a.jpg", quality=95)
        seconds, peak = timed("denoise", "a.jpg", "--quality", quality, cwd=folder)
    yield "A camera JPEG of 24 megapixels", f"{seconds:.1f} s, {peak:.2f} GB"
    sides = "--uncertainty", "sd.tif", "--residual", "lost.tif", "--compare", "both.png"
    seconds, peak = timed("denoise", "a.jpg", "--quality", quality, *sides, cwd=folder)
    yield "The same with all three side outputs", f"{seconds:.1f} s, {peak:.2f} GB"
    crop = "--crop", "2000,1500,512,512", "-o", "part.jpg", "--quality", quality
    yield "A 512x512 `--crop` of it", f"{timed('denoise', 'a.jpg', *crop, cwd=folder)[0]:.1f} s"


def large(data, folder, quality):
    tifffile.imwrite(folder / "a.tif", mosaic(noisy_tiles(data, grey=True), 100))
    seconds, peak = timed("denoise", "a.tif", "--quality", quality, cwd=folder)
    yield "A 16-bit grey TIFF of 100 megapixels", f"{seconds:.1f} s, {peak:.2f} GB"


def small(data, folder, quality):
    tiles = itertools.islice(noisy_tiles(data, grey=False), SMALL_FILES)
    images = [tile[n : n + SMALL_SIDE, n : n + SMALL_SIDE].copy() for n, tile in enumerate(tiles)]
    for number, image in enumerate(images):
        save(folder / "in" / f"{number}.png", image)
    denoise(images[0], quality=quality)
    begin = time.perf_counter()
    for image in images:
        denoise(image, quality=quality)
    calls = time.perf_counter() - begin
    command, _ = timed("denoise", "in", "-o", "out", "--quality", quality, cwd=folder)
    name = f"{SMALL_FILES} colour images of {SMALL_SIDE}x{SMALL_SIDE}, over their Python calls"
    yield name, f"{command / calls:.2f} ({command:.1f} s and {calls:.1f} s)"


def skip(data, folder, quality):
    (folder / "in").mkdir()
    for number in range(SKIPPED_FILES):
        Image.new("L", (1, 1), number % 256).save(folder / "in" / f"{number}.png")
    arguments = "denoise", "in", "-o", "out", "--sigma", 0
    bksvd(*arguments, "-q", cwd=folder, status=0)
    seconds, _ = timed(*arguments, cwd=folder)
    yield f"Skipping {SKIPPED_FILES:,} finished files", f"{seconds:.1f} s"


def cold(data, folder, quality):
    save(folder / "a.png", next(noisy_tiles(data, grey=False))[:64, :64])
    fresh = {"cwd": folder, "env": {"NUMBA_CACHE_DIR": folder / "cache"}}
    processes = [
        start("denoise", "a.png", "-o", f"{number}.png", "--quality", quality, **fresh)
        for number in range(COLD_STARTS)
    ]
    good = sum(finish(process).status == 0 for process in processes)
    yield f"{COLD_STARTS} cold starts at once that succeed", str(good)


def dask(data, folder, quality):
    for number, tile in enumerate(itertools.islice(noisy_tiles(data, grey=False), DASK_FILES)):
        save(folder / "in" / f"{number}.png", tile)
    arguments = "denoise", "in", "--quality", quality, "-o"
    here, _ = timed(*arguments, "here", cwd=folder)
    with (
        scheduling_in(folder) as (_, address),
        worker(address, folder, "--nthreads", os.cpu_count()),
    ):
        for name in ("cold", "warm"):
            there, _ = timed(*arguments, name, "--cluster", address, cwd=folder)
    name = (
        f"{DASK_FILES} colour images of {SIDE}x{SIDE} on a warm Dask worker, over the command alone"
    )
    yield name, f"{there / here:.2f} ({there:.1f} s and {here:.1f} s)"


def main():
    parts = {part.__name__: part for part in (camera, large, small, skip, cold, dask)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quality", default="balanced")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print(f"| `--quality {options.quality}`, {os.cpu_count()} CPUs | Measured |")
    print("|---|---|")
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            for row in parts[name](options.data, Path(folder), options.quality):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
