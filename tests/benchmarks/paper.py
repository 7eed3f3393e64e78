"""Rerun the paper's tables and figures: python -m tests.benchmarks.paper FOLDER [--only V 3 ...]

FOLDER holds the test pictures as PNG; the paper's are Barbara, Boat, Lena and Peppers at 512x512.
Each experiment's docstring, which is printed above its result, says what is assumed where the paper
is silent. All of them take about ten minutes of one core.
"""

import argparse
import inspect
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import skimage.data
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from skimage.metrics import structural_similarity

import bksvd_cli
from bksvd_cli.model.patches import Grid
from bksvd_cli.model.sparse.coding import code_plane
from bksvd_cli.model.sparse.dictionary import overcomplete_dct
from bksvd_cli.model.sparse.inference import Inference, PaperCoder
from bksvd_cli.model.sparse.learning import PAPER_CHUNK
from bksvd_cli.model.sparse.schedules import KSVD_ROUNDS, ROUNDS
from bksvd_cli.parallel import threads
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.train.trainer import learn_from
from bksvd_cli.settings import DenoiseSettings, Method, TrainSettings
from tests.benchmarks.measure import pictures_in, print_header, print_row, psnr, with_noise
from tests.scenes.planted import as_examples, as_rows, random_atoms, sparse_codes

SIGMAS = (5, 10, 15, 20, 25, 50)
MISSING = (25, 50, 75)
BUSIEST = 4096  # Patches taken from each training picture (Sec. VI-B).
CLEAN_LEVEL = 4  # Of 255: the least noise that they are coded at.
BUNDLED = (
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "coffee",
    "coins",
    "grass",
    "gravel",
    "rocket",
)

PUBLISHED = {  # The paper's BKSVD; for V to VII, the mean PSNR of its four pictures.
    "I": ((100, 100), (100, 99.87), (99.67, 98.5), (92, 70)),
    "II": (5.54, 10.39, 15.01, 19.55, 24.46, 46.80),
    "III": (0.86, 0.87, 0.91, 0.94, 0.94, 0.94, 0.95),
    "IV": (33.03, 32.20, 31.15, 29.83, 28.57, 23.88),
    "V": (38.15, 34.25, 32.19, 30.61, 29.42, 25.86),
    "VI": (39.69, 34.17, 28.60),
    "VII": (38.18, 33.07, 27.47),
    "VIII": (2843, 3603, 774, 894),
}


@dataclass(frozen=True, eq=False)
class Data:
    """Grey pictures by name, clean ones to learn from, and where figures go."""

    pictures: dict
    training: list
    output: Path

    @property
    def lena(self):
        """The name of the picture for experiments on one: Lena if she is there."""
        return next((name for name in self.pictures if "lena" in name.lower()), min(self.pictures))


def shrunk(picture, factor=2):
    image = Image.fromarray(picture.astype(np.uint8))
    size = (image.width // factor, image.height // factor)
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC), np.float32)


def patches_of(picture):
    return sliding_window_view(picture, (8, 8)).reshape(-1, 64)


def scores(clean, result):
    options = {"data_range": 255, "gaussian_weights": True, "use_sample_covariance": False}
    return psnr(clean, result), structural_similarity(clean, np.clip(result, 0, 255), **options)


def cpu_seconds(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def coefficients(coder, patches):
    """The posterior means, a chunk of patches at a time."""
    for first in range(0, len(patches), PAPER_CHUNK):
        yield coder.explain(as_rows(patches[first : first + PAPER_CHUNK])).posterior.means


def synthetic(patches, atoms, used):
    """A dictionary, codes and their patches, scaled so that the noise is 1% of a coefficient."""
    random = np.random.default_rng(0)
    dictionary, codes = random_atoms(random, atoms, 8), sparse_codes(random, patches, atoms, used)
    return dictionary, codes, (100 * codes @ dictionary).astype(np.float32)


@cache
def denoised(data, name, sigma, method, given=None):
    """A half-size picture's result, the noise found, and the share of non-zero coefficients."""
    noisy = with_noise(shrunk(data.pictures[name]), sigma, seed=sigma)
    series, _ = as_series(noisy)
    with threads(None):
        denoiser = Denoiser.fit(series, DenoiseSettings(method=Method(method), sigma=given))
        result = denoiser.restore(series.read(0)).pixels[..., 0]
    some = patches_of(noisy / denoiser.found.model.sigma)[::7]
    used = sum(map(np.count_nonzero, coefficients(denoiser.coders[0].coder, some)))
    return result, denoiser.sigma, used / len(some) / 256


@cache
def clean_dictionary(data, method):
    """Learned from each training picture's patches of highest variance."""
    every = map(patches_of, data.training)
    busiest = np.concatenate([rows[np.argsort(-rows.var(axis=1))[:BUSIEST]] for rows in every])
    examples = as_examples(busiest / CLEAN_LEVEL)
    settings = TrainSettings(method=Method(method), iterations=ROUNDS)
    with threads(None):
        return learn_from(examples, overcomplete_dct(256, 8), settings).atoms


@cache
def inpainted(data, name, percent, method, from_clean):
    """The truth, the damaged picture and the result. Each 8x8 block loses the same share."""
    clean = data.pictures[name] if from_clean else shrunk(data.pictures[name])
    rows, columns = (-(-side // 8) for side in clean.shape)
    lost = np.tile(np.arange(64) < 64 * percent // 100, (rows, columns, 1))
    blocks = np.random.default_rng(percent).permuted(lost, axis=2).reshape(rows, columns, 8, 8)
    mask = blocks.swapaxes(1, 2).reshape(8 * rows, -1)[: len(clean), : clean.shape[1]]
    dictionary = clean_dictionary(data, method) if from_clean else None
    damaged = clean * ~mask
    return clean, damaged, bksvd_cli.inpaint(damaged, mask, method=method, dictionary=dictionary)


def print_scores(label, method, rows, published=""):
    """A row of figures for each picture, PSNR first, and then their means."""
    cells = (
        " / ".join([f"{decibels:.2f}", *(f"{value:.3f}" for value in rest)])
        for decibels, *rest in (*rows, np.mean(rows, axis=0))
    )
    print_row(label, method, *cells, published)


def save(data, figure, number):
    data.output.mkdir(parents=True, exist_ok=True)
    path = data.output / f"figure_{number}.png"
    figure.savefig(path, dpi=128)
    print(f"\nWrote {path}")


def save_pictures(data, number, clean, panels):
    figure = Figure((4.2 * len(panels), 4.5), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set_title(f"{title}: {psnr(clean, picture):.2f} dB")
        axes.set_axis_off()
    save(data, figure, number)


def table_1(data):
    """Table I: % of 1500 synthetic patches in which at least 80% of the atoms are found.

    Assumed: 150 Gaussian atoms without a mean, Gaussian coefficients, and a noise level of 1% of
    those. An atom counts as found only if it is among the s largest coefficients.
    """
    print_header("s (%)", "Atoms", "sequential", "greedy", "Paper, optimal", "Paper, greedy")
    for percent, published in zip((3, 6, 10, 13), PUBLISHED["I"], strict=True):
        used, rates = int(150 * percent / 100 + 0.5), []
        atoms, codes, patches = synthetic(1500, 150, used)
        for method in (Method.SEQUENTIAL, Method.GREEDY):
            means = np.vstack(list(coefficients(PaperCoder(atoms, Inference(method)), patches)))
            largest = np.argsort(-np.abs(means[:, :150]))[:, :used]
            found = np.take_along_axis(codes * means[:, :150] != 0, largest, axis=1).sum(axis=1)
            rates.append(f"{100 * np.mean(found >= 0.8 * used):.2f}")
        print_row(percent, used, *rates, *published)


def table_2(data):
    """Table II: the noise that eq. 53 finds, on the runs of Table V. The paper's is for Lena."""
    runs = [*((name, "greedy") for name in data.pictures), (data.lena, "sequential")]
    print_header("Sigma", *map(", ".join, runs), "Paper")
    for sigma, published in zip(SIGMAS, PUBLISHED["II"], strict=True):
        found = (denoised(data, name, sigma, method)[1] for name, method in runs)
        print_row(sigma, *(f"{level:.2f}" for level in found), published)


def table_3(data):
    """Table III: mutual coherence of K atoms that `greedy` learns from 5000 patches.

    Assumed: the patches are drawn evenly from the training pictures.
    """
    print_header("K", "greedy", "Paper")
    for atoms, published in zip(range(64, 257, 32), PUBLISHED["III"], strict=True):
        trained = bksvd_cli.train(data.training, method="greedy", atoms=atoms, patches=5000)
        print_row(atoms, f"{trained.coherence:.2f}", published)


def table_4(data):
    """Table IV: Lena, denoised by 3 atoms of matching pursuit, with a dictionary of clean pictures.

    Assumed: half size, and the dictionary of Table VI.
    """
    print_header("Sigma", "greedy's dictionary", "Paper")
    # No noisy patch gets down to this level. Far lower, the coder would leave patches as they are.
    clean, omp = shrunk(data.pictures[data.lena]), Inference(Method.KSVD, noise=1.0)
    coder = PaperCoder(clean_dictionary(data, "greedy"), omp, max_atoms=3)
    for sigma, published in zip(SIGMAS, PUBLISHED["IV"], strict=True):
        result = code_plane(with_noise(clean, sigma, seed=sigma), coder, Grid(), weighted=False)
        print_row(sigma, f"{psnr(clean, result):.2f}", published)


def table_5(data):
    """Table V: denoising, as PSNR / SSIM / share of non-zero coefficients.

    Assumed: the pictures are halved by bicubic interpolation, the noise is not clipped and the
    result is, and SSIM has Gaussian weights. `greedy` is not told sigma.
    """
    print_header("Sigma", "Method", *data.pictures, "Mean", "Paper")
    truths = [shrunk(picture) for picture in data.pictures.values()]
    for sigma, published in zip(SIGMAS, PUBLISHED["V"], strict=True):
        blind = [denoised(data, name, sigma, "greedy") for name in data.pictures]
        found = dict(zip(data.pictures, (level for _, level, _ in blind), strict=True))
        rows = {
            "greedy": blind,
            "ksvd, eq. 53's sigma": [denoised(data, n, sigma, "ksvd", found[n]) for n in found],
            "ksvd, true sigma": [denoised(data, n, sigma, "ksvd", sigma) for n in found],
        }
        for method, runs in rows.items():
            figures = [
                (*scores(clean, result), share)
                for clean, (result, _, share) in zip(truths, runs, strict=True)
            ]
            print_scores(sigma, method, figures, published if method == "greedy" else "")


def tuned(data):
    """The default method on the pictures of Table V, as PSNR / SSIM. It is not told sigma."""
    print_header("Sigma", "Quality", *data.pictures, "Mean", "Paper")
    truths = [shrunk(picture) for picture in data.pictures.values()]
    for sigma, published in zip(SIGMAS, PUBLISHED["V"], strict=True):
        for quality in ("fast", "balanced"):
            figures = [
                scores(clean, bksvd_cli.denoise(with_noise(clean, sigma, sigma), quality=quality))
                for clean in truths
            ]
            print_scores(sigma, quality, figures, published)


def print_inpainting(data, table, from_clean):
    print_header("Missing (%)", "Method", *data.pictures, "Mean", "Paper")
    for percent, published in zip(MISSING, PUBLISHED[table], strict=True):
        for method in ("greedy", "ksvd"):
            runs = (inpainted(data, name, percent, method, from_clean) for name in data.pictures)
            figures = [scores(clean, result) for clean, _, result in runs]
            print_scores(percent, method, figures, published if method == "greedy" else "")


def table_6(data):
    """Table VI: inpainting at full size with a dictionary of clean pictures, as PSNR / SSIM.

    Assumed: the dictionary is learned at sigma 4, the pixels that were seen are kept, and the
    scores are over the whole picture.
    """
    print_inpainting(data, "VI", from_clean=True)


def table_7(data):
    """Table VII: inpainting with a dictionary of the damaged picture itself, as PSNR / SSIM.

    Assumed: half size, and otherwise as in Table VI.
    """
    print_inpainting(data, "VII", from_clean=False)


def table_8(data):
    """Table VIII: CPU seconds to learn from and denoise Lena at sigma 20, on one thread."""
    print_header("Size", "K", "greedy", "sequential", "ksvd", "Paper")
    cases = [(factor, atoms) for factor in (2, 4) for atoms in (256, 320)]
    for (factor, atoms), published in zip(cases, PUBLISHED["VIII"], strict=True):
        noisy = with_noise(shrunk(data.pictures[data.lena], factor), 20, seed=20)
        options = {"dictionary": overcomplete_dct(atoms, 8), "jobs": 1}
        seconds = []
        for method, rounds in (("greedy", ROUNDS), ("sequential", ROUNDS), ("ksvd", KSVD_ROUNDS)):
            options |= {"method": method, "iterations": rounds}
            bksvd_cli.denoise(noisy[:16, :16], method=method)  # Compiles.
            seconds.append(f"{cpu_seconds(bksvd_cli.denoise, noisy, **options):.1f}")
        print_row("x".join(map(str, noisy.shape)), atoms, *seconds, published)


def variational(data):
    """Sec. IV, for which the paper has no results: the middle 128x128 of Lena at sigma 25."""
    print_header("Method", "--update-coefficients", "PSNR", "CPU seconds")
    lena = data.pictures[data.lena]
    top, left = (max(side - 128, 0) // 2 for side in lena.shape)
    clean = lena[top : top + 128, left : left + 128]
    noisy = with_noise(clean, 25, seed=25)
    for method, refits in (("variational", False), ("greedy", False), ("greedy", True)):
        options = {"method": method, "update_coefficients": refits, "jobs": 1}
        bksvd_cli.denoise(noisy[:16, :16], iterations=1, **options)  # Compiles.
        start = time.process_time()
        decibels = psnr(clean, bksvd_cli.denoise(noisy, **options))
        print_row(method, refits, f"{decibels:.2f}", f"{time.process_time() - start:.1f}")


def figure_1(data):
    """Figure 1: CPU seconds to code as many synthetic patches as a picture has.

    Assumed: the data of Table I, with 5 atoms a patch.
    """
    methods, counts = (Method.SEQUENTIAL, Method.GREEDY), (128, 192, 256)
    print_header("Picture", "Method", *(f"K = {count}" for count in counts))
    figure = Figure((12, 4), layout="constrained")
    for axes, side in zip(figure.subplots(1, 3), (128, 256, 512), strict=True):
        seconds = {method: [] for method in methods}
        for count in counts:
            atoms, _, patches = synthetic((side - 7) ** 2, count, 5)
            for method in methods:
                chunks = coefficients(PaperCoder(atoms, Inference(method)), patches)
                next(coefficients(PaperCoder(atoms, Inference(method)), patches[:1]))  # Compiles.
                with threads(1):
                    seconds[method].append(cpu_seconds(sum, map(len, chunks)))
        for method, times in seconds.items():
            print_row(f"{side}x{side}", method, *(f"{value:.2f}" for value in times))
            axes.plot(counts, times, "o-", label=method)
        axes.set(title=f"{side}x{side}", xlabel="K", ylabel="CPU seconds", ylim=0, xticks=counts)
        axes.legend()
    save(data, figure, 1)


def figure_2(data):
    """Figure 2: the influence of K, learning from clean Lena at half size by `greedy`.

    Assumed: sigma is held at 5, for 8 rounds. The error is the residual's root mean square.
    """
    names, counts, rows = ("CPU seconds", "Error", "Atoms a patch"), range(64, 513, 32), []
    print_header("K", *names)
    lena = shrunk(data.pictures[data.lena])
    bksvd_cli.train(lena[:16, :16], method="greedy", iterations=1)  # Compiles.
    for count in counts:
        start = time.process_time()
        trained = bksvd_cli.train(lena, method="greedy", atoms=count, sigma=5, iterations=8, jobs=1)
        rows.append((time.process_time() - start, trained.errors[-1], trained.atoms_per_patch))
        print_row(count, *(f"{value:.2f}" for value in rows[-1]))
    figure = Figure((12, 4), layout="constrained")
    for axes, name, values in zip(figure.subplots(1, 3), names, np.transpose(rows), strict=True):
        axes.plot(counts, values, "o-")
        axes.set(xlabel="K", ylabel=name)
    save(data, figure, 2)


def figure_3(data):
    """Figure 3: Lena at sigma 20, from Table V."""
    clean = shrunk(data.pictures[data.lena])
    panels = {
        "noisy": with_noise(clean, 20, seed=20),
        "greedy": denoised(data, data.lena, 20, "greedy")[0],
        "ksvd": denoised(data, data.lena, 20, "ksvd", 20)[0],
    }
    save_pictures(data, 3, clean, panels)


def save_inpainting(data, number, from_clean):
    clean, damaged, greedy = inpainted(data, data.lena, 75, "greedy", from_clean)
    ksvd = inpainted(data, data.lena, 75, "ksvd", from_clean)[2]
    save_pictures(data, number, clean, {"75% missing": damaged, "greedy": greedy, "ksvd": ksvd})


def figure_4(data):
    """Figure 4: Lena with 75% missing, from Table VI."""
    save_inpainting(data, 4, from_clean=True)


def figure_5(data):
    """Figure 5: Lena with 75% missing, from Table VII."""
    save_inpainting(data, 5, from_clean=False)


TABLES = table_1, table_2, table_3, table_4, table_5, table_6, table_7, table_8
FIGURES = figure_1, figure_2, figure_3, figure_4, figure_5
EXPERIMENTS = dict(zip([*PUBLISHED, *"12345"], TABLES + FIGURES, strict=True))
EXPERIMENTS |= {"tuned": tuned, "variational": variational}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--training", help="clean PNG pictures (default: nine of scikit-image's)")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, help="default: all")
    parser.add_argument("--output", type=Path, default=Path("out/paper"), help="for the figures")
    options = parser.parse_args()
    names = [path.stem for path in sorted(options.folder.glob("*.png"))]
    pictures = dict(zip(names, pictures_in(options.folder, grey=True), strict=True))
    if options.training:
        training = pictures_in(options.training, grey=True)
    else:
        images = (Image.fromarray(getattr(skimage.data, name)()) for name in BUNDLED)
        training = [np.asarray(image.convert("L"), np.float32) for image in images]
    data = Data(pictures, training, options.output)
    for name in options.only or EXPERIMENTS:
        print(f"\n## {inspect.getdoc(EXPERIMENTS[name])}")
        EXPERIMENTS[name](data)


if __name__ == "__main__":
    main()
