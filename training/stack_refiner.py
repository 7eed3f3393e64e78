"""`make stack-refiner`: the refiner once more, with a stack's joint estimate and its clues."""

from collections.abc import Sequence

import numpy as np
import torch

from bksvd_cli.frames import Samples
from training import loop, refiner
from training.drawing import Random
from training.layers import TorchLayers
from training.noisy_stacks import draw_stack
from training.scenes import Photos

FRAMES = 5  # Of each stack, that are kept as examples.
CROP = 112
LEAST_ERROR = 0.02


def example(random: Random, photos: Photos) -> Sequence[Samples]:
    """Several lessons of one stack, along a first axis."""
    while True:
        _, coder, frames, truth = draw_stack(random, photos, refiner.QUALITIES)
        if helped := [pair for pair in zip(frames, truth, strict=True) if pair[0].joint()]:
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
