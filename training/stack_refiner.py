"""`make stack-refiner`: the refiner once more, with a stack's joint estimate and its clues."""

from collections.abc import Sequence

import torch

from bksvd_cli.frames import Samples
from bksvd_cli.restore.denoise.neighbours import Estimated
from training import loop, refiner
from training.drawing import Random
from training.layers import TorchLayers
from training.noisy_stacks import draw_stack, lessons_of, one_frame_each
from training.scenes import Photos

CROP = 112
LEAST_ERROR = 0.02


def example(random: Random, photos: Photos) -> Sequence[Samples]:
    """Several lessons of one stack, along a first axis."""
    helped: list[tuple[Estimated, Samples]] = []
    while not helped:
        _, coder, frames, truth = draw_stack(random, photos, refiner.QUALITIES)
        helped = [pair for pair in zip(frames, truth, strict=True) if pair[0].joint()]
    return lessons_of(
        random, helped, lambda pair: refiner.lesson_of(pair[0], coder, pair[1], LEAST_ERROR)
    )


def loss(
    layers: TorchLayers, pool: loop.Pool, chosen: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    return refiner.loss(layers, *one_frame_each(pool, chosen), "stack_refiner", CROP)


if __name__ == "__main__":
    loop.train(
        "stack_refiner",
        example,
        loss,
        continuing={"examples": 1600, "steps": 5000, "batch": 6, "rate": 6e-5},
        afresh={"examples": 10_000, "steps": 150_000, "batch": 96, "rate": 1e-3},
    )
