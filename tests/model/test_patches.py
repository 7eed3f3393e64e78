import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from bksvd_cli.kernels.lanes import aligned_copy, aligned_zeros
from bksvd_cli.kernels.overlap import add_patches
from bksvd_cli.model.blurs import blur, wide_blur
from bksvd_cli.model.patches import Band, Grid, average_bands, cut_patches, patch_means, taper_of
from bksvd_cli.model.scales import Blend, with_coarse_scale


@pytest.mark.parametrize("size", [2, 5, 8, 9, 16])
def test_cut_patches_are_the_windows_with_zeros_behind(size):
    plane = aligned_copy(np.random.default_rng(0).random((19, 23)))
    patches = cut_patches(plane, Grid().corners(plane.shape, size, 0, 19), size)
    windows = sliding_window_view(plane, (size, size)).reshape(-1, size * size)
    assert_array_equal(patches[:, : size * size], windows)
    assert not patches[:, size * size :].any()


@pytest.mark.parametrize("seed", range(12))
def test_averaging_matches_a_dense_weighted_mean_and_covers_every_pixel(seed):
    rng = np.random.default_rng(seed)
    size, height, width = (
        int(rng.integers(3, 13)),
        *map(int, rng.integers(13, 700, 2) // (9, 1) + 12),
    )
    down, across, shear, phase, top, left = map(int, rng.integers(1, size + 1, 6))
    grid, taper = Grid(down, across, shear, phase, (top, left)), taper_of(size, 0.7)
    values = rng.random(height * width, np.float32)
    weights = 1 + rng.random(height * width, np.float32)

    def estimate_band(corners):
        sums, patches = aligned_zeros(2, height, width), aligned_zeros(len(corners), 144)
        patches[:] = values[corners, None] + np.arange(144)
        add_patches(patches, corners, weights[corners], taper, size, sums[0], sums[1])
        return Band(0, sums)

    total, weight = np.zeros((2, height, width))
    window, ramp = np.outer(taper[:size], taper[:size]), np.arange(size**2).reshape(size, size)
    for corner in grid.corners((height, width), size, 0, height):
        row, column = divmod(corner, width)
        place = np.s_[row : row + size, column : column + size]
        total[place] += weights[corner] * window * (values[corner] + ramp)
        weight[place] += weights[corner] * window
    assert weight.min() > 0
    actual = average_bands(estimate_band, grid, size, taper, aligned_zeros(1, height, width))
    assert_allclose(actual[0], total / weight, rtol=1e-5)


def test_a_tile_meets_the_lattice_of_the_whole_image():
    def marks(shape, origin):
        marked = np.zeros(shape, bool)
        marked.flat[Grid(4, 5, 2, 1, origin).corners(shape, 6, 0, shape[0])] = True
        return marked

    assert_array_equal(marks((40, 50), (7, 13))[1:-6, 1:-6], marks((90, 90), (0, 0))[8:41, 14:57])


def test_patch_means_lie_at_the_corners():
    plane = np.random.default_rng(0).random((20, 37), np.float32)
    expected = sliding_window_view(plane, (5, 5)).mean(axis=(2, 3))
    assert_allclose(patch_means(plane, 5)[:-4, :-4], expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(21, 34), (1, 1), (3, 150), (70, 2)])
@pytest.mark.parametrize("width", [1.0, 2.0, 8.0])
def test_blur_matches_scipy(shape, width):
    plane = np.random.default_rng(0).random(shape, np.float32)
    assert_allclose(blur(plane, width), gaussian_filter(plane, width, truncate=3), rtol=1e-5)


def test_wide_blur_is_near_a_gaussian():
    plane = np.random.default_rng(0).random((91, 134), np.float32).cumsum(axis=1)
    inner = np.s_[24:-24, 24:-24]  # Cells that overhang the border mirror it differently.
    assert_allclose(wide_blur(plane, 8)[inner], gaussian_filter(plane, 8)[inner], atol=0.4)


@pytest.mark.parametrize("origin", [(0, 0), (3, 8), (4, 1)])
def test_the_coarse_scale_corrects_shading_and_leaves_detail(origin):
    rng = np.random.default_rng(0)
    truth = rng.random((31, 40), np.float32)
    merged = with_coarse_scale(truth + 1, truth, lambda half, _: half, origin, Blend(0.8, 2))
    assert_allclose(merged, truth + 0.2, atol=1e-5)
