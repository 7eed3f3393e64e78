"""The paper's methods, and dictionaries of any shape, through the Python functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bksvd_cli import denoise, estimate_noise, inpaint, train
from bksvd_cli.errors import UsageError
from bksvd_cli.model.sparse.dictionary import overcomplete_dct, start_dictionary
from tests.scenes.photographs import error, photograph, with_noise

METHODS = ["greedy", "sequential", "variational", "ksvd"]


def quick(method):
    """A picture and options: the variational method gets fewer and smaller patches."""
    if method != "variational":
        return photograph(), {"method": method, "iterations": 3}
    options = {"method": method, "iterations": 2, "dictionary": overcomplete_dct(36, 5)}
    return photograph()[:48, :40], options


@pytest.mark.parametrize("method", METHODS)
def test_every_method_denoises_blind(method):
    clean, options = quick(method)
    assert error(denoise(with_noise(clean, 25), **options), clean) < 14


@pytest.mark.parametrize("method", METHODS)
def test_every_method_inpaints(method):
    clean, options = quick(method)
    mask = np.random.default_rng(0).random(clean.shape) < 0.4
    repaired = inpaint(clean * ~mask, mask, **options)
    assert_array_equal(repaired[~mask], clean[~mask])
    assert error(repaired[mask], clean[mask]) < 0.35 * clean.std()


def test_eq_53_finds_the_noise():
    assert estimate_noise(with_noise(photograph(), 20), method="greedy").sigma == pytest.approx(
        20, rel=0.1
    )


def test_scaling_the_input_scales_the_output():
    noisy, options = with_noise(photograph(), 25), {"method": "greedy", "iterations": 1}
    assert error(denoise(noisy / 1024, **options) * 1024, denoise(noisy, **options)) < 0.05


def test_the_variants_change_the_result_and_still_denoise():
    clean = photograph()
    noisy, options = with_noise(clean, 15), {"method": "greedy", "iterations": 3}
    plain = denoise(noisy, **options)
    for variant in ({"max_atoms": 2}, {"update_coefficients": True}):
        result = denoise(noisy, **options, **variant)
        assert error(result, plain) > 0.1
        assert error(result, clean) < 13


@pytest.mark.parametrize("method", ["tuned", "greedy", "sequential", "ksvd"])
@pytest.mark.parametrize(("count", "size"), [(5, 2), (1, 4), (70, 7), (130, 11), (300, 16)])
def test_a_dictionary_of_any_shape_denoises(method, count, size):
    clean = photograph()[:48, :40]
    trained = train(photograph(), atoms=count, patch_size=size, iterations=3)
    assert error(denoise(with_noise(clean, 40), dictionary=trained, method=method), clean) < 35


def test_atoms_may_be_square_and_of_any_length():
    noisy, atoms = with_noise(photograph(), 25), start_dictionary()
    expected = denoise(noisy, dictionary=atoms, quality="fast")
    squares = 4 * atoms.astype(np.float64).reshape(-1, 8, 8)
    assert_allclose(denoise(noisy, dictionary=squares, quality="fast"), expected, atol=0.5)


@pytest.mark.parametrize(
    ("dictionary", "cause"),
    [
        (np.ones((4, 10)), "not .atoms, pixels of a square"),
        (np.ones(64), "not .atoms, pixels of a square"),
        (np.ones((4, 17 * 17)), "limits are"),
        (np.ones((0, 64)), "limits are"),
        (np.ones((5000, 4)), "limits are"),
        (np.zeros((4, 64)), "all zero"),
        (np.full((4, 64), np.nan), "NaN"),
        ("atoms.npz", "not real numbers"),
    ],
)
def test_a_wrong_dictionary_is_refused(dictionary, cause):
    with pytest.raises(UsageError, match=cause):
        denoise(with_noise(photograph(), 25), dictionary=dictionary)


@pytest.mark.parametrize("method", ["greedy", "sequential", "ksvd"])
def test_far_above_the_noise_nothing_is_lost(method):
    clean, options = photograph()[:32, :32].copy(), {"method": method, "iterations": 1}
    assert error(denoise(clean, sigma=0.01, **options), clean) < 0.02
    clean[9, 9] = 1e8
    assert error(denoise(with_noise(clean, 5), sigma=5, **options), clean) < 6


@pytest.mark.parametrize("method", ["greedy", "sequential", "ksvd"])
def test_a_tiny_image_is_not_learned_by_heart(method):
    clean = photograph()[30:54, 20:44]
    assert error(denoise(with_noise(clean, 25), method=method), clean) < 19
