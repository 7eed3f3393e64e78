"""Each coder against the dense equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bksvd_cli.model.sparse.coding import Coder, Thresholds
from bksvd_cli.model.sparse.inference import Inference, PaperCoder
from bksvd_cli.model.sparse.variational import best_nu
from bksvd_cli.settings import Method
from tests.model.sparse import oracles
from tests.scenes.planted import as_rows, random_atoms, sparse_codes

PAPER_METHODS = [method for method in Method if method is not Method.TUNED]
THRESHOLDS = Thresholds(first=11, fall=1, last=6, flat=0.9, leak=1 / 36)
SHAPES = [(8, 100), (5, 70)]  # Neither fills its last vector of atoms, nor 5x5 that of pixels.


def noisy_patches(size, count, masked, n_patches=20):
    """From pure noise to 30 sigma an atom. If `masked`, some have gaps and some do not."""
    random = np.random.default_rng(size)
    atoms = random_atoms(random, count, size) + np.float32(0.02)  # Atoms need not be centred.
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = sparse_codes(random, n_patches, count, 4) * np.linspace(0, 30, n_patches)[:, None]
    patches = (codes @ atoms + 7 + random.standard_normal((n_patches, size**2))).astype(np.float32)
    seen = random.random(patches.shape) > 0.3 * masked
    seen[::4] = True
    return atoms, patches, seen


def assert_most_agree(actual, expected):
    """The kernels rank atoms to 11 bits, so a near tie may send one patch another way."""
    assert np.count_nonzero(np.abs(actual - np.array(expected)).max(axis=1) > 2e-3) <= 1


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("size", "count"), SHAPES)
def test_tuned_coder_matches_the_oracle(size, count, masked):
    atoms, patches, seen = noisy_patches(size, count, masked)
    costs, expected = np.linspace(-2, 2, count, dtype=np.float32), []
    for patch, its_seen in zip(patches, seen, strict=True):
        d, y = oracles.observed(atoms, patch, its_seen)
        gamma, added = oracles.tuned(d, y, THRESHOLDS, costs, size**2)
        fit = oracles.estimate(atoms, patch, its_seen, oracles.posterior(d, y, gamma)[0])
        expected.append(fit + added * THRESHOLDS.leak * (patch - fit) * its_seen)
    rows = as_rows(np.where(seen, patches, 1e6))
    Coder(atoms, THRESHOLDS, costs=costs).code(rows, as_rows(seen) if masked else None)
    assert_most_agree(rows[:, : size**2], expected)


@pytest.mark.parametrize("most", [None, 2])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("size", "count"), SHAPES)
@pytest.mark.parametrize("method", PAPER_METHODS)
def test_paper_coder_matches_the_oracle(method, size, count, masked, most):
    atoms, patches, seen = noisy_patches(size, count, masked, 12)
    means, fits, freedoms = [], [], []
    for patch, its_seen in zip(patches, seen, strict=True):
        d, y = oracles.observed(atoms, patch, its_seen)
        if method is Method.KSVD:
            x = oracles.matching_pursuit(d, y, most or count)
            freedoms.append([np.count_nonzero(x)])
        else:
            x, sigma = oracles.posterior(d, y, getattr(oracles, method)(d, y, most or count))
            freedoms.append([np.trace(d @ sigma @ d.T)])
        means.append(x)
        fits.append(oracles.estimate(atoms, patch, its_seen, x))
    rows, coder = as_rows(3 * patches), PaperCoder(atoms, Inference(method, 3), max_atoms=most)
    posterior = coder.explain(rows, as_rows(seen) if masked else None).posterior
    assert np.count_nonzero(means) > len(patches)
    assert_most_agree(posterior.means[:, :count], means)
    assert_most_agree(posterior.freedoms[:, None], freedoms)
    assert_most_agree(rows[:, : size**2] / 3, fits)


@pytest.mark.parametrize("method", [Method.GREEDY, Method.SEQUENTIAL, Method.VARIATIONAL])
def test_covariance_is_that_of_eq_24(method):
    atoms, patches, seen = noisy_patches(5, 70, masked=True)
    coder = PaperCoder(atoms, Inference(method))
    posterior = coder.explain(as_rows(patches), as_rows(seen)).posterior
    cases = zip(patches, seen, posterior.gammas[:, :70].astype(float), strict=True)
    expected = sum(oracles.posterior(*oracles.observed(atoms, p, s), g)[1] for p, s, g in cases)
    assert_allclose(posterior.covariance[:70, :70], expected, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("masked", [False, True])
def test_no_sequential_step_lowers_the_evidence(masked):
    atoms, patches, seen = noisy_patches(4, 70, masked, 60)
    rows, masks, greedy = (
        as_rows(patches),
        as_rows(seen),
        PaperCoder(atoms, Inference(Method.GREEDY)),
    )
    start = greedy.explain(rows.copy(), masks).posterior.gammas
    greedy.centre(rows, masks)
    history = np.array([greedy.revise(rows, masks, start, steps).gammas for steps in range(30)])
    for index, gammas in enumerate(history[..., :70].astype(float).swapaxes(0, 1)):
        d, y = oracles.observed(atoms, patches[index], seen[index])
        lam = min(oracles.rate(gammas[0]), oracles.MOST_RATE)
        assert np.all(np.diff([oracles.evidence(d, y, gamma, lam) for gamma in gammas]) >= 0)
    before, after = history[:-1], history[1:]
    assert np.any((before == 0) & (after > 0)), "no atom was added"
    assert np.any((before > 0) & (after == 0)), "no atom was deleted"
    assert np.any((before * after > 0) & (before != after)), "no atom was re-estimated"


def test_nu_maximises_eq_34():
    rates = np.array([1e-5, 0.01, 0.5, 0.95, 1.2, 5.0])
    assert_allclose(best_nu(rates), [oracles.best_nu(rate) for rate in rates], rtol=1e-4)


def every_coder(atoms):
    return [Coder(atoms, THRESHOLDS), *(PaperCoder(atoms, Inference(m)) for m in PAPER_METHODS)]


def test_a_signal_ten_thousand_times_the_noise_comes_out_right():
    random = np.random.default_rng(0)
    atoms = random_atoms(random, 128, 8)
    clean = 1e4 * sparse_codes(random, 16, 128, 4) @ atoms
    noisy = clean + random.standard_normal(clean.shape)
    for coder in every_coder(atoms):
        rows = as_rows(noisy)
        coder.code(rows)
        assert np.sqrt(np.mean((rows - clean) ** 2)) < 1.1


def test_patches_with_one_or_no_seen_pixel_get_no_atoms():
    atoms, patches, _ = noisy_patches(4, 20, masked=False, n_patches=2)
    for coder in every_coder(atoms):
        rows = as_rows(patches)
        freedoms = coder.code(rows, as_rows(np.arange(16) < [[0], [1]]))
        assert freedoms.tolist() == [np.inf, 0]
        assert_allclose(rows[1], patches[1, 0])
