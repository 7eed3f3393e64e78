"""`train` from Python, and its sample of patches."""

import tracemalloc

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal

from bksvd_cli import denoise, train
from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.frames import Frame, Series
from bksvd_cli.model.cells import apart
from bksvd_cli.restore.train.reservoir import GreySample, Reservoir
from bksvd_cli.restore.train.trainer import learn
from bksvd_cli.settings import TrainSettings
from tests.scenes.photographs import error, photograph, with_noise

SMALL = {"atoms": 32, "patch_size": 6, "patches": 3000}


def mosaic(colour):
    """Behind an RGGB filter that passes more green. Odd sides cut the last cells."""
    colour = colour[40:295, 120:373] * [0.5, 1, 0.65]
    rows, columns = np.indices(colour.shape[:2])
    return colour[rows, columns, rows % 2 + columns % 2]


def test_it_converges_and_reports_its_figures():
    trained = train(with_noise(photograph(), 10), **SMALL)
    assert trained.atoms.shape == (32, 36)
    assert trained.atoms.dtype == np.float32
    assert_allclose(np.linalg.norm(trained.atoms, axis=1), 1, rtol=1e-5)
    assert trained.converged
    assert trained.errors[-1] < 0.8 * trained.errors[0]
    assert trained.sigma == pytest.approx(10, rel=0.15)
    assert 0.5 < trained.atoms_per_patch < 4
    assert trained.coherence == pytest.approx(
        np.abs(np.triu(trained.atoms @ trained.atoms.T, 1)).max()
    )
    assert not trained.warnings


def test_a_bayesian_method_learns_the_noise_unless_it_is_given():
    noisy, options = with_noise(photograph(), 20), SMALL | {"method": "greedy", "iterations": 8}
    learned = train(noisy, **options).sigma
    assert learned == pytest.approx(20, rel=0.1)
    assert learned != train(noisy, **SMALL).sigma
    assert train(noisy, sigma=25, **options).sigma == 25


@pytest.mark.parametrize("method", ["tuned", "greedy", "ksvd"])
def test_jobs_do_not_change_the_atoms(method):
    one, three = (
        train(photograph(), method=method, atoms=32, iterations=2, jobs=n) for n in (1, 3)
    )
    assert_array_equal(one.atoms, three.atoms)


def test_units_and_colour_do_not_change_the_atoms():
    grey = np.rint(with_noise(photograph(), 5)).clip(0, 255)
    options = SMALL | {"iterations": 1}
    plain, deep = train(grey, **options), train((grey * 256).astype(np.uint16), **options)
    assert_allclose(deep.atoms, plain.atoms, atol=1e-3)
    assert deep.errors[0] == pytest.approx(256 * plain.errors[0], rel=1e-3)
    assert_allclose(train(np.dstack([grey] * 3), **options).atoms, plain.atoms, atol=1e-2)


def test_what_is_under_the_mask_or_not_finite_is_not_read():
    clean, options = photograph(), SMALL | {"iterations": 2}
    mask = np.random.default_rng(0).random(clean.shape) < 0.3
    expected = train(np.where(mask, np.nan, clean), **options).atoms
    assert_array_equal(train(np.where(mask, 1e30, clean), mask=mask, **options).atoms, expected)
    assert_array_equal(train([clean * ~mask], mask=[mask], **options).atoms, expected)


@pytest.mark.parametrize("damage", [0, 0.01])
def test_a_mosaic_is_found_without_its_tags_and_its_pattern_is_no_noise(damage):
    noisy = with_noise(mosaic(skimage.data.coffee()), 3)
    mask = np.random.default_rng(1).random(noisy.shape) < damage
    noisy[mask] = 1e6
    tagged = Series.of([Frame(noisy[..., None])], mosaic="RGGB")
    expected = learn([(tagged, [mask])], TrainSettings(iterations=2, **SMALL))
    found = train(noisy, mask=mask, iterations=2, **SMALL)
    assert_array_equal(found.atoms, expected.atoms)
    assert found.sigma == pytest.approx(3, rel=0.2)


def test_atoms_of_a_mosaic_follow_its_pattern_as_denoising_needs():
    taught, clean = mosaic(skimage.data.coffee()), mosaic(skimage.data.astronaut())
    tagged = Series.of([Frame(taught[..., None])], mosaic="RGGB")
    whole = learn([(tagged, None)], TrainSettings(atoms=64, patches=10_000))
    parts = train(list(apart(taught[1:, 1:])), atoms=64, patches=10_000)
    errors = [
        error(denoise(with_noise(clean, 10), dictionary=atoms, quality="fast"), clean)
        for atoms in (whole, parts)
    ]
    assert errors[0] < 0.9 * errors[1]


def test_it_goes_on_from_a_dictionary():
    first = train(photograph(), iterations=4, **SMALL)
    assert_array_equal(train(photograph(), dictionary=first, iterations=0).atoms, first.atoms)
    assert train(photograph(), dictionary=first, patches=3000).errors[-1] < first.errors[-1]
    with pytest.raises(UsageError, match="32 atoms of 6x6"):
        train(photograph(), dictionary=first, patch_size=8)


@pytest.mark.parametrize("images", [[], np.full((40, 40), 9), np.eye(7), np.full((9, 9), np.nan)])
def test_images_with_nothing_to_learn_are_refused(images):
    with pytest.raises(ImageError, match="nothing to learn from"):
        train(images)


@pytest.mark.parametrize("count", [1, 3])
def test_masks_must_match_the_images_in_number(count):
    with pytest.raises(UsageError, match="as many masks as images"):
        train([photograph()] * 2, mask=[None] * count)


def test_pure_noise_gets_a_warning():
    assert "too little" in train(with_noise(np.zeros((64, 64)), 1), iterations=2).warnings[0]


def test_memory_does_not_grow_with_the_number_of_images():
    def peak(count):
        tracemalloc.start()
        train((photograph() for _ in range(count)), sigma=5, iterations=1, jobs=1, **SMALL)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # Loads the kernels.
    assert peak(100) < 1.2 * peak(5)


def test_every_patch_is_as_likely_to_be_sampled():
    reservoir, heights = Reservoir(4000, 2, seed=0), [10, 100, 10, 200, 80]
    for number, rows in enumerate(heights):
        seen = np.ones((rows + 1, 101), bool) if number == 3 else None
        reservoir.offer(GreySample([(np.full((rows + 1, 101), number, np.float32), seen)], 1, 0))
    plane, corners, mask = reservoir.examples()
    assert len(corners) == 4000
    assert mask.all()
    assert_allclose(
        np.bincount(plane.flat[corners].astype(int)), np.multiply(heights, 10), rtol=0.25
    )


@pytest.mark.parametrize("method", ["tuned", "greedy"])
def test_one_wild_pixel_does_not_upset_it(method):
    picture = photograph().astype(np.float32)
    picture[40, 40] = -3.4e38
    assert np.isfinite(train(picture, method=method, iterations=4, **SMALL).atoms).all()
