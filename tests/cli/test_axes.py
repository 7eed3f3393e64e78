"""--axes, and channels that are interleaved without a word."""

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
from bksvd_cli.run.tasks import Source
from tests.scenes.noisy import GREY, white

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
