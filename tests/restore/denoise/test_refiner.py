"""The refiner helps, and invents nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bksvd_cli import denoise
from bksvd_cli.model.refiner import BOUND
from tests.scenes.noisy import COLOUR, GREY, rms, white


@pytest.mark.parametrize("sigma", [2, 25, 75])
@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
def test_each_step_up_is_better(clean, sigma):
    noisy = white(clean, sigma)
    steps = {"quality": "fast"}, {"no_refine": True}, {}, {"quality": "best"}
    errors = [rms(denoise(noisy, sigma=sigma, **step) - clean) for step in steps]
    assert errors == sorted(errors, reverse=True)


def test_the_correction_is_bounded_and_keeps_the_mean():
    noisy = white(GREY, 20)
    correction = denoise(noisy, sigma=20) - denoise(noisy, sigma=20, no_refine=True)
    assert 2 < np.abs(correction).max() <= 1.5 * BOUND * 20  # Spots then get their flux back.
    assert abs(correction.mean()) < 0.005 * 20


@pytest.mark.parametrize("options", [{"quality": "fast"}, {"method": "ksvd", "iterations": 1}])
def test_fast_and_the_papers_methods_never_refine(options):
    noisy = white(GREY[:64, :64], 20)
    assert_array_equal(
        denoise(noisy, sigma=20, **options), denoise(noisy, sigma=20, no_refine=True, **options)
    )


def test_scaling_the_input_scales_the_output():
    noisy = white(GREY[:128, :128], 20)
    assert_allclose((denoise(noisy * 2.0**-30) * 2.0**30), denoise(noisy), atol=0.05)
    assert rms(denoise(noisy + 5000) - 5000 - denoise(noisy)) < 0.2


def test_strength_keeps_its_meaning():
    noisy = white(GREY[:128, :128], 20)
    removed = [rms(denoise(noisy, strength=s) - noisy) for s in (0.5, 0.8, 0.9, 1, 1.2, 1.5, 2)]
    assert removed == sorted(removed)


def test_chroma_changes_nothing_in_grey():
    noisy = white(GREY, 20)
    assert_array_equal(denoise(noisy, chroma=2), denoise(noisy))
