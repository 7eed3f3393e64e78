"""`make refiner`: teach the refiner the errors of the package's own patch estimate."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from bksvd_cli.frames import Samples
from bksvd_cli.model import refiner
from bksvd_cli.model.networks import architectures
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.denoise.preparing import Refinement
from bksvd_cli.settings import DenoiseSettings, Quality
from training import loop
from training.drawing import SIDE, Random, chance
from training.layers import TorchLayers
from training.pairs import draw_pair
from training.scenes import Photos

KINDS = {"white": 0.52, "photons": 0.07, "grain": 0.06, "camera": 0.27, "jpeg": 0.03, "clean": 0.05}
QUALITIES = {Quality.FAST: 0.1, Quality.BALANCED: 0.8, Quality.BEST: 0.1}  # Fast for its error map.
CROP = 96
LARGEST_ERROR = 30  # Times the noise.
# An example counts by the share of its own error that goes, as decibels do, down to this floor.
LEAST_ERROR, LEAST_CLEAN_ERROR = 0.05, 1.0
WHITE_WEIGHT = 3.0  # White noise has less to gain, and would be crowded out.
VARIANCE_WEIGHT = 0.03


def _three(planes: Samples, each: int) -> Samples:
    """With zeros for the colours that a grey picture lacks."""
    return np.pad(planes, ((0, 3 * each - len(planes)), (0, 0), (0, 0))).astype(np.float16)


def example(random: Random, photos: Photos) -> Sequence[Samples]:
    """The facts, the clues, the true correction, and the example's weight."""
    while True:
        pair = draw_pair(random, photos, KINDS)
        series, _ = as_series(pair.noisy, channel_axis=-1)
        quality = list(QUALITIES)[random.choice(len(QUALITIES), p=list(QUALITIES.values()))]
        settings = DenoiseSettings(
            sigma=pair.sigma if chance(random, 0.7) else None, quality=quality
        )
        denoiser = Denoiser.fit(series, settings)
        if len(denoiser.coders) == 1 and (coder := denoiser.coders[0]):
            break
    tile = denoiser.found.prepare(0, series, 0, series.box)
    refinement = Refinement(
        tile, denoiser.patch_estimate(tile, coder, series.box), coder.schedule.grade
    )
    facts, clues = refiner.inputs_of(refinement.scene)
    truth = refinement.correction_towards(np.moveaxis(pair.truth, -1, 0)).clip(
        -LARGEST_ERROR, LARGEST_ERROR
    )
    least = LEAST_CLEAN_ERROR if pair.kind == "clean" else LEAST_ERROR
    weight = (1 if tile.stabiliser.group.is_correlated else WHITE_WEIGHT) / (
        np.mean(truth**2) + least
    )
    return (
        facts.astype(np.float16),
        _three(clues, refiner.CLUES),
        _three(truth, 1),
        np.float32([weight / len(truth)]),
    )


def loss(
    layers: TorchLayers, batch: Sequence[Samples], random: Random
) -> tuple[torch.Tensor, torch.Tensor]:
    crops: list[list[Samples]] = [[], [], []]
    for arrays in zip(*batch[:-1], strict=True):
        top, left, turn = *random.integers((SIDE - CROP) // 2 + 1, size=2), int(random.integers(8))
        for kept, array, cell in zip(crops, arrays, (1, 2, 2), strict=True):
            rows, columns = (slice(cell * at, cell * (at + CROP // 2)) for at in (top, left))
            kept.append(loop.turned(array[:, rows, columns], turn))
    facts, clues, truth = (loop.as_tensor(np.array(kept), layers.device) for kept in crops)
    with torch.autocast(layers.device, torch.bfloat16):
        cells = architectures.refiner(
            layers, torch.cat([facts, functional.pixel_unshuffle(clues, 2)], 1)
        )
    raw, spread = functional.pixel_shuffle(cells.float(), 2).chunk(2, 1)
    colour = facts[:, 1:2, :1, :1]
    counted = torch.cat([torch.ones_like(colour), colour, colour], 1)
    squares = (refiner.BOUND * torch.tanh(raw / refiner.BOUND) - truth).square() * counted
    error = (
        squares.sum(1).mean((1, 2)) * torch.tensor(batch[-1][:, 0], device=layers.device)
    ).mean()
    spread = refiner.log_variance(spread)
    surprise = (spread + squares.detach() * torch.exp(-spread)).clamp(max=40)  # Under a Gaussian.
    return error + VARIANCE_WEIGHT * (surprise * counted).sum(1).mean(), error


if __name__ == "__main__":
    loop.train(
        "refiner",
        example,
        loss,
        continuing={"examples": 4000, "steps": 5000, "batch": 10, "rate": 6e-5},
        afresh={"examples": 20_000, "steps": 150_000, "batch": 96, "rate": 1e-3},
    )
