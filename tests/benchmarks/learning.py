"""Coding and learning beside SPAMS and scikit-learn, on the same patches and the same cores.

Dictionaries are scored by the root mean square error of 5 atoms, chosen by SPAMS's OMP, on patches
that were not learned from.
"""

import argparse
import warnings

import numpy as np
import spams
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import MiniBatchDictionaryLearning

from bksvd_cli.model.presets import CODING
from bksvd_cli.model.sparse.coding import CHUNK, Coder, Thresholds
from bksvd_cli.model.sparse.dictionary import overcomplete_dct, start_dictionary
from bksvd_cli.parallel import granted_cpus, ordered_map, threads
from bksvd_cli.restore.train.trainer import learn_from
from bksvd_cli.settings import TrainSettings
from tests.benchmarks.measure import pictures_in, print_header, print_row, timed
from tests.scenes.planted import as_examples, as_rows

PATCHES, HELD_OUT, ATOMS, SPARSITY = 200_000, 20_000, 256, 5
UNIT = 4  # Of 255: what `train` divides a clean picture by.
# Our budgets, as (patches, rounds), from the quickest. None leaves the rounds to `train`.
BUDGETS = ((25_000, 1), (50_000, 1), (100_000, 1), *((PATCHES, n) for n in (1, 2, 4, 8, 16, None)))
PENALTY = 0.1  # The peers' weight on the l1 norm, for pixels from 0 to 1.


def sample(pictures, count, random):
    parts = []
    for picture in pictures:
        windows = sliding_window_view(picture, (8, 8))
        rows, columns = random.integers(windows.shape[:2], size=(-(-count // len(pictures)), 2)).T
        parts.append(windows[rows, columns].reshape(-1, 64))
    patches = random.permutation(np.concatenate(parts))[:count]
    return patches - patches.mean(axis=1, keepdims=True)


def omp(patches, atoms, sparsity, jobs):
    """Without `eps`, SPAMS returns no atoms for float32."""
    return spams.omp(patches.T, np.asfortranarray(atoms.T), L=sparsity, eps=0.0, numThreads=jobs)


def held_out_error(atoms, patches, jobs):
    atoms = (atoms / np.linalg.norm(atoms, axis=1, keepdims=True)).astype(np.float32)
    return np.sqrt(np.mean(np.square(patches - omp(patches, atoms, SPARSITY, jobs).T @ atoms)))


def code(patches, coder, jobs):
    def chunk(first):
        return coder.code(as_rows(patches[first : first + CHUNK]))

    with threads(jobs):
        return np.concatenate(list(ordered_map(chunk, range(0, len(patches), CHUNK))))


def compare_coding(patches, jobs):
    """The noise is taken to be so weak that every patch fills its quota of atoms."""
    print_header("Atoms a patch", "SPAMS's OMP (s)", "bksvd (s)", "Times as fast")
    patches = 1000 * (patches + np.random.default_rng(0).standard_normal(patches.shape, np.float32))
    for sparsity in (2, 5, 10, 20):
        coder = Coder(
            start_dictionary(), Thresholds(CODING.first, last=CODING.last), max_atoms=sparsity
        )
        freedoms, ours = timed(code, patches, coder, jobs, repeats=3)
        _, theirs = timed(omp, patches, coder.atoms, sparsity, jobs, repeats=3)
        print_row(f"{freedoms.mean():.1f}", f"{theirs:.3f}", f"{ours:.3f}", f"{theirs / ours:.1f}")


def with_spams(patches, jobs, batches):
    options = {"K": ATOMS, "lambda1": PENALTY, "batchsize": 512, "verbose": False}
    return spams.trainDL(patches.T / np.float32(255), iter=batches, numThreads=jobs, **options).T


def with_scikit_learn(patches, jobs, batches):
    learner = MiniBatchDictionaryLearning(ATOMS, alpha=PENALTY, n_jobs=jobs, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        for batch in np.split(patches[: 256 * batches] / np.float32(255), batches):
            learner.partial_fit(batch)
    return learner.components_


def with_bksvd(patches, jobs, rounds):
    with threads(jobs):
        examples, start = as_examples(patches / UNIT), overcomplete_dct(ATOMS, 8)
        return learn_from(examples, start, TrainSettings(iterations=rounds)).atoms


def compare_learning(patches, held_out, jobs):
    def score(learner, data, budget, repeats=1):
        atoms, seconds = timed(learner, data, jobs, budget, repeats=repeats)
        return held_out_error(atoms, held_out, jobs), seconds

    ours = [score(with_bksvd, patches[:n], rounds, repeats=2) for n, rounds in BUDGETS]
    print_header(
        "Peer", "Its error", "Its time (s)", "bksvd's error", "Its time (s)", "Times as fast"
    )
    for name, learner, batches in (
        ("SPAMS, 100 batches of 512", with_spams, 100),
        ("SPAMS, 3000 batches of 512", with_spams, 3000),
        ("scikit-learn, 100 batches of 256", with_scikit_learn, 100),
    ):
        goal, theirs = score(learner, patches, batches)
        error, seconds = next((run for run in ours if run[0] <= goal), ours[-1])
        ratio = f"{theirs / seconds:.1f}" if error <= goal else "not reached"
        print_row(name, f"{goal:.3f}", f"{theirs:.2f}", f"{error:.3f}", f"{seconds:.2f}", ratio)
    print_row(
        "none: `train` until it converges", "", "", f"{ours[-1][0]:.3f}", f"{ours[-1][1]:.2f}", ""
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="clean PNG pictures")
    parser.add_argument("--jobs", type=int, default=granted_cpus())
    options = parser.parse_args()
    patches = sample(
        pictures_in(options.folder, grey=True), PATCHES + HELD_OUT, np.random.default_rng(0)
    )
    compare_coding(patches[:PATCHES], options.jobs)
    compare_learning(patches[:PATCHES], patches[PATCHES:], options.jobs)


if __name__ == "__main__":
    main()
