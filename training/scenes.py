"""Clean scenes in colour: photographs, and what a set of photographs has too little of."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.Image import Resampling

from bksvd_cli.frames import Floats, Samples
from training.drawing import (
    LUMA,
    SIDE,
    Random,
    between,
    blur,
    chance,
    clouds,
    normal,
    resized,
    sampled,
)

Photos = Sequence[Samples]

LETTERS = list("eeettaaoinshrdlucmfwypvbgkq    ETAOIN0123456789.,")


def load_photos(folder: Path) -> list[Samples]:
    """Large pictures are listed more often, and charts, which are mostly flat, less."""
    photos = []
    for path in sorted([*folder.glob("*.jpg"), *folder.glob("*.png")]):
        pixels = np.asarray(Image.open(path).convert("RGB"))
        flat = np.mean(pixels[1:] == pixels[:-1]) > 0.55
        photos += [pixels] * (1 if flat else 8 if pixels.size > 1.5e6 else 4)
    return photos


def photograph(random: Random, photos: Photos, *, soft: bool = False) -> Floats:
    """`soft` is as a camera sees at full size; otherwise it is mostly reduced, and sharp."""
    pixels = photos[int(random.integers(len(photos)))]
    enlarged = chance(random, 0.45 if soft else 0.05)
    side = SIDE / random.uniform(1, 2) if enlarged else SIDE * between(random, 1, 3)
    side = min(int(side), *pixels.shape[:2])
    top, left = (random.integers(length - side + 1) for length in pixels.shape[:2])
    method = Resampling.LANCZOS if chance(random, 0.7) else Resampling.BICUBIC
    if side > SIDE and chance(random, 0.3):
        method = (
            Resampling.NEAREST if side > 1.25 * SIDE and chance(random, 0.6) else Resampling.BOX
        )
    image = resized(pixels[top : top + side, left : left + side], SIDE, method).clip(0, 255)
    if chance(random, 0.15):
        image = image[..., random.permutation(3)]
    if chance(random, 0.4):
        image = 255 * (image / 255) ** between(random, 0.7, 1.5)
    if chance(random, 0.25):
        image += random.uniform(0.3, 2) * (image - blur(image, random.uniform(0.5, 1.2)))
    return (255 - image if chance(random, 0.04) else image).clip(0, 255)


def busy(random: Random, photos: Photos) -> Floats:
    """Gravel, foliage or fur: of several photographs, the one that looks most like noise."""

    def quietest_part(image: Floats) -> float:
        steps = np.abs(np.diff(image[..., 1], axis=0, append=0))
        return float(np.quantile(steps.reshape(8, SIDE // 8, 8, -1).mean(axis=(1, 3)), 0.3))

    return max((photograph(random, photos) for _ in range(8)), key=quietest_part)


def dead_leaves(random: Random, photos: Photos) -> Floats:
    """Discs or bars of all sizes, one over another."""
    colours = photos[int(random.integers(len(photos)))].reshape(-1, 3)
    canvas, least = Image.new("RGB", (2 * SIDE, 2 * SIDE), "grey"), random.uniform(2.5, 16)
    pen, thickness = ImageDraw.Draw(canvas), random.choice([0, 0.25, 1])
    count = int((2 * SIDE / least) ** 2 / 4)
    radii = np.minimum(least / np.sqrt(random.random(count) + 1e-6), SIDE)
    tips = 1.5 * radii * np.exp(1j * random.uniform(0, np.pi, count))
    places, fills = random.uniform(0, 2 * SIDE, (count, 2)), random.choice(colours, count)
    for (x, y), radius, tip, fill in zip(places.tolist(), radii, tips, fills.tolist(), strict=True):
        if thickness:
            ends = x - tip.real, y - tip.imag, x + tip.real, y + tip.imag
            pen.line(ends, tuple(fill), int(radius * thickness) + 1)
        else:
            pen.circle((x, y), radius, tuple(fill))
    return blur(np.asarray(canvas.reduce(2)), random.uniform(0.2, 1))


def texture(random: Random, photos: Photos) -> Floats:
    """Cloth, or sand lit from one side: fine detail all over, and nearly all in brightness."""
    if chance(random, 0.4):
        rows, columns = np.ogrid[:SIDE, :SIDE]
        waves = random.uniform(-2, 2, (random.integers(1, 3), 2))
        bend = random.uniform(0, 8)
        detail = np.sum(
            [np.sin(a * rows + b * columns + bend * clouds(random, 3)) for a, b in waves], 0
        )
    else:
        grains = blur(normal(random, SIDE, SIDE), random.uniform(0.6, 2))
        grains = np.tanh(grains / grains.std() * random.uniform(0.5, 3) + random.normal())
        shadows = np.roll(grains, 1, random.integers(2)) * random.random()
        detail = (shadows - grains) * np.exp(0.3 * clouds(random, 1))
    base = blur(photograph(random, photos), random.uniform(1, 12))
    return (base * (1 + random.uniform(0.05, 0.3) * detail[..., None] / detail.std())).clip(0, 255)


def pattern(random: Random, photos: Photos) -> Floats:
    """A colour mosaic, a grating or a halftone screen: regular, and all of it picture."""
    image = photograph(random, photos)
    if chance(random, 0.3):
        return np.dstack([sampled(image * [random.uniform(0.4, 1), 1, random.uniform(0.4, 1)])] * 3)
    angle = random.choice([0, np.pi / 2, random.uniform(0, np.pi)])
    rows, columns = np.ogrid[:SIDE, :SIDE]
    phases = (columns + 1j * rows) * np.exp(1j * angle) * 2 * np.pi / random.uniform(2.2, 9)
    wave = np.cos(phases.real) * (np.cos(phases.imag) if chance(random, 0.4) else 1)
    return 0.65 * image * (1 + random.uniform(0.1, 0.5) * wave[..., None])


def page(random: Random, photos: Photos) -> Floats:
    """Type on paper, perhaps with a picture."""
    paper, ink = int(min(random.uniform(190, 280), 255)), int(random.uniform(0, 90))
    if chance(random, 0.2):
        paper, ink = ink, paper
    zoom = int(random.integers(1, 3))  # 1 is as a screen shows it.
    sheet, size = Image.new("L", (zoom * SIDE,) * 2, paper), int(zoom * between(random, 7, 36))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(size)
    for top in range(0, zoom * SIDE, int(size * random.uniform(1.1, 1.8))):
        line = "".join(random.choice(LETTERS, 5 * SIDE // size))
        pen.text((random.uniform(0, 60), top), line, ink, font)
    sheet = sheet.rotate((zoom - 1) * random.normal(), Resampling.BICUBIC, fillcolor=paper)
    image = blur(np.asarray(sheet.reduce(zoom)), random.uniform(0.1, 0.5 * zoom))[..., None]
    inks = 1 - chance(random, 0.4) * random.uniform(0, 0.7, 3)
    image = (paper + (image - paper) * inks).astype(np.float32)
    if chance(random, 0.4):
        corner = np.s_[: SIDE // 2, SIDE // 3 :]
        image[corner] = photograph(random, photos)[corner]
    return image


def _points(random: Random, heights: Samples, width: float) -> Floats:
    """Points of light that fall between pixels, through a blur of `width`."""
    fine = np.zeros((2 * SIDE, 2 * SIDE), np.float32)
    np.add.at(fine, tuple(random.integers(2 * SIDE, size=(2, len(heights)))), heights)
    return 4 * resized(blur(fine, 2 * width), SIDE, Resampling.BOX)[..., 0]


def micrograph(random: Random, photos: Photos) -> Floats:
    """Filaments, spots and a photograph's ridges, through a microscope's blur."""
    layers = []
    if chance(random, 0.6):
        canvas, bend = Image.new("F", (2 * SIDE, 2 * SIDE)), random.uniform(0.02, 0.4)
        for _ in range(int(between(random, 8, 320))):
            turns = (
                random.uniform(0, 7) + random.normal(0, bend, int(between(random, 4, 100))).cumsum()
            )
            path = random.uniform(0, 2 * SIDE, 2) + 4 * np.c_[np.cos(turns), np.sin(turns)].cumsum(
                0
            )
            glow, thickness = random.lognormal(0, 0.6), int(random.integers(1, 5))
            ImageDraw.Draw(canvas).line(path.ravel().tolist(), glow, thickness)
        layers.append(np.asarray(canvas.reduce(2)))
    if chance(random, 0.5):
        heights = random.lognormal(0, 0.7, int(between(random, 15, 2000)))
        layers.append(_points(random, heights, random.uniform(0.25, 2)))
    if not layers or chance(random, 0.6):
        grey = photograph(random, photos) @ LUMA
        ridges = np.maximum(grey - blur(grey, between(random, 2, 20)), 0)
        layers.append(ridges if chance(random, 0.6) else grey**2)
    tops = [np.quantile(layer, 0.995) + 1e-3 * layer.max() + 1e-9 for layer in layers]
    light = np.tensordot(random.uniform(0.3, 1, len(tops)) / tops, layers, 1)
    light = blur(
        light / (1 + np.exp(random.uniform(0, 4) * clouds(random, 2.5))), random.uniform(0.6, 2)
    )
    light += random.random() * blur(light, random.uniform(3, 15)) + between(random, 0.002, 0.1)
    return np.dstack([light * 200 / np.quantile(light, 0.999)] * 3)


def sky(random: Random, photos: Photos) -> Floats:
    """Stars of all magnitudes before a nebula. The brightest lie far above 255."""
    width = random.uniform(0.65, 2.25)
    heights = np.minimum(random.pareto(0.9, int(between(random, 20, 4000))) + 0.3, 3000)
    heights *= between(random, 1, 1000) if chance(random, 0.2) and len(heights) < 300 else 1
    stars = _points(random, heights * 2 * np.pi * width**2 * between(random, 1, 20), width)
    nebula = between(random, 0.5, 30) * np.exp(0.6 * clouds(random, random.uniform(1.4, 2.2)))
    return np.dstack([60 + stars + 0.2 * blur(stars, 2.3 * width) + nebula] * 3)


SCENES = {
    photograph: 0.655,
    busy: 0.09,
    dead_leaves: 0.02,
    texture: 0.04,
    pattern: 0.015,
    page: 0.04,
    micrograph: 0.09,
    sky: 0.05,
}
