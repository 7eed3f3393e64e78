"""Coding and learning beside SPAMS and scikit-learn, in CPU seconds.

A dictionary's error is the root mean square residual of OMP, in units of 0 to 255. `train` starts
from the pictures, so its time includes measuring their noise and sampling them. The peers are
handed as many patches as it samples.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import spams
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import MiniBatchDictionaryLearning

from bksvd_cli import train
from bksvd_cli.model.presets import CODING
from bksvd_cli.model.sparse.coding import CHUNK, Coder, Thresholds
from bksvd_cli.model.sparse.dictionary import start_dictionary
from bksvd_cli.parallel import ordered_map, threads
from tests.benchmarks.measure import pictures_in, print_header, print_row
from tests.scenes.planted import as_rows

PATCHES, HELD_OUT, ATOMS = 200_000, 50_000, 256
SPARSITIES = (2, 5, 10)
PENALTY = 0.1  # The peers' weight on the l1 norm, for pixels from 0 to 1.


def timed(function, *arguments, repeats=1):
    """The result, and the least CPU time of some calls."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments)
        seconds.append(time.process_time() - start)
    return result, min(seconds)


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


def error(atoms, patches, sparsity, jobs):
    atoms = (atoms / np.linalg.norm(atoms, axis=1, keepdims=True)).astype(np.float32)
    return np.sqrt(np.mean(np.square(patches - omp(patches, atoms, sparsity, jobs).T @ atoms)))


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


def with_bksvd(pictures, jobs, rounds):
    return train(pictures, atoms=ATOMS, patches=PATCHES, iterations=rounds, jobs=jobs).atoms


def compare_learning(pictures, patches, own, unseen, jobs):
    """`own` are further patches of the pictures, and `unseen` are those of other pictures."""
    with_bksvd(pictures[0], jobs, 1)  # Loads the kernels.
    learners = {
        "`train`": partial(with_bksvd, pictures, jobs, None),
        "`train --iterations 4`": partial(with_bksvd, pictures, jobs, 4),
        "SPAMS, 100 batches of 512": partial(with_spams, patches, jobs, 100),
        "SPAMS, 1600 batches of 512": partial(with_spams, patches, jobs, 1600),
        "scikit-learn, 100 batches of 256": partial(with_scikit_learn, patches, jobs, 100),
    }
    columns = (f"Unseen, {sparsity} atoms" for sparsity in SPARSITIES)
    print_header("Learner", "Time (s)", "Own pictures, 5 atoms", *columns)
    for name, learner in learners.items():
        atoms, seconds = timed(learner)
        errors = error(atoms, own, 5, jobs), *(error(atoms, unseen, n, jobs) for n in SPARSITIES)
        print_row(name, f"{seconds:.2f}", *(f"{value:.3f}" for value in errors))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="clean PNG pictures to learn from")
    parser.add_argument("--unseen", help="others to score on (default: every third of the folder)")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    pictures, random = pictures_in(options.folder, grey=True), np.random.default_rng(0)
    if options.unseen:
        others = pictures_in(options.unseen, grey=True)
    elif len(pictures) > 1:
        others = pictures[::3]
        del pictures[::3]
    else:
        parser.error("give more than one picture, or --unseen")
    patches, own = np.split(sample(pictures, PATCHES + HELD_OUT, random), [PATCHES])
    compare_coding(patches, options.jobs)
    compare_learning(pictures, patches, own, sample(others, HELD_OUT, random), options.jobs)


if __name__ == "__main__":
    main()
