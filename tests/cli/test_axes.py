"""--axes and --stack, and channels that are interleaved without a word."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from bksvd_cli import denoise
from bksvd_cli.axes import Axes
from bksvd_cli.errors import FileError, ImageError, UsageError
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.run.jobs.opening import open_source
from bksvd_cli.run.plan.planner import Shard
from bksvd_cli.run.plan.stacks import as_stack, part_around
from bksvd_cli.run.tasks import Role, Source, Task
from tests.commands import bksvd
from tests.scenes.noisy import GREY, rms, white

SCENE, OTHER = GREY[60:108, 60:108], GREY[150:198, 100:148]


def read_as(folder, pixels, axes=None, **tags):
    """Each series' axes and the first sample of each of its frames."""
    tifffile.imwrite(folder / "a.tif", np.float32(pixels), photometric="minisblack", **tags)
    with open_source(Source(folder / "a.tif", Path()), 10**9, axes and Axes.parse(axes)) as picture:
        return [(s.axes, [frame.pixels.flat[0] for frame in s.frames()]) for s in picture.series]


@pytest.mark.parametrize(
    ("shape", "axes", "lengths", "second"),
    [
        ((12,), "T,C=2,Y,X", (("T", 6),), [1, 3, 5, 7, 9, 11]),
        ((12,), "c=2zyx", (("Z", 6),), [6, 7, 8, 9, 10, 11]),
        ((2, 3, 2), "TZCYX", (("T", 2), ("Z", 3)), [1, 3, 5, 7, 9, 11]),
        ((2, 6), "T=2,C=2,Z,Y,X", (("T", 2), ("Z", 3)), [3, 4, 5, 9, 10, 11]),
    ],
)
def test_files_and_arrays_are_read_along_the_stated_axes(tmp_path, shape, axes, lengths, second):
    pixels = np.arange(12).reshape(*shape, 1, 1) * np.ones((5, 6))
    assert read_as(tmp_path, pixels, axes)[1:] == [(lengths, second)]
    series, _ = as_series(pixels, axes=axes)
    assert (series.axes, [frame.pixels[0, 0, 1] for frame in series.frames()]) == (lengths, second)


@pytest.mark.parametrize("axes", ["TZYX", "T,C=5,Y,X", "YX", "T,Y=9,X", "TZ=2C=2YXS=3"])
def test_axes_that_do_not_fit_are_refused(tmp_path, axes):
    with pytest.raises(FileError, match="does not fit its 12 plane"):
        read_as(tmp_path, np.zeros((12, 5, 6)), axes)
    with pytest.raises(ImageError, match="does not fit an array"):
        as_series(np.zeros((12, 5, 6)), axes=axes)


@pytest.mark.parametrize("axes", ["", "TY", "TTYX", "T=0YX", "WYX", "T=,YX"])
def test_axes_that_make_no_sense_are_refused(axes):
    with pytest.raises(UsageError, match="--axes must"):
        Axes.parse(axes)


def test_an_array_comes_back_in_its_own_order():
    pixels = np.ma.masked_less(white(np.zeros((9, 3, 10, 2)), 1), -2)
    result = denoise(pixels, axes="XCYT", strength=0)
    assert_array_equal(result.filled(9), pixels.filled(9))
    assert as_series(pixels[..., 0].swapaxes(1, 2), axes="YXS")[0].colour
    assert not as_series(pixels[..., 0].swapaxes(0, 1), axes="CYX")[0].colour


@pytest.mark.parametrize("tags", [{}, {"metadata": None}])
def test_interleaved_channels_are_parted(tmp_path, tags):
    def count(planes):
        return len(read_as(tmp_path, white(np.array(planes), 20), **tags))

    assert count([SCENE, OTHER] * 3) == 2
    assert count([SCENE, OTHER, SCENE / 4] * 3) == 3
    assert count([SCENE] * 6) == count([SCENE] * 3 + [OTHER] * 3) == 1
    assert count([np.roll(SCENE, 3 * t) for t in range(6)]) == 1


def test_parts_overlap_and_shards_share_them_out(tmp_path):
    paths = [tmp_path / f"t{number}.tif" for number in range(70)]
    for path in paths:
        path.touch()
    tasks = [Task(Source(path, Path()), {Role.INPUT: path}) for path in sorted(paths)]
    whole = as_stack(tasks, 4, None)
    part, own = part_around(whole[33])
    assert ([task.source.path for task in part], own) == (paths[28:68], 5)
    assert as_stack(tasks, 4, Shard(1, 2)) == whole[32:64]


def test_files_are_restored_as_the_stack_that_they_make(tmp_path):
    def run(*more, status):
        words = "denoise", "in", "-o", "out", "--stack", "--json", *more
        return [report["status"] for report in bksvd(*words, cwd=tmp_path, status=status).reports]

    (tmp_path / "in").mkdir()
    movie, names = np.float32(white(np.array([SCENE] * 5), 20)), [f"t{t}.tif" for t in range(8, 13)]
    for name, frame in zip(names, movie, strict=True):
        tifffile.imwrite(tmp_path / "in" / name, frame)
    (tmp_path / "in/t20.tif").write_bytes(b"II*\0broken")
    assert run("--residual", "removed", status=1) == ["done"] * 5 + ["failed"]
    results = np.array([tifffile.imread(tmp_path / "out" / name) for name in names])
    assert_array_equal(results, denoise(movie, axes="TYX"))
    assert rms(results[0] - SCENE) < 0.85 * rms(denoise(movie[0]) - SCENE)

    (tmp_path / "out/t10.tif").unlink()
    assert run("-j", 1, status=1)[:5] == ["skipped"] * 4 + ["done"]
    assert_array_equal(tifffile.imread(tmp_path / "out/t10.tif"), results[2])
    tifffile.imwrite(tmp_path / "in/t20.tif", movie[0, :40])
    assert run(status=0) == ["done"] * 6  # A file that they might have used has changed.

    refused = bksvd("denoise", "in", "-o", "in", "--overwrite", "--stack", cwd=tmp_path, status=2)
    assert "neighbours still need" in refused.stderr
