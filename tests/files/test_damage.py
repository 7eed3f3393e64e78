"""A damaged file gives a result or one clear line."""

import re
import struct
import subprocess
import sys
import tomllib
import zlib
from contextlib import suppress

import numpy as np
import pytest

from bksvd_cli.errors import FileError, ImageError
from bksvd_cli.files.formats import ALL_FORMATS, TIFF
from bksvd_cli.files.reader import open_image
from tests.commands import ROOT, environment
from tests.files.making import noise, one_of_each, pillow, rewrite, series_of, tiff

FILES = one_of_each()
ROUNDS = 40
pytestmark = pytest.mark.filterwarnings("ignore")  # The libraries remark on the damage.


def corrupted(data, rng):
    damaged = bytearray(data)
    for _ in range(rng.integers(1, 5)):
        reach = len(data) if rng.random() < 0.5 else min(len(data), 400)  # Headers matter most.
        damaged[rng.integers(reach)] = rng.choice([0, 1, 255, ord("9"), rng.integers(256)])
    return bytes(damaged)


@pytest.mark.parametrize("kind", FILES)
def test_a_corrupted_file_gives_a_result_or_one_line(kind):
    rng = np.random.default_rng(zlib.crc32(kind.encode()))
    for attempt in range(ROUNDS):
        try:
            written = rewrite(corrupted(FILES[kind], rng), format=TIFF if attempt % 2 else None)
        except FileError as error:
            assert str(error).startswith("in: ") and "\n" not in str(error)
        else:
            assert series_of(written)


@pytest.mark.parametrize("kind", FILES)
def test_a_cut_file_is_refused_unless_its_first_picture_is_whole(kind):
    data = FILES[kind]
    whole = series_of(data)[0][1][0]
    for length in np.random.default_rng(0).integers(0, len(data) - 8, ROUNDS):
        with suppress(FileError):
            np.testing.assert_array_equal(series_of(data[:length])[0][1][0], whole)


def test_a_stack_that_lost_its_last_pages_is_refused_on_opening():
    data = tiff(noise(5, 16, 16), photometric="minisblack", compression="zlib", metadata=None)
    with pytest.raises(FileError, match="truncated"), open_image(data[: len(data) // 2]):
        pass


def test_max_pixels_counts_every_plane():
    with open_image(FILES["imagej"], max_pixels=168):
        pass
    with (
        pytest.raises(FileError, match="--max-pixels"),
        open_image(FILES["imagej"], max_pixels=167),
    ):
        pass


def declaring(side):
    """Tiny files whose headers declare a square of that side."""
    grey = noise(7, 7)
    png, jpeg, bmp, gif = (pillow(grey, name) for name in ("PNG", "JPEG", "BMP", "GIF"))
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    size = struct.pack("<HH", side, side)
    yield png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:]
    yield jpeg.replace(b"\x08\0\x07\0\x07", b"\x08" + struct.pack(">HH", side, side))
    yield bmp[:18] + struct.pack("<II", side, side) + bmp[26:]
    yield gif[:6] + size + gif[10:]
    yield FILES["animated webp"][:24] + side.to_bytes(3, "little") * 2 + FILES["animated webp"][30:]
    yield b"P5 %d %d 255\n" % (side, side) + bytes(9)
    for options in ({}, {"compression": "zlib"}):
        yield tiff(grey, **options).replace(b"\x01\0\0\0\x07\0", b"\x01\0\0\0" + size[:2])
    yield FILES["fits"].replace(b"    7 ", b"%d " % side, 1).replace(b"    6 ", b"%d " % side, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_tiny_files_that_declare_huge_sizes_are_refused_within_a_gigabyte(tmp_path):
    files = [*declaring(20_000), *declaring(60_000)]
    for number, data in enumerate(files):
        (tmp_path / str(number)).write_bytes(data)
    capped = 'ulimit -v 1000000; exec "$0" -m bksvd_cli estimate-noise -j 1 "$@"'
    command = ["sh", "-c", capped, sys.executable, *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert (done.returncode, done.stdout) == (1, "")
    assert "memory" not in done.stderr and "Traceback" not in done.stderr
    assert len(re.findall("declares|truncated", done.stderr)) == len(files)


@pytest.mark.parametrize("format", [f for f in ALL_FORMATS if f.needs], ids=lambda f: f.name)
def test_a_missing_library_is_named_with_the_extra_that_brings_it(format, monkeypatch):
    extra, library = format.needs
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert library.replace("_", "-") in " ".join(extras[extra]) and extra in extras["all"][0]
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImageError, match=rf'pip install "\.\[{extra}\]"'):
        format.codec()
