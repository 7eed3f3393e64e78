"""`make smoother`: teach the smoother the errors that the stack refiner leaves.

A block's squared error is a quadratic form in its weights. So an example needs no pixels, only the
mean products of the filters' outputs and of the true correction.
"""

from collections.abc import Sequence

import numpy as np
import torch

from bksvd_cli.frames import Samples
from bksvd_cli.model.networks import architectures
from bksvd_cli.model.stacks.smoother import REACH, candidates_of, gram_by_block
from bksvd_cli.restore.denoise.drafts import Draft, scenes_of, surroundings
from bksvd_cli.settings import Quality
from training import loop
from training.drawing import Random
from training.layers import TorchLayers
from training.noisy_stacks import draw_stack, lessons_of, one_frame_each
from training.refiner import LARGEST_ERROR
from training.scenes import Photos

QUALITIES = {Quality.BALANCED: 0.98, Quality.BEST: 0.02}
LEAST_ERROR = 0.005  # An example counts by the share of its own error that goes, down to this.


def _lesson(random: Random, drafts: Sequence[Draft], truth: Samples) -> tuple[Samples, Samples]:
    """The clues, and the weighted products."""
    helped, scenes = drafts[REACH].helped, scenes_of(drafts)
    assert helped
    plane, view = random.integers(len(scenes)), helped.view
    wanted = view.towards(np.moveaxis(truth, -1, 0))[plane] / view.scene.unit
    wanted = wanted.clip(-LARGEST_ERROR, LARGEST_ERROR)
    candidates, clues = candidates_of(scenes[plane])
    gram = gram_by_block(np.array([*candidates * np.sqrt(helped.refined.variance[plane]), wanted]))
    gram /= gram[-1, -1].mean() + LEAST_ERROR
    return clues.astype(np.float16), gram.reshape(-1, *gram.shape[2:])


def example(random: Random, photos: Photos) -> Sequence[Samples]:
    """Several lessons of one stack, along a first axis."""
    while True:
        denoiser, coder, frames, truth = draw_stack(random, photos, QUALITIES)
        around = surroundings(denoiser.draft(frame, coder, False) for frame in frames)
        if helped := [pair for pair in zip(around, truth, strict=True) if len(pair[0]) > 1]:
            return lessons_of(random, helped, lambda pair: _lesson(random, *pair))


def loss(
    layers: TorchLayers, pool: loop.Pool, chosen: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    clues, products = loop.cropped(*one_frame_each(pool, chosen))
    count = round(products.shape[1] ** 0.5)
    gram = products.permute(0, 2, 3, 1).unflatten(3, (count, count))
    weights = architectures.smoother(layers, clues, count - 1).permute(0, 2, 3, 1)
    weights = torch.cat([weights, -torch.ones_like(weights[..., :1])], 3)
    error = ((gram * weights[..., None, :]).sum(-1) * weights).sum(-1).mean()
    return error, error / gram[..., -1, -1].mean()


if __name__ == "__main__":
    loop.train(
        "smoother",
        example,
        loss,
        continuing={"examples": 2600, "steps": 5000, "batch": 32, "rate": 5e-4},
        afresh={"examples": 2600, "steps": 16_000, "batch": 32, "rate": 2e-3},
    )
