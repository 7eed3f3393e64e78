"""Time and memory of reading and writing large files: python -m tests.benchmarks.formats DATA."""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from bksvd_cli.files.formats import format_named
from bksvd_cli.files.output_spec import output_spec
from bksvd_cli.files.reader import open_image
from bksvd_cli.files.writer import ImageWriter

STAMP = "bksvd 0 benchmark"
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


def main(data):
    photograph = min((Path(data) / "kodak24").iterdir())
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
    main(sys.argv[1])
