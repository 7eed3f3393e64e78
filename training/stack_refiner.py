"""`make stack-refiner`: the refiner once more, with a stack's joint estimate and its clues."""

from collections.abc import Sequence

import numpy as np
import torch

from bksvd_cli.frames import Samples
from bksvd_cli.reports import no_progress
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.settings import DenoiseSettings
from training import loop, refiner
from training.drawing import Random, between, blur, chance, normal
from training.layers import TorchLayers
from training.pairs import pick
from training.scenes import Photos
from training.stacks import STACKS, movie

FRAMES = 5  # Of each stack, that are kept as examples.
CROP = 112
LEAST_ERROR = 0.02


def _noisy(random: Random, truth: Samples, *, photons: bool) -> Samples:
    if photons:
        gain = 255 / between(random, 3, 400)
        return gain * (
            random.poisson(truth / gain) + random.uniform(0, 2) * normal(random, *truth.shape)
        )
    noise = normal(random, *truth.shape)
    if chance(random, 0.15):
        width = between(random, 0.5, 1.2)
        noise = np.array([blur(frame, width) for frame in noise])
    levels = np.exp(chance(random, 0.08) * 0.6 * normal(random, len(truth), 1, 1, 1))
    return truth + between(random, 3, 60) * levels * noise / noise.std()


def example(random: Random, photos: Photos) -> Sequence[Samples]:
    """Several lessons of one stack, along a first axis."""
    while True:
        make = pick(random, STACKS)
        truth = make(random, photos, pick(random, {2: 1, 3: 1, 5: 2, 8: 3, 12: 4})).clip(0)
        noisy = _noisy(random, truth, photons=chance(random, 0.2 if make is movie else 0.65))
        series, _ = as_series(noisy.astype(np.float32), channel_axis=-1)
        neighbours = pick(random, {1: 1, 2: 1, 4: 10, 6: 1})
        denoiser = Denoiser.fit(
            series, DenoiseSettings(quality=pick(random, refiner.QUALITIES), neighbours=neighbours)
        )
        if len(denoiser.coders) > 1 or not (coder := denoiser.coders[0]):
            continue
        frames = denoiser.estimates(0, series, range(series.count), series.box, no_progress)
        helped = [pair for pair in zip(frames, truth, strict=True) if pair[0].joint()]
        if helped:
            chosen = (helped[index] for index in np.resize(random.permutation(len(helped)), FRAMES))
            lessons = [
                refiner.lesson_of(frame, coder, clean, LEAST_ERROR) for frame, clean in chosen
            ]
            return list(map(np.array, zip(*lessons, strict=True)))


def loss(
    layers: TorchLayers, pool: loop.Pool, chosen: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    frames = chosen * FRAMES + torch.randint_like(chosen, FRAMES)
    return refiner.loss(
        layers, [part.flatten(0, 1) for part in pool], frames, "stack_refiner", CROP
    )


if __name__ == "__main__":
    loop.train(
        "stack_refiner",
        example,
        loss,
        continuing={"examples": 1600, "steps": 5000, "batch": 6, "rate": 6e-5},
        afresh={"examples": 10_000, "steps": 150_000, "batch": 96, "rate": 1e-3},
    )
