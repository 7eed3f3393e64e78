"""The smoother's products, and its bounds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bksvd_cli.model.refiner import BOUND, Refined
from bksvd_cli.model.stacks.smoother import SmootherInput, gram_by_block, smooth
from tests.scenes.noisy import random, rms

SHAPE, ERROR = (40, 52), 0.15


def scene_of(estimates):
    """Five frames, whose noise has variance 1 and whose truth the refiner knows to ERROR."""
    estimates, zeros = np.float32(estimates), np.zeros(estimates.shape[1:], np.float32)
    removed = random(1).standard_normal(estimates.shape, np.float32)
    refined = Refined(zeros, zeros, zeros + np.float32(ERROR**2))
    unit = np.ones((1, 1), np.float32)
    return SmootherInput(estimates - estimates[2], removed, estimates[2], unit, refined)


def test_the_products_are_those_of_each_block():
    planes = random().standard_normal((3, 16, 24), np.float32)
    whole = planes.reshape(3, 2, 8, 3, 8)
    wanted = np.einsum("ayixj,byixj->abyx", whole, whole) / 64
    assert_allclose(gram_by_block(planes), wanted, atol=1e-6)


def test_a_change_far_beyond_the_error_stays():
    frames = random().normal(0, 100 * ERROR, (5, *SHAPE))
    assert rms(smooth(scene_of(frames))) < 0.05 * rms(frames)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(8, 8), (9, 70), SHAPE])
@pytest.mark.parametrize("height", [0, 1e7])
def test_the_correction_is_bounded(shape, height):
    correction = smooth(scene_of(random().normal(0, height, (5, *shape))))
    assert correction.shape == shape
    assert np.abs(correction).max() <= BOUND
