"""Time and memory of reading and writing large files: python -m tests.benchmarks.formats DATA.

With `zarr` or `tif` and options of `denoise` after DATA, it restores a plane of 30,000 a side.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import tifffile
import zarr
from PIL import Image

from bksvd_cli.files.blocks import cells_of
from bksvd_cli.files.formats import format_named
from bksvd_cli.files.output_spec import output_spec
from bksvd_cli.files.reader import open_image
from bksvd_cli.files.writer import ImageWriter
from bksvd_cli.frames import Box

STAMP = "bksvd 0 benchmark"
HUGE, TILE = Box(0, 0, 30_000, 30_000), (512, 512)
CASES = [
    *(("24 MP, 8-bit colour", suffix) for suffix in ("png", "tif", "jpg")),
    *(("100 MP, 16-bit grey", suffix) for suffix in ("png", "tif", "fits")),
]


def copy(source, target):
    """Pass a file through with a float32 result that changes nothing."""
    start = time.process_time()
    with open_image(source) as picture, target.open("wb") as stream:
        spec = output_spec(picture, format_named(target.suffix))
        picture.read(0)
        read = time.process_time()
        with ImageWriter(spec) as writer:
            writer.put(0, 0, spec.region(0), picture.read(0).pixels.astype("f4"))
            writer.write(stream, STAMP)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return read - start, time.process_time() - read, peak


def make(photograph, kind, target):
    image = Image.open(photograph)
    if "colour" in kind:
        pixels = np.tile(image.convert("RGB"), (12, 12, 1))[:4000, :6000]
    else:
        pixels = np.tile(np.array(image.convert("L"), "u2") * 16, (20, 20))[:10000, :10000]
    plain = target.with_name("plain.ppm")
    Image.fromarray(pixels).save(plain)
    copy(plain, target)


def make_huge(photograph, path):
    """16 bits with white noise of 12, and in a store two further levels to be made anew."""
    clean = np.array(Image.open(photograph).convert("L").resize(TILE)) + 100.0
    noisy = np.random.default_rng(0).normal(clean, 12, (7, *TILE)).astype("u2")
    tiles = ((box, noisy[n % len(noisy)]) for n, box in enumerate(cells_of(HUGE, TILE)))
    if path.suffix == ".tif":
        tifffile.imwrite(path, (t for _, t in tiles), shape=HUGE.shape, dtype="u2", tile=TILE)
        return
    root, datasets = zarr.create_group(path), []
    for level, step in enumerate((1, 4, 16)):
        root.create_array(str(level), shape=(HUGE.right // step,) * 2, dtype="u2", chunks=TILE)
        scale = [{"type": "scale", "scale": [step, step]}]
        datasets.append({"path": str(level), "coordinateTransformations": scale})
    axes = [{"name": name, "type": "space"} for name in "yx"]
    root.attrs["ome"] = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": datasets}]}
    full = root["0"]
    for box, tile in tiles:
        full[box.slices] = tile[: box.shape[0], : box.shape[1]]


def restore_huge(photograph, suffix, options):
    with tempfile.TemporaryDirectory() as folder:
        make_huge(photograph, source := Path(folder, f"in.{suffix}"))
        command = subprocess.Popen([sys.executable, "-m", "bksvd_cli", "denoise", source, *options])
        _, status, usage = os.wait4(command.pid, 0)
    seconds = usage.ru_utime + usage.ru_stime
    print(f"Status {status}, {seconds:.0f} CPU s, peak memory {usage.ru_maxrss / 1024:.0f} MB")


def main(data, suffix=None, *options):
    photograph = min((Path(data) / "kodak24").iterdir())
    if suffix:
        restore_huge(photograph, suffix, options)
        return
    print("| Picture | Format | Read (CPU s) | Round and write (CPU s) | Peak memory (MB) |")
    print("|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        for kind, suffix in CASES:
            source, target = Path(folder, f"in.{suffix}"), Path(folder, f"out.{suffix}")
            pool.submit(make, photograph, kind, source).result()
            read, write, peak = pool.submit(copy, source, target).result()
            print(
                f"| {kind} | {format_named(suffix).name} | {read:.2f} | {write:.2f} | {peak:.0f} |"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
