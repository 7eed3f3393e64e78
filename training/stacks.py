"""Clean stacks (frames, STACK_SIDE, STACK_SIDE, channels): movies, time lapses and z-stacks."""

import numpy as np
from scipy import ndimage

from bksvd_cli.frames import Floats, Samples
from training import scenes
from training.drawing import LUMA, SIDE, Random, between, blur, chance, clouds, normal

STACK_SIDE = SIDE // 2
_PLACES = np.indices((STACK_SIDE, STACK_SIDE), np.float32) - STACK_SIDE / 2


def _filmed(random: Random, image: Samples, count: int, still: float) -> Floats:
    """By a camera that stands, or pans, shakes and turns, before a scene that may flow."""
    if chance(random, still):
        return np.array([image[:STACK_SIDE, :STACK_SIDE]] * count, np.float32)
    speed = random.normal(0, between(random, 0.2, 5), 2) * chance(random, 0.7)
    shake, whole = between(random, 0.1, 3) * chance(random, 0.4), chance(random, 0.3)
    turn = random.normal(0, 0.008, 2) @ [1, 1j] * chance(random, 0.4)
    flow = (
        np.array([clouds(random, 3)[::2, ::2] for _ in range(2)])
        * between(random, 0.1, 1.5)
        * chance(random, 0.35)
    )
    splines = [ndimage.spline_filter(plane, 2, np.float32) for plane in np.moveaxis(image, 2, 0)]
    frames = []
    for time in np.arange(count) - count / 2:
        turned = (_PLACES[0] + 1j * _PLACES[1]) * np.exp(turn * time)
        shift = speed * time + random.normal(0, shake, 2)
        places = (
            [turned.real, turned.imag]
            + flow * time
            + (SIDE / 2 + (shift.round() if whole else shift))[:, None, None]
        )
        frames.append(
            np.dstack(
                [
                    ndimage.map_coordinates(s, places, order=2, mode="mirror", prefilter=False)
                    for s in splines
                ]
            )
        )
    return np.array(frames)


def _flashes(random: Random, count: int) -> Floats:
    """Spots and rings that light up and fade, or drift."""
    light, decay = np.zeros((count, STACK_SIDE, STACK_SIDE), np.float32), between(random, 0.1, 8)
    size, hollow, drift = (
        between(random, 0.8, 4),
        chance(random, 0.4),
        between(random, 0.2, 3) * chance(random, 0.35),
    )
    for _ in range(int(between(random, 2, 50))):
        spikes = (random.random(count + 8) < 0.1) * random.lognormal(0, 0.6, count + 8)
        heights = np.convolve(spikes, np.exp(-np.arange(24) / decay))[8 : 8 + count] + bool(drift)
        path = random.uniform(-0.5, 0.5, 2) * STACK_SIDE + random.normal(
            0, drift, (count, 2)
        ).cumsum(0)
        rows, columns = (_PLACES[0, :, 0] - path[:, axis, None].astype("f4") for axis in (0, 1))
        distances = np.sqrt(np.square(rows)[:, :, None] + np.square(columns)[:, None])
        shape = np.exp(-np.square(distances / size - 2 * hollow).clip(max=30) / 2)
        light += heights[:, None, None] * shape
    return light[..., None]


def movie(random: Random, photos: scenes.Photos, count: int) -> Floats:
    """Perhaps with something that moves on its own, a cut, or pages that are barely related."""
    grey = chance(random, 0.7)

    def shot(still: float) -> Floats:
        image = scenes.photograph(random, photos)
        return _filmed(random, image @ LUMA[:, None] if grey else image, count, still)

    frames = shot(0.3)
    if chance(random, 0.35):
        outline = _filmed(random, clouds(random, 2.5)[..., None], count, 0.1) > random.uniform(
            0.3, 1.5
        )
        frames = np.where(outline, shot(0), frames)
    if chance(random, 0.15):
        weights = (
            random.random(count) < 0.5 if chance(random, 0.5) else np.arange(count) % 2
        ) * random.uniform(0.3, 1)
        frames += weights[:, None, None, None] * (shot(0.3) - frames)
    if chance(random, 0.3):
        frames += between(random, 10, 300) * _flashes(random, count)
    return frames * (1 + chance(random, 0.15) * 0.1 * normal(random, count, 1, 1, 1))


def time_lapse(random: Random, photos: scenes.Photos, count: int) -> Floats:
    """Of cells, which may bleach."""
    frames = _filmed(random, scenes.micrograph(random, photos)[..., :1], count, 0.5)
    frames += chance(random, 0.6) * between(random, 15, 400) * _flashes(random, count)
    bleaching = np.exp(-random.uniform(0, 0.05) * chance(random, 0.3) * np.arange(count))
    return (frames + between(random, 1, 200)) * bleaching[:, None, None, None]


def z_stack(random: Random, photos: scenes.Photos, count: int) -> Floats:
    """Textured bodies, membranes, filaments and spots, at fine or coarse steps in depth."""
    shape, spacing = np.array([count + 6, STACK_SIDE, STACK_SIDE]), between(random, 1, 8)
    volume, scale = np.zeros(shape, np.float32), np.array([spacing, 1, 1])
    if chance(random, 0.7):
        size = between(random, 4, 14)
        field = ndimage.gaussian_filter(
            normal(random, shape[0], STACK_SIDE // 2, STACK_SIDE // 2),
            size / scale / [1, 2, 2],
            mode="wrap",
        )
        field = ndimage.zoom(field / field.std(), (1, 2, 2), order=1) - random.uniform(0, 1.5)
        grain = ndimage.gaussian_filter(normal(random, *shape), between(random, 0.8, 3) / scale)
        bodies = (field > 0) * np.maximum(1 + random.uniform(0, 0.7) * grain / grain.std(), 0)
        volume += between(random, 0.05, 1) * (bodies + 2 * chance(random, 0.3) * (abs(field) < 0.1))
    for _ in range(int(between(random, 5, 150)) * (chance(random, 0.7) or not volume.any())):
        steps = random.normal(size=3) + random.normal(
            0, between(random, 0.02, 0.3), (int(between(random, 2, 400)), 3)
        ).cumsum(0)
        path = (
            random.uniform(0, shape)
            + (steps / np.linalg.norm(steps, axis=1)[:, None]).cumsum(0) / 2 / scale
        )
        inside = path[((path >= 0) & (path < shape)).all(axis=1)]
        np.add.at(volume, tuple(inside.astype(int).T), random.lognormal(0.5, 0.5))
    width = random.uniform(0.6, 2)
    volume = ndimage.gaussian_filter(
        volume, (max(width * between(random, 1.5, 5) / spacing, 0.3), width, width)
    )[3:-3]
    volume += (
        chance(random, 0.5) * random.random() * blur(volume.mean(axis=0), between(random, 3, 12))
    )
    return (volume * 200 / (np.quantile(volume, 0.999) + 1e-6) + between(random, 1, 40))[..., None]


STACKS = {movie: 0.35, time_lapse: 0.2, z_stack: 0.45}
