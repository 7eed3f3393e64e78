"""Inpainting beside OpenCV's FSR and Telea, and scikit-image's biharmonic."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import bm3d
import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage.restoration import inpaint_biharmonic

from bksvd_cli import inpaint
from bksvd_cli.settings import Quality
from tests.benchmarks.commands import command, seconds_of
from tests.benchmarks.measure import pictures_in, print_header, print_row, psnr, timed, with_noise
from tests.benchmarks.uncertainty import calibration

SIGMA = 15
LARGE = (4000, 6000)
LETTERS = list("abcdefghijklmnopqrstuvwxyzABCDEFG   ")
COPY_SCRIPT = "import sys, PIL.Image as Image; Image.open(sys.argv[1]).save(sys.argv[2])"


def scattered(share, shape, seed):
    return np.random.default_rng(seed).random(shape) < share


def text(shape, seed):
    """Lines of type 18, 24 or 32 pixels high, in turn plain and bold."""
    random, sheet, size = (
        np.random.default_rng(seed),
        Image.new("L", shape[::-1]),
        (18, 24, 32)[seed % 3],
    )
    for top in range(4, shape[0], size * 3 // 2):
        line, font = "".join(random.choice(LETTERS, 90)), ImageFont.load_default(size)
        ImageDraw.Draw(sheet).text((2, top), line, 255, font, stroke_width=seed % 2)
    return np.array(sheet) > 40


def scratches(shape, seed):
    """Straight lines, 2 to 7 pixels wide."""
    random, sheet = np.random.default_rng(seed), Image.new("L", shape[::-1])
    for _ in range(shape[0] // 40):
        ends = (random.random((2, 2)) * shape[::-1]).ravel().tolist()
        ImageDraw.Draw(sheet).line(ends, 255, int(random.integers(2, 8)))
    return np.array(sheet) > 0


def holes(side, shape, seed):
    """Squares on a jittered grid."""
    random, mask = np.random.default_rng(seed), np.zeros(shape, bool)
    rows, columns = (range(side * 3 // 4, n - side * 3 // 2, side * 5 // 2) for n in shape)
    for row in rows:
        for column in columns:
            top, left = np.add((row, column), random.integers(0, 8, 2))
            mask[top : top + side, left : left + side] = True
    return mask


MASKS = {
    "50% missing": partial(scattered, 0.5),
    "75% missing": partial(scattered, 0.75),
    "text": text,
    "scratches": scratches,
    "32-pixel holes": partial(holes, 32),
    "64-pixel holes": partial(holes, 64),
}


def biharmonic(image, mask):
    return inpaint_biharmonic(image, mask, channel_axis=-1 if image.ndim == 3 else None)


def telea(image, mask):
    return cv2.inpaint(image.astype(np.uint8), mask.astype(np.uint8), 3, cv2.INPAINT_TELEA)


def fsr_fast(image, mask):
    result, seen = np.zeros(image.shape, np.uint8), ~mask * np.uint8(255)
    cv2.xphoto.inpaint(image.astype(np.uint8), seen, result, cv2.xphoto.INPAINT_FSR_FAST)
    return result


def biharmonic_then_bm3d(image, mask):
    return (bm3d.bm3d if image.ndim == 2 else bm3d.bm3d_rgb)(biharmonic(image, mask), SIGMA)


def cell(method, pictures, mask_of, *, whole, sigma=0):
    """Mean PSNR, over the whole picture or on the masked pixels, and the mean time."""
    scores = []
    for seed, clean in enumerate(pictures):
        mask = mask_of(clean.shape[:2], seed)
        damaged = with_noise(clean, sigma, len(pictures) + seed)
        damaged[mask] = 0
        result, seconds = timed(method, damaged, mask)
        where = ... if whole else mask
        scores.append((psnr(clean[where], result[where]), seconds))
    return "{:.2f} ({:.2f} s)".format(*np.mean(scores, axis=0))


def quality(pictures, masks):
    peers = {"biharmonic": biharmonic, "Telea": telea, "FSR fast": fsr_fast}
    methods = peers | {level: partial(inpaint, quality=level) for level in Quality}
    print_header("dB (time)", *methods)
    for name, mask_of in masks.items():
        whole = "missing" in name
        print_row(name, *(cell(m, pictures, mask_of, whole=whole) for m in methods.values()))


def noisy(pictures):
    methods = {"biharmonic, then bm3d": biharmonic_then_bm3d}
    methods |= {level: partial(inpaint, quality=level, denoise=True) for level in Quality}
    print_header("dB (time)", *methods)
    half = MASKS["50% missing"]
    cells = (cell(m, pictures, half, whole=True, sigma=SIGMA) for m in methods.values())
    print_row(f"50% missing, sigma {SIGMA}", *cells)


def deviation(pictures, masks):
    print_header("Mask", "Quality", "Within 1.645", "Real / predicted, by tenth", "Extra time")
    for name, mask_of in masks.items():
        for level in Quality if name == "50% missing" else [Quality.BALANCED]:
            errors, deviations, plain, mapped = [], [], 0, 0
            for seed, clean in enumerate(pictures):
                mask = mask_of(clean.shape[:2], seed)
                plain += timed(inpaint, clean, mask, quality=level)[1]
                (result, std), seconds = timed(inpaint, clean, mask, quality=level, return_std=True)
                errors.append((result - clean)[mask])
                deviations.append(std[mask])
                mapped += seconds
            print_row(name, level, *calibration(errors, deviations), f"{mapped / plain - 1:.0%}")


def large(pictures):
    """The command on 24 megapixels of colour: the pictures, enlarged twice, with a little grain."""
    print_header("PNG of 24 megapixels", "Seconds", "Empty mask", "Pillow's read and write")
    tiles = [
        Image.fromarray(p.astype(np.uint8)).convert("RGB").resize((1000, 1000)) for p in pictures
    ]
    rows, columns = (range(side // 1000) for side in LARGE)
    scene = np.vstack([np.hstack([tiles[(5 * i + j) % len(tiles)] for j in columns]) for i in rows])
    with tempfile.TemporaryDirectory() as scratch:
        source, mask, target = (Path(scratch, name) for name in ("in.png", "mask.png", "out.png"))
        Image.fromarray(with_noise(scene, 2, 0).clip(0, 255).astype(np.uint8)).save(
            source, compress_level=1
        )

        def seconds_for(width, count):
            sheet = Image.new("L", LARGE[::-1])
            for line in range(count):
                ends = (0, 300 + 500 * line, LARGE[1], 3500 - 400 * line)
                ImageDraw.Draw(sheet).line(ends, 255, width)
            sheet.save(mask)
            return np.mean(sheet) / 255, command("inpaint", source, "--mask", mask, "-o", target)

        empty = seconds_for(0, 0)[1]
        copy = seconds_of("-c", COPY_SCRIPT, source, Path(scratch, "copy.png"))
        for width, count in ((18, 1), (9, 2), (3, 7)):
            share, seconds = seconds_for(width, count)
            name = f"{count} x {width} pixels wide, {share:.2%}"
            print_row(name, *(f"{value:.1f}" for value in (seconds, empty, copy)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--tables", nargs="+", default=["quality", "noisy", "deviation", "large"])
    parser.add_argument("--masks", nargs="+", choices=MASKS, default=list(MASKS), metavar="NAME")
    arguments = parser.parse_args()
    pictures = pictures_in(arguments.folder)
    inpaint(
        pictures[0][:64, :64], scattered(0.5, (64, 64), 0), denoise=True, sigma=SIGMA
    )  # Compiles.
    masks = {name: MASKS[name] for name in arguments.masks}
    tables = {
        "quality": partial(quality, masks=masks),
        "noisy": noisy,
        "deviation": partial(deviation, masks=masks),
        "large": large,
    }
    for table in arguments.tables:
        tables[table](pictures)
