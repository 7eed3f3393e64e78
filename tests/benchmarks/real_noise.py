"""The blind default on real and shaped noise, the estimator's error, and what it costs.

The folder holds cc15/, fmd/, set12/, kodak24/ and astro/. With --peers, bm3d runs too, which takes
far longer; --every thins the synthetic sets.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from bksvd_cli import denoise, estimate_noise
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
    print_header("Real noise", "Input", "fast", "balanced", "best", "Within 1.645 deviations")
    for name, *patterns in (("cc15", "*_real.png", "*_mean.png"), ("fmd", "*_noisy*", "*_gt*")):
        pairs = pairs_in(data / name, *patterns)
        scores, covered = [], []
        for noisy, clean in pairs:
            result, deviation = denoise(noisy, return_std=True)
            results = (
                noisy * 1.0,
                denoise(noisy, quality="fast"),
                result,
                denoise(noisy, quality="best"),
            )
            scores.append([psnr(clean, each) for each in results])
            covered.append(np.mean(np.abs(result - clean) <= 1.645 * deviation))
        print_row(name, *(f"{s:.2f}" for s in np.mean(scores, axis=0)), f"{np.mean(covered):.0%}")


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
                costs.append(blind_cost(pairs[:: 4 * every], sigma) if sigma >= 15 else "")
            print_row(name, sigma, *errors, *costs)


def blind_cost(pairs, sigma):
    given = mean_psnr(pairs, lambda noisy: denoise(noisy, sigma=sigma))
    return f"{given - mean_psnr(pairs, denoise):.2f} dB"


def harm(data, _, __):
    print_header("Do no harm", "Result")
    scores = [psnr(clean, denoise(as_bytes(clean))) for clean in pictures_in(data / "kodak24")]
    print_row(
        "Clean Kodak24", f"{np.mean(scores):.1f} dB from the input, at least {min(scores):.1f}"
    )
    random, shifts = np.random.default_rng(0), []
    for level in FLAT_LEVELS:
        counts = random.poisson(level, (256, 256))
        shifts.append(abs(denoise(counts).mean() / counts.mean() - 1))
    print_row("Flat fields of 0.1 to 50 photons", f"mean within {max(shifts):.2%}")
    for path in sorted((data / "astro").glob("*.fits")):
        changes = np.abs(flux_changes(path))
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
    print_header("Noise", "Estimate, 1 megapixel", "Blind over sigma given")
    clean = pictures_in(data / "set12")[-1]
    camera, _ = pairs_in(data / "cc15", "*_real.png", "*_mean.png")[-1]
    for name, noisy in (
        ("white, grey", with_noise(clean, 25, 0)),
        ("Poisson, grey", np.random.default_rng(0).poisson(clean / 5)),
        ("blurred, grey", with_blurred_noise(clean, 10, 0)),
        ("camera, colour", camera),
    ):
        large = np.concatenate([np.concatenate([noisy] * 2)] * 2, axis=1)
        model, estimate = timed(estimate_noise, large, repeats=3)
        full = timed(denoise, noisy, repeats=3)[1]
        plain = timed(denoise, noisy, sigma=model.sigma, repeats=3)[1]
        print_row(name, f"{estimate:.3f} s", f"{full / plain:.2f}")


def main():
    tables = {table.__name__: table for table in (real, shaped, white, harm, cost)}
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
