"""The blind default on real and shaped noise, the estimator's error, and what it costs.

The folder holds camera/, cc15/, fmd/, set12/, kodak24/ and astro/. With --peers, bm3d runs too,
which takes far longer; --every thins the synthetic sets.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from bksvd_cli import denoise, estimate_noise
from bksvd_cli.model.cells import apart, interleaved
from bksvd_cli.model.noise.curve import Curve
from tests.benchmarks.measure import (
    pictures_in,
    print_header,
    print_row,
    psnr,
    timed,
    with_noise,
)
from tests.scenes.noisy import as_bytes, as_jpeg

COUNTS = Curve((0.0,), (0.0,), 1.0)
REAL_SETS = {
    "camera": ("*_real.*", "*_mean.*"),
    "cc15": ("*_real.png", "*_mean.png"),
    "fmd": ("*_noisy*", "*_gt*"),
}
STEPS = {
    "fast": {"quality": "fast"},
    "--no-refine": {"no_refine": True},
    "balanced": {},
    "best": {"quality": "best"},
}
FILTERS, READ_NOISE = (0.5, 1, 0.6), 2.0  # Of a mosaic: each colour's share, and electrons.
JPEG_SIGMAS = (17, 19, 21)  # The peer's best is among these.
JPEG_CENTRE = np.s_[150:350, 150:350]  # Scored alone, since the peer is slow on colour.
FLAT_LEVELS = (0.1, 0.3, 1, 3, 10, 50)  # Photons a pixel.
STAR_RADIUS, SKY_RADIUS = 5, 12
BRIGHT_STAR = 20  # A peak this many times the noise above the sky.


def pairs_in(folder, noisy, clean):
    files = zip(sorted(folder.glob(noisy)), sorted(folder.glob(clean)), strict=True)
    return [[np.asarray(Image.open(path)) for path in pair] for pair in files]


def mean_psnr(pairs, restore, part=...):
    return np.mean([psnr(clean[part], restore(noisy)) for noisy, clean in pairs])


def blurred(noise):
    return ndimage.gaussian_filter(noise, 1, mode="wrap")


def blur_kernel():
    kernel = blurred(np.pad([[1.0]], 7))
    return kernel / np.linalg.norm(kernel)


def with_blurred_noise(clean, sigma, seed):
    noise = blurred(with_noise(np.zeros_like(clean), 1, seed))
    return clean + sigma * noise / noise.std()


def real(data, _, __):
    print_header("Real noise", "Input", *STEPS, "Most lost to the refiner", "In the 90% interval")
    for name, patterns in REAL_SETS.items():
        scores, covered = [], []
        for noisy, clean in pairs_in(data / name, *patterns):
            results = [noisy * 1.0, *(denoise(noisy, **options) for options in STEPS.values())]
            scores.append([psnr(clean, each) for each in results])
            result, std = denoise(noisy, return_std=True)
            covered.append(np.mean(np.abs(result - clean) <= 1.645 * std))
        _, _, unrefined, refined, _ = np.transpose(scores)
        means = (f"{score:.3f}" for score in np.mean(scores, axis=0))
        print_row(name, *means, f"{max(unrefined - refined):.2f}", f"{np.mean(covered):.0%}")


def mosaics(data, every, bm3d):
    """bm3d gets the four sub-images, stabilised with the true noise."""
    print_header("Mosaics of Kodak24: peak", "Input", "Blind", "bm3d, told the noise")
    curve = Curve((-(READ_NOISE**2),), (0.0,), 1.0)
    for peak in (100, 1000):
        scores = []
        for seed, picture in enumerate(pictures_in(data / "kodak24")[::every]):
            light, random = peak * np.square(picture / 255) * FILTERS, np.random.default_rng(seed)
            clean = interleaved(apart(light)[np.arange(4), ..., [0, 1, 1, 2]])
            noisy = random.normal(random.poisson(clean), READ_NOISE)
            results = [noisy, denoise(noisy)]
            if bm3d:
                parts = [
                    curve.expected(bm3d.bm3d(part, 1)) for part in apart(curve.stabilise(noisy))
                ]
                results.append(interleaved(np.array(parts)))
            scores.append([psnr(clean * 255 / peak, each * 255 / peak) for each in results])
        print_row(peak, *(f"{score:.2f}" for score in np.mean(scores, axis=0)))


def shaped(data, every, bm3d):
    print_header("Synthetic noise", "Blind", "bm3d, told the noise")

    def row(name, pairs, peers, part=...):
        ours = mean_psnr(pairs, lambda noisy: denoise(noisy)[part], part)
        theirs = f"{max(mean_psnr(pairs, peer, part) for peer in peers):.2f}" if bm3d else ""
        print_row(name, f"{ours:.2f}", theirs)

    grey, colour = pictures_in(data / "set12")[::every], pictures_in(data / "kodak24")[::every]
    for peak in (4, 20, 100):

        def anscombe(noisy, gain=255 / peak):
            return gain * COUNTS.expected(bm3d.bm3d(COUNTS.stabilise(noisy / gain), 1))

        random = np.random.default_rng(peak)
        pairs = [(random.poisson(clean * peak / 255) * 255 / peak, clean) for clean in grey]
        row(f"Set12, Poisson, peak {peak}", pairs, [anscombe])
    for sigma in (5, 10, 25):

        def with_spectrum(noisy, sigma=sigma):
            power = np.abs(np.fft.fft2(blur_kernel() * sigma / 255, noisy.shape)) ** 2 * noisy.size
            return 255 * bm3d.bm3d(noisy / 255, power)

        pairs = [(with_blurred_noise(clean, sigma, seed), clean) for seed, clean in enumerate(grey)]
        row(f"Set12, blurred by 1 pixel, sigma {sigma}", pairs, [with_spectrum])
    for quality in (75, 90):
        pairs = [(as_jpeg(with_noise(c, 15, seed), quality), c) for seed, c in enumerate(colour)]
        peers = [lambda n, s=s: bm3d.bm3d_rgb(n[JPEG_CENTRE] * 1.0, s) for s in JPEG_SIGMAS]
        row(f"Kodak24, sigma 15, JPEG {quality}", pairs, peers, JPEG_CENTRE)


def white(data, every, _):
    print_header("White noise", "Sigma", "Error", "Error in 8 bits", "Blind costs", "In 8 bits")
    for name in ("set12", "kodak24"):
        pictures = pictures_in(data / name)
        for sigma in (5, 10, 15, 25, 50):
            errors, costs = [], []
            for stored in (np.asarray, as_bytes):
                pairs = [(stored(with_noise(c, sigma, seed)), c) for seed, c in enumerate(pictures)]
                found = np.array([estimate_noise(noisy).sigma for noisy, _ in pairs])
                errors.append(f"{np.mean(np.abs(found / sigma - 1)):.1%}")
                costs.append(
                    blind_cost(pairs[:: 1 if name == "set12" else 4 * every], sigma)
                    if sigma >= 10
                    else ""
                )
            print_row(name, sigma, *errors, *costs)


def blind_cost(pairs, sigma):
    given = mean_psnr(pairs, lambda noisy: denoise(noisy, sigma=sigma))
    return f"{given - mean_psnr(pairs, denoise):.2f} dB"


def harm(data, _, __):
    print_header("Do no harm", "Result")
    for name, grey in (("kodak24", False), ("kodak24", True), ("set12", True)):
        pictures = pictures_in(data / name, grey)
        errors = np.array([np.mean(np.square(denoise(as_bytes(each)) - each)) for each in pictures])
        scores = 10 * np.log10(255**2 / np.maximum(errors, 1 / 12))  # Less is lost in rounding.
        figures = f"{scores.mean():.1f} dB from the input, at least {scores.min():.1f}"
        print_row(f"Clean {name}{', grey' * grey}", figures)
    random, shifts = np.random.default_rng(0), []
    for level in FLAT_LEVELS:
        counts = random.poisson(level, (256, 256))
        shifts.append(abs(denoise(counts).mean() / counts.mean() - 1))
    print_row("Flat fields of 0.1 to 50 photons", f"mean within {max(shifts):.2%}")
    for path in sorted((data / "astro").glob("*.fits")):
        if not len(changes := np.abs(flux_changes(path))):
            continue
        print_row(
            f"{len(changes)} bright stars of {path.stem}",
            f"flux within {np.median(changes):.2%} at the median, {changes.max():.2%} at most",
        )


def flux_changes(path):
    """Aperture sums over the same sky level, after denoising as a share of before."""
    from astropy.io import fits

    image = fits.getdata(path).astype(float)
    model, result = estimate_noise(image), denoise(image)
    side = 2 * SKY_RADIUS + 1
    distance = np.hypot(*(np.indices((side, side)) - SKY_RADIUS))
    star, sky = distance <= STAR_RADIUS, distance > SKY_RADIUS - 3
    peaks = (image == ndimage.maximum_filter(image, side))[
        SKY_RADIUS:-SKY_RADIUS, SKY_RADIUS:-SKY_RADIUS
    ]
    changes = []
    for top, left in np.argwhere(peaks):
        before, after = (plane[top : top + side, left : left + side] for plane in (image, result))
        above = before - np.median(before[sky])
        if above[SKY_RADIUS, SKY_RADIUS] > BRIGHT_STAR * model.sigma:
            changes.append(np.sum(after[star] - before[star]) / above[star].sum())
    return changes


def cost(data, _, __):
    print_header(
        "Noise", "Estimate, 1 megapixel", "Its share of denoising 512x512", "Of 1 megapixel"
    )
    clean = pictures_in(data / "set12")[-1]
    camera, _ = pairs_in(data / "cc15", "*_real.png", "*_mean.png")[-1]
    for name, noisy in (
        ("white, grey", with_noise(clean, 25, 0)),
        ("Poisson, grey", np.random.default_rng(0).poisson(clean / 5)),
        ("blurred, grey", with_blurred_noise(clean, 10, 0)),
        ("camera, colour", camera),
    ):
        large = np.concatenate([np.concatenate([noisy] * 2)] * 2, axis=1)
        (small, small_whole), (estimate, whole) = (
            [timed(function, image, repeats=3)[1] for function in (estimate_noise, denoise)]
            for image in (noisy, large)
        )
        print_row(
            name, f"{estimate:.3f} s", f"{small / small_whole:.0%}", f"{estimate / whole:.0%}"
        )


def main():
    tables = {table.__name__: table for table in (real, shaped, mosaics, white, harm, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--every", type=int, default=3)
    parser.add_argument("--peers", action="store_true")
    arguments, bm3d = parser.parse_args(), None
    if arguments.peers:
        import bm3d

        np.trapz = np.trapezoid  # bm3d's code for a spectrum calls it by its old name.
    for name in arguments.only:
        tables[name](arguments.data, arguments.every, bm3d)


if __name__ == "__main__":
    main()
