"""`make refiner`: teach the refiner the errors of the package's own patch estimate."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from bksvd_cli.frames import Samples
from bksvd_cli.model import refiner
from bksvd_cli.model.networks import architectures
from bksvd_cli.reports import no_progress
from bksvd_cli.restore.adapt import FittedCoder
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.denoise.neighbours import Estimated
from bksvd_cli.restore.denoise.preparing import Refinement
from bksvd_cli.settings import DenoiseSettings, Quality
from training import loop
from training.drawing import Random, chance
from training.layers import TorchLayers
from training.pairs import draw_pair, pick
from training.scenes import Photos

KINDS = {
    "white": 0.5,
    "photons": 0.06,
    "grain": 0.05,
    "resampled": 0.06,
    "camera": 0.25,
    "jpeg": 0.04,
    "clean": 0.04,
}
QUALITIES = {Quality.FAST: 0.1, Quality.BALANCED: 0.75, Quality.BEST: 0.15}  # Fast for its errors.
CROP = 128
LARGEST_ERROR = 30  # Times the noise.
# An example counts by the share of its own error that goes, as decibels do, down to this floor.
LEAST_ERROR, LEAST_CLEAN_ERROR = 0.05, 1.0
WHITE_WEIGHT = 3.0  # White noise has less to gain, and would be crowded out.
VARIANCE_WEIGHT = 0.03
BLEND_WEIGHT = 0.1  # In a stack, --no-refine uses the blend without the correction.


def lesson_of(
    estimated: Estimated, coder: FittedCoder, truth: Samples, least: float
) -> list[Samples]:
    """The facts, the clues, the true correction, and the example's weight.

    In a stack, the true correction is followed by the step to the joint estimate.
    """
    tile, joint = estimated.tile, estimated.joint()
    refinement = Refinement(tile, tile.values_for(estimated.alone), coder.schedule.grade, joint)
    scene, (facts, clues) = refinement.scene, refiner.inputs_of(refinement.scene)
    steps = [refinement.towards(np.moveaxis(truth, -1, 0)) / scene.unit]
    if scene.joint is not None:
        steps.append(scene.joint / scene.unit)
    steps = [step.clip(-LARGEST_ERROR, LARGEST_ERROR) for step in steps]
    error = min(
        np.mean(np.square(steps[0] - share * steps[-1] * bool(joint))) for share in (0, 0.5, 1)
    )
    weight = (1 if tile.stabiliser.group.is_correlated else WHITE_WEIGHT) / (error + least)
    count, missing = len(steps[0]), 3 - len(steps[0])  # A grey picture has zeros for its colours.
    clues = np.pad(clues, ((0, missing * refiner.CLUES), (0, 0), (0, 0)))
    targets = np.concatenate([np.pad(step, ((0, missing), (0, 0), (0, 0))) for step in steps])
    return [
        *(array.astype(np.float16) for array in (facts, clues, targets)),
        np.array([weight / count], np.float32),
    ]


def example(random: Random, photos: Photos) -> Sequence[Samples]:
    while True:
        pair = draw_pair(random, photos, KINDS)
        series, _ = as_series(pair.noisy, channel_axis=-1)
        sigma = pair.sigma if chance(random, 0.7) else None
        denoiser = Denoiser.fit(
            series, DenoiseSettings(sigma=sigma, quality=pick(random, QUALITIES))
        )
        if len(denoiser.coders) == 1 and (coder := denoiser.coders[0]):
            (estimated,) = denoiser.estimates(0, series, [0], series.box, no_progress)
            return lesson_of(
                estimated,
                coder,
                pair.truth,
                LEAST_CLEAN_ERROR if pair.kind == "clean" else LEAST_ERROR,
            )


def loss(
    layers: TorchLayers,
    pool: loop.Pool,
    chosen: torch.Tensor,
    name: str = "refiner",
    crop: int = CROP,
) -> tuple[torch.Tensor, torch.Tensor]:
    facts, clues, targets = loop.cropped(pool[:-1], chosen, crop / pool[1].shape[-1])
    (truth, *joint), weights = targets.split(3, 1), pool[-1][chosen, 0]
    with layers.in_bfloat16():
        inputs = torch.cat([facts, functional.pixel_unshuffle(clues, 2)], 1)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        cells = architectures.refiner(layers, inputs, architectures.REFINER_OUTPUTS[name])
    raw, spread, *share = functional.pixel_shuffle(cells.float(), 2).split(3, 1)
    colour = facts[:, 1:2, :1, :1]
    counted = torch.cat([torch.ones_like(colour), colour, colour], 1)

    def mean_of(squares: torch.Tensor) -> torch.Tensor:
        return ((squares * counted).sum(1).mean((1, 2)) * weights).mean()

    left_over = truth - refiner.joint_share(share[0]) * joint[0] if joint else truth
    squares = (refiner.BOUND * torch.tanh(raw / refiner.BOUND) - left_over).square()
    spread, error = refiner.log_variance(spread), mean_of(squares)
    surprise = (spread + squares.detach() * torch.exp(-spread)).clamp(max=40)  # Under a Gaussian.
    others = VARIANCE_WEIGHT * (surprise * counted).sum(1).mean() + BLEND_WEIGHT * mean_of(
        left_over.square()
    )
    return error + others, error


if __name__ == "__main__":
    loop.train(
        "refiner",
        example,
        loss,
        continuing={"examples": 4000, "steps": 5000, "batch": 6, "rate": 6e-5},
        afresh={"examples": 20_000, "steps": 150_000, "batch": 96, "rate": 1e-3},
    )
