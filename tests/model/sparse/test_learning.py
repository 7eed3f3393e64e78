"""The learning loop, against the dense equations and against planted dictionaries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bksvd_cli.model.sparse.coding import Thresholds
from bksvd_cli.model.sparse.dictionary import DUPLICATE, mutual_coherence, overcomplete_dct
from bksvd_cli.model.sparse.inference import Inference, PaperCoder
from bksvd_cli.model.sparse.learning import LearningSchedule, last_round
from bksvd_cli.restore.train.trainer import learn_from
from bksvd_cli.settings import Method, TrainSettings
from tests.model.sparse import oracles
from tests.scenes.planted import as_examples, as_rows, random_atoms, sparse_codes

BAYESIAN = [Method.GREEDY, Method.SEQUENTIAL, Method.VARIATIONAL]


def planted(count, size, n_patches, used=3, scale=20):
    """Atoms, and centred patches with noise of variance 1."""
    random = np.random.default_rng(0)
    atoms = random_atoms(random, count, size)
    patches = scale * sparse_codes(random, n_patches, count, used) @ atoms
    patches += random.standard_normal(patches.shape)
    return atoms, (patches - patches.mean(axis=1, keepdims=True)).astype(np.float32)


def disturbed(atoms):
    moved = atoms + 0.3 * random_atoms(np.random.default_rng(1), len(atoms), 5)
    return moved / np.linalg.norm(moved, axis=1, keepdims=True)


def posteriors(d, y, gammas):
    """X (K, patches), and the covariances' sum."""
    means, covariances = zip(*map(oracles.posterior, [d] * len(gammas), y.T, gammas), strict=True)
    return np.transpose(means), sum(covariances)


def test_tuned_round_is_eq_51():
    truth, patches = planted(20, 5, 60)
    start, thresholds = disturbed(truth), Thresholds(10, 0, 10)
    d, y = start.T.astype(float), patches.T.astype(float)
    gammas = [oracles.tuned(d, patch, thresholds, 0, 25)[0] for patch in y.T]
    expected = oracles.updated_atoms(d, y, *posteriors(d, y, gammas))
    learned = last_round(as_examples(patches), start, LearningSchedule(1, 60, thresholds)).learned
    assert_allclose(learned.atoms, expected.T, atol=1e-4)


@pytest.mark.parametrize("refits", [False, True])
@pytest.mark.parametrize("method", BAYESIAN)
def test_bayesian_round_is_eqs_51_and_53(method, refits):
    truth, patches = planted(20, 5, 60)
    start, rule = disturbed(truth), Inference(method, 1.0, True, refits)
    gammas = PaperCoder(start, rule).explain(as_rows(patches)).posterior.gammas[:, :20]
    d, y, gammas = start.T.astype(float), patches.T.astype(float), gammas.astype(float)
    x, sigma = posteriors(d, y, gammas)
    expected = oracles.updated_atoms(d, y, x, sigma, gammas.T if refits else None)
    beta = (y.size + 2) / (np.sum((y - d @ x) ** 2) + np.trace(d @ sigma @ d.T) + 2)
    state = last_round(as_examples(patches), start, LearningSchedule(1, 60, rule))
    assert_allclose(state.learned.atoms, expected.T, atol=1e-4)
    assert state.rule.noise == pytest.approx(beta**-0.5, rel=1e-4)


def test_ksvd_round_is_eq_6():
    truth, patches = planted(20, 5, 60)
    start, rule = disturbed(truth), Inference(Method.KSVD, updates_coefficients=True)
    d, y = start.T.astype(float), patches.T.astype(float)
    x = PaperCoder(start, rule).explain(as_rows(patches)).posterior.means[:, :20].T.astype(float)
    learned = last_round(as_examples(patches), start, LearningSchedule(1, 60, rule)).learned
    assert_allclose(np.abs(np.vecdot(learned.atoms, oracles.k_svd_atoms(d, y, x).T)), 1, atol=1e-5)


def recovered(truth, atoms):
    return np.mean(np.abs(truth @ atoms.T).max(axis=1) > 0.99)


@pytest.mark.parametrize(
    ("method", "refits"), [*((method, False) for method in Method), (Method.GREEDY, True)]
)
def test_training_recovers_a_planted_dictionary(method, refits):
    count, size, n_patches, rounds = (
        (20, 4, 400, 60) if method is Method.VARIATIONAL else (40, 5, 1500, 80)
    )
    truth, patches = planted(count, size, n_patches, used=size - 2)
    settings = TrainSettings(method=method, update_coefficients=refits, iterations=rounds)
    trained = learn_from(as_examples(patches), overcomplete_dct(count, size), settings)
    assert recovered(truth, trained.atoms) >= 0.9
    assert trained.errors[-1] < trained.errors[0]


@pytest.mark.parametrize("method", [Method.TUNED, Method.GREEDY])
def test_training_recovers_it_from_damaged_patches(method):
    truth, patches = planted(40, 6, 3000)
    seen = np.random.default_rng(1).random(patches.shape) > 0.3
    examples, settings = as_examples(patches * seen, seen), TrainSettings(method=method)
    assert recovered(truth, learn_from(examples, overcomplete_dct(40, 6), settings).atoms) >= 0.9


def test_dead_and_duplicate_atoms_are_replaced():
    truth, patches = planted(20, 5, 1000)
    start = truth.copy()
    start[0], start[1] = start[2], 1 / 5  # A constant is of no use to centred patches.
    trained = learn_from(as_examples(patches), start, TrainSettings())
    assert recovered(truth, trained.atoms) == 1
    assert trained.coherence < DUPLICATE < mutual_coherence(start)


@pytest.mark.parametrize(("count", "size"), [(256, 8), (1, 2), (4096, 2), (30, 16), (150, 7)])
def test_overcomplete_dct_has_any_shape(count, size):
    atoms = overcomplete_dct(count, size)
    assert atoms.shape == (count, size**2)
    assert_allclose(np.linalg.norm(atoms, axis=1), 1, rtol=1e-6)
    assert_allclose(atoms[1:].sum(axis=1), 0, atol=1e-5)
