"""Training pairs: a clean scene, and the same as a sensor, camera or scanner would spoil it."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np
from PIL.Image import Resampling

from bksvd_cli.frames import Floats, Samples
from training import scenes
from training.camera import photographed
from training.drawing import (
    LUMA,
    SIDE,
    Random,
    between,
    blur,
    chance,
    clouds,
    jpeg,
    normal,
    resized,
    rounded,
)

Choice = TypeVar("Choice")

PUBLISHED_SHARES = {"grain": 0.5, "jpeg": 0.4, "camera": 0.15}
GREY_SHARES = {"camera": 0.1, "white": 0.58, "clean": 0.5}  # Of the other kinds, 0.4.


class Pair(NamedTuple):
    """`sigma` is that of noise that is white and the same everywhere; None for any other."""

    kind: str
    truth: Floats
    noisy: Floats
    sigma: float | None = None


def pick(random: Random, shares: Mapping[Choice, float]) -> Choice:
    weights = np.array(list(shares.values()))
    return list(shares)[random.choice(len(shares), p=weights / weights.sum())]


def _depth(random: Random) -> Samples:
    """A factor on the noise: mostly none, else a smooth field or the steps of a mosaic."""
    if not chance(random, 0.15):
        return np.ones((1, 1, 1), np.float32)
    field = clouds(random, 3.5)[..., None]
    return np.exp(random.uniform(0.1, 0.6) * (np.sign(field) if chance(random, 0.3) else field))


def _white(random: Random, scene: Floats) -> Pair:
    sigma = random.uniform(10, 55) if chance(random, 0.55) else between(random, 1.5, 80)
    sigma = between(random, 0.01, 2) if chance(random, 0.06) else sigma  # Deep, clean data.
    if chance(random, 0.45):  # Pictures have a fine grain of their own, which JPEG took from these.
        fine = blur(normal(random, SIDE, SIDE, 1), random.uniform(0.2, 0.6))
        scene = scene + fine / fine.std() * between(random, 0.7, 4)
    depth = _depth(random)
    noisy: Samples = scene + sigma * depth * normal(random, *scene.shape)
    noisy = rounded(noisy) if sigma > 1 and scene.max() < 300 and chance(random, 0.3) else noisy
    return Pair("white", scene, noisy, sigma if depth.size == 1 else None)


def _photons(random: Random, scene: Floats) -> Pair:
    gain = 255 / between(random, 3, 1500)
    read = gain * random.uniform(0, 3) * chance(random, 0.7) * normal(random, *scene.shape)
    noise = random.poisson(scene.clip(0) / gain) * gain - scene + read
    if chance(random, 0.25):  # A photomultiplier's bandwidth, or frames that were registered.
        spill = random.uniform(0.02, 0.4)
        for axis in (1,) if chance(random, 0.5) else (0, 1):
            noise += spill * (np.roll(noise, 1, axis) - noise)
    if chance(random, 0.08):  # Speckle.
        looks = between(random, 1, 30)
        noise = scene * (random.gamma(looks, 1 / looks, scene.shape) - 1)
    noisy = scene + noise * _depth(random)
    return Pair(
        "photons", scene, rounded(noisy) if scene.max() < 256 and chance(random, 0.5) else noisy
    )


def _grain(random: Random, scene: Floats) -> Pair:
    width, shared = between(random, 0.3, 2.8), random.choice([0, random.random(), 1])
    noise = blur(normal(random, *scene.shape), width)
    if chance(random, 0.15):  # Enlarged, so with nothing at all in the finest bands.
        side = int(SIDE / random.uniform(1.5, 5))
        noise = resized(normal(random, side, side, scene.shape[2]), SIDE, Resampling.BICUBIC)
        width = 0.5 * SIDE / side
    if chance(random, 0.3):  # Film clumps, and paper has fibres.
        noise *= np.exp(random.uniform(0.1, 0.4) * clouds(random, 0.7))[..., None]
    noise += shared * (noise[..., :1] - noise)
    if chance(random, 0.4):
        noise *= 0.3 + np.sqrt((scene * (255 - scene)).clip(0)) / 128
    scene = blur(scene, width * random.uniform(0.1, 1))  # What is scanned finely is soft too.
    noisy = scene + noise / noise.std() * between(random, 1.5, 20) * _depth(random)
    return Pair(
        "grain",
        scene,
        jpeg(noisy, random.uniform(70, 98), 2) if chance(random, 0.25) else rounded(noisy),
    )


def _resampled(random: Random, scene: Floats) -> Pair:
    """Noise of one spectrum, as after registering or filtering, on a scene that may be sharp."""
    noise = blur(normal(random, *scene.shape), between(random, 0.45, 1.8))
    noise = noise / noise.std() + chance(random, 0.3) * between(random, 0.03, 0.5) * normal(
        random, *scene.shape
    )
    sigma = between(random, 0.01, 2) if chance(random, 0.15) else between(random, 2, 35)
    if chance(random, 0.25):
        noise *= np.sqrt(scene.clip(0) / (scene.mean() + 1) + between(random, 0.02, 1))
    return Pair("resampled", scene, scene + sigma * noise * _depth(random))


def _compressed(random: Random, scene: Floats) -> Pair:
    noisy = scene + between(random, 2, 30) * normal(random, *scene.shape)
    return Pair("jpeg", scene, jpeg(noisy, random.uniform(45, 95), int(random.integers(3))))


def _clean(random: Random, scene: Floats) -> Pair:
    """What a good JPEG did to it counts as the picture."""
    if chance(random, 0.2):
        scene = _published(random, Pair("clean", scene, scene)).noisy
    elif chance(random, 0.25):
        scene = jpeg(scene, random.uniform(80, 98), int(random.integers(3)))
    return Pair("clean", scene, np.rint(scene))


SPOILERS = {
    "white": _white,
    "photons": _photons,
    "grain": _grain,
    "resampled": _resampled,
    "jpeg": _compressed,
    "clean": _clean,
}


def _published(random: Random, pair: Pair) -> Pair:
    """As a scan reaches people: enlarged or aliased, toned, sharpened and compressed once more."""
    side = int(SIDE / between(random, 1, 1.6)) if chance(random, 0.4) else SIDE
    amount, width = chance(random, 0.7) * between(random, 0.3, 3), between(random, 0.4, 1.6)
    contrast, sepia = between(random, 0.7, 1.5), chance(random, 0.15) * random.uniform(0.05, 0.3)

    def edited(image: Floats) -> Floats:
        if sepia and image.shape[2] > 1:
            image = image @ LUMA[:, None] * np.array([1 + sepia, 1, 1 - 1.5 * sepia], "f4")
        image = resized(image[:side, :side], SIDE, Resampling.BICUBIC)
        return ((image + amount * (image - blur(image, width)) - 128) * contrast + 128).clip(0, 255)

    noisy = edited(pair.noisy)
    if chance(random, 0.6):
        noisy = jpeg(noisy, random.uniform(60, 95), int(random.integers(3)))
        shift = tuple(random.integers(8, size=2))  # Cropped, so that its blocks lie anywhere.
        truth, noisy = (np.roll(image, shift, (0, 1)) for image in (edited(pair.truth), noisy))
        return Pair(pair.kind, truth, noisy)
    return Pair(pair.kind, edited(pair.truth), np.rint(noisy))


def _framed(random: Random, pair: Pair, photos: scenes.Photos) -> Pair:
    """With bars, a scanner's lid or a page around it: parts with little or no noise."""
    top, bottom, left, right = (random.uniform(0, 0.4, 4) * SIDE * (random.random(4) < 0.6)).astype(
        int
    )
    inside = np.zeros((SIDE, SIDE, 1), bool)
    inside[top : SIDE - bottom, left : SIDE - right] = True
    around = np.full_like(pair.truth, random.choice([0, 16, 255, int(random.integers(256))]))
    if chance(random, 0.3):
        around = scenes.page(random, photos)[..., : around.shape[2]]
    quiet = around + normal(random, *around.shape) * random.uniform(0, 1.5) * chance(random, 0.5)
    if chance(random, 0.7):
        quiet = np.rint(quiet)
    elif chance(random, 0.5):  # As the fill of an area that has no data.
        around = quiet = blur(pair.truth, random.uniform(8, 20))
    truth, noisy = (
        np.where(inside, pair.truth, around),
        np.where(inside, pair.noisy, quiet),
    )
    return Pair(pair.kind, truth, noisy)


def draw_pair(random: Random, photos: scenes.Photos, kinds: Mapping[str, float]) -> Pair:
    """`kinds` has the shares of "camera" and of the `SPOILERS`. Images have 1 channel or 3."""
    make, kind = pick(random, scenes.SCENES), pick(random, kinds)
    counted = make in (scenes.micrograph, scenes.sky)
    if counted:
        kind = pick(random, {"photons": 0.72, "resampled": 0.22, "white": 0.06})
    if make is scenes.pattern:
        kind = pick(random, {"white": 1, "photons": 1, "clean": 1})
    if make in (scenes.busy, scenes.texture, scenes.page) and chance(
        random, 3 * kinds.get("clean", 0)
    ):
        kind = "clean"  # These are the pictures that are taken for noise.
    soft = make is scenes.photograph and kind == "camera" and chance(random, 0.7)
    scene = (scenes.photograph(random, photos, soft=True) if soft else make(random, photos)).astype(
        "f4"
    )
    grey = counted or chance(random, GREY_SHARES.get(kind, 0.4))
    if kind == "camera":
        truth, noisy = photographed(random, scene, _depth(random))
        pair = (
            Pair(kind, truth @ LUMA[:, None], np.rint(noisy @ LUMA[:, None]))
            if grey
            else Pair(kind, truth, noisy)
        )
    else:
        pair = SPOILERS[kind](random, scene @ LUMA[:, None] if grey else scene)
    if chance(random, PUBLISHED_SHARES.get(kind, 0)):
        pair = _published(random, pair)
    if not counted and chance(random, 0.08):
        pair = _framed(random, pair, photos)
    return pair._replace(truth=pair.truth.astype(np.float32), noisy=pair.noisy.astype(np.float32))
