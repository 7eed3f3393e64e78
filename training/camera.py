"""A camera: sensor noise behind a colour filter, developed, smoothed, sharpened and compressed."""

from dataclasses import dataclass

import numpy as np
from PIL.Image import Resampling

from bksvd_cli.frames import Floats, Samples
from training.drawing import (
    LUMA,
    SIDE,
    Random,
    between,
    blur,
    chance,
    jpeg,
    normal,
    resized,
    rounded,
    sampled,
)

TO_YCC = np.array([LUMA, 0.713 * ([1, 0, 0] - LUMA), 0.564 * ([0, 0, 1] - LUMA)], np.float32)
_PLACES = np.dstack(
    [sampled(np.broadcast_to(row, (SIDE, SIDE, 3))) for row in np.eye(3, dtype="f4")]
)


def _interpolated(values: Samples, places: Samples, width: float) -> Floats:
    return blur(values * places, width) / blur(places, width)


def _demosaic(mosaic: Floats, method: int) -> Floats:
    """Along the smoother direction (0), or as smooth colour with soft (1) or sharp (2) detail."""
    if method:
        image = _interpolated(mosaic[..., None], _PLACES, 0.95 if method == 1 else 1.2)
        detail = mosaic - sampled(image)
        return image + (blur(detail, 0.45) if method == 1 else detail)[..., None]
    edged = np.pad(mosaic, 1, "reflect")
    up, down, left, right = edged[:-2, 1:-1], edged[2:, 1:-1], edged[1:-1, :-2], edged[1:-1, 2:]
    along = np.where(abs(up - down) < abs(left - right), up + down, left + right) / 2
    image = _interpolated(mosaic[..., None], _PLACES, 0.5)
    image[..., 1] = np.where(_PLACES[..., 1], mosaic, along)
    return image


def _bilateral(plane: Floats, tolerance: float, width: float, step: int) -> Floats:
    padded = np.pad(plane, 3 * step, "reflect")
    sums, weights = np.zeros_like(plane), np.zeros_like(plane)
    for down, across in np.ndindex(7, 7):
        if (distance := (down - 3) ** 2 + (across - 3) ** 2) <= min(9, 6 * width**2):
            other = padded[step * down :, step * across :][:SIDE, :SIDE]
            weight = np.exp(
                np.square(other - plane) * (-0.5 / tolerance**2) - distance / 2 / width**2
            )
            sums += weight * other
            weights += weight
    return sums / weights


@dataclass(frozen=True)
class Finish:
    """What a camera does after developing. A strength of 0 leaves a step out."""

    colour_strength: float
    colour_width: float
    smoothing: float
    smoothing_width: float
    smoothing_scales: int
    tolerance: float
    softness: float
    sharpening: float
    sharpening_width: float
    zoom: float

    @classmethod
    def draw(cls, random: Random) -> "Finish":
        return cls(
            colour_strength=chance(random, 0.75)
            * (1 - random.uniform(0, 0.3) * chance(random, 0.6)),
            colour_width=between(random, 0.7, 7),
            smoothing=chance(random, 0.7) * random.uniform(0.4, 1),
            smoothing_width=random.uniform(0.7, 2.5),
            smoothing_scales=1 + chance(random, 0.35),
            tolerance=random.uniform(0.8, 4),
            softness=chance(random, 0.5) * random.uniform(0.4, 1),
            sharpening=chance(random, 0.65) * random.uniform(0.2, 1.5),
            sharpening_width=random.uniform(0.6, 1.8),
            zoom=between(random, 1, 4) if chance(random, 0.12) else 1,
        )

    def apply(self, ycc: Floats, noise: float) -> Floats:
        brightness, colour = ycc[..., 0], ycc[..., 1:]
        change = blur(colour, self.colour_width) - colour
        edge = np.square(change[..., :1]) + np.square(change[..., 1:])
        colour = colour + self.colour_strength * np.exp(-edge / (6 * noise + 4) ** 2) * change
        for step in range(1, 1 + self.smoothing_scales) if self.smoothing else ():
            smooth = _bilateral(
                brightness, self.tolerance * noise / step, self.smoothing_width, step
            )
            brightness = brightness + self.smoothing / step * (smooth - brightness)
        if self.softness:
            brightness = blur(brightness, self.softness)
        brightness = brightness + self.sharpening * (
            brightness - blur(brightness, self.sharpening_width)
        )
        image = np.dstack([brightness, colour]) @ np.linalg.inv(TO_YCC).T
        side = int(SIDE / self.zoom)
        return resized(image[:side, :side], SIDE, Resampling.BICUBIC).clip(0, 255)


def photographed(random: Random, scene: Floats, depth: Samples) -> tuple[Floats, Floats]:
    """The truth and the shot. The truth is developed alike, as the mean of many shots would be."""
    mixing = np.eye(3) + random.uniform(0, 0.9) * (np.eye(3) - random.dirichlet([4, 4, 4], 3))
    mixing = mixing.astype(np.float32)
    balance = np.array([random.uniform(1.2, 2.6), 1, random.uniform(1.2, 2.6)], np.float32)
    knee, gamma = between(random, 0.003, 0.06), random.uniform(1.7, 2.5)
    black, white = knee ** (1 / gamma), (1 + knee) ** (1 / gamma)
    light = ((scene / 255 * (white - black) + black) ** gamma - knee) @ np.linalg.inv(mixing).T
    raw = sampled(blur(light / balance, random.uniform(0.3, 0.8)))
    photon = between(random, 2e-4, 1.5e-2)
    std = np.sqrt(photon * raw.clip(0) + (photon * between(random, 0.7, 6)) ** 2) * depth[..., 0]
    method, finish = int(random.integers(3)), Finish.draw(random)

    def developed(mosaic: Floats) -> Floats:
        linear = (_demosaic(mosaic * (_PLACES @ balance), method) @ mixing.T).clip(0, 1)
        return ((linear + knee) ** (1 / gamma) - black) * (255 / (white - black)) @ TO_YCC.T

    truth, shot = developed(raw), developed(raw + std * normal(random, SIDE, SIDE))
    noise = float((shot - truth)[..., 0].std()) + 1e-3
    truth, shot = finish.apply(truth, noise), finish.apply(shot, noise)
    if not chance(random, 0.65):
        return truth, rounded(shot)
    subsampling = int(random.integers(3))
    quality = random.uniform(88, 99) if chance(random, 0.7) else random.uniform(65, 90)
    lost_colour = jpeg(truth, 100, subsampling) - jpeg(truth, 100, 0)  # It is no noise.
    return truth + lost_colour, jpeg(shot, quality, subsampling)
