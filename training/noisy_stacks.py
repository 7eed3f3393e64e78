"""Stacks with noise, taken through the package's own first step, and lessons from them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from bksvd_cli.frames import Samples
from bksvd_cli.reports import no_progress
from bksvd_cli.restore.adapt import FittedCoder
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.denoise.neighbours import Estimated
from bksvd_cli.settings import DenoiseSettings, Quality
from training.drawing import Random, between, blur, chance, normal
from training.loop import Pool
from training.pairs import pick
from training.scenes import Photos
from training.stacks import STACKS, movie

FRAMES = 5  # Of each stack, that are kept as lessons.

Item = TypeVar("Item")


class Stack(NamedTuple):
    denoiser: Denoiser
    coder: FittedCoder
    frames: list[Estimated]
    truth: Samples


def _noisy(random: Random, truth: Samples, *, photons: bool) -> Samples:
    if photons:
        gain, read = 255 / between(random, 0.3, 400), random.uniform(0, 2) * chance(random, 0.6)
        return gain * (random.poisson(truth / gain) + read * normal(random, *truth.shape))
    noise = normal(random, *truth.shape)
    if chance(random, 0.15):
        width = between(random, 0.5, 1.2)
        noise = np.array([blur(frame, width) for frame in noise])
    levels = np.exp(chance(random, 0.08) * 0.6 * normal(random, len(truth), 1, 1, 1))
    return truth + between(random, 3, 60) * levels * noise / noise.std()


def draw_stack(random: Random, photos: Photos, qualities: dict[Quality, float]) -> Stack:
    while True:
        make = pick(random, STACKS)
        truth = make(random, photos, pick(random, {2: 1, 3: 1, 5: 2, 8: 3, 12: 4})).clip(0)
        noisy = _noisy(random, truth, photons=chance(random, 0.2 if make is movie else 0.65))
        series, _ = as_series(noisy.astype(np.float32), channel_axis=-1)
        neighbours = pick(random, {1: 1, 2: 1, 4: 10, 6: 1})
        settings = DenoiseSettings(quality=pick(random, qualities), neighbours=neighbours)
        denoiser = Denoiser.fit(series, settings)
        if len(denoiser.coders) == 1 and (coder := denoiser.coders[0]):
            frames = denoiser.estimates(0, series, range(series.count), series.box, no_progress)
            return Stack(denoiser, coder, list(frames), truth)


def lessons_of(
    random: Random, frames: Sequence[Item], lesson: Callable[[Item], Sequence[Samples]]
) -> list[Samples]:
    """Those of FRAMES random frames, along a first axis."""
    chosen = np.resize(random.permutation(len(frames)), FRAMES).tolist()
    return list(map(np.array, zip(*(lesson(frames[index]) for index in chosen), strict=True)))


def one_frame_each(pool: Pool, chosen: torch.Tensor) -> tuple[Pool, torch.Tensor]:
    """A pool of such stacks as one of frames, and a random frame of each chosen stack."""
    frames = chosen * FRAMES + torch.randint_like(chosen, FRAMES)
    return [part.flatten(0, 1) for part in pool], frames
