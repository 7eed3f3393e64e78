"""Blurs and bands, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from bksvd_cli.model.blurs import blur
from bksvd_cli.model.noise.bands import WIDTHS, Bands, at_pixels, despiked
from tests.scenes.noisy import random

SHAPES = [(1, 1), (3, 70), (40, 24), (67, 131)]


def blurred(plane, width):
    return ndimage.gaussian_filter(plane, width, radius=int(np.ceil(3 * width)))


def interpolated(blocks):
    return ndimage.zoom(blocks, 8, order=1, mode="nearest", grid_mode=True)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("width", [0.6, 2, 8])
def test_a_blur(shape, width):
    plane = random().normal(size=shape)
    assert_allclose(blur(plane, width), blurred(plane, width), atol=1e-5)


def test_powers_and_gains_by_block():
    plane, gains = random().normal(size=(40, 72)), random(1).random((len(WIDTHS), 5, 9))
    blurs = np.array([plane, *(blurred(plane, width) for width in WIDTHS)])
    dense, bands = -np.diff(blurs, axis=0), Bands(plane)
    ratios = bands.powers / np.square(dense).reshape(-1, 5, 8, 9, 8).mean(axis=(2, 4))
    assert_allclose(ratios / ratios[:, :1, :1], 1, rtol=1e-3)
    wanted = 0.5 * blurs[-1] + sum(map(np.multiply, dense, map(interpolated, gains)))
    assert_allclose(bands.weighted(gains, 0.5), wanted, atol=1e-5)
    assert_allclose(at_pixels(gains[0], (37, 70)), interpolated(gains[0])[:37, :70], atol=1e-6)


def test_white_noise_has_its_variance_in_every_band():
    assert_allclose(Bands(random().normal(0, 3, (512, 512))).powers.mean(axis=(1, 2)), 9, rtol=0.1)


def test_despiking():
    plane, ring = random().standard_cauchy((30, 41)), np.arange(9).reshape(3, 3) != 4
    low, high = (f(plane, footprint=ring) for f in (ndimage.minimum_filter, ndimage.maximum_filter))
    wanted = plane.clip(low - 1.5 * (high - low), high + 1.5 * (high - low))
    assert_allclose(despiked(plane, 1.5)[1:-1, 1:-1], wanted[1:-1, 1:-1], rtol=1e-4, atol=1e-5)
