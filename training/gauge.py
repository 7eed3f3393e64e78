"""`make gauge`: teach the gauge the true levels of simulated noise, and how far off it is."""

from collections.abc import Sequence

import numpy as np
import torch

from bksvd_cli.frames import Floats, Samples
from bksvd_cli.model.blurs import blur
from bksvd_cli.model.colour import opponent_basis
from bksvd_cli.model.networks import architectures
from bksvd_cli.model.noise import gauge
from bksvd_cli.model.noise.bands import WIDTHS, Bands
from training import loop
from training.drawing import Random
from training.layers import TorchLayers
from training.pairs import draw_pair
from training.scenes import Photos

KINDS = {
    "white": 0.12,
    "photons": 0.04,
    "grain": 0.2,
    "resampled": 0.09,
    "camera": 0.35,
    "jpeg": 0.06,
    "clean": 0.14,
}
TRUTH_BLURS = (0.5, 0.6, 1, 2, 3)  # In blocks. A coarser band has fewer independent values in one.
COLOUR_WEIGHT, DOUBT_WEIGHT = 0.5, 0.05


def _bands(image: Floats) -> list[Bands]:
    basis = opponent_basis(np.ones(image.shape[2])).astype(np.float32)
    return gauge.bands_of(np.tensordot(basis, image, (1, 2)))


def example(random: Random, photos: Photos) -> Sequence[Samples]:
    """The two inputs, and the true log levels as (bands * 3 planes, rows, columns)."""
    pair = draw_pair(random, photos, KINDS)
    planes = _bands(pair.noisy)
    contrast = gauge.Contrast.of(planes[:1])
    powers = np.zeros((len(WIDTHS), 3, *planes[0].powers.shape[1:]))
    for index, noise in enumerate(_bands(pair.noisy - pair.truth)):
        powers[:, index] = list(map(blur, noise.powers, TRUTH_BLURS))
    logs = np.log(np.sqrt(powers + contrast.floor**2) / (gauge.UNIT * contrast.span))
    arrays = *gauge.inputs_of(planes, contrast), logs.reshape(-1, *logs.shape[2:])
    return [array.astype(np.float16) for array in arrays]


def loss(
    layers: TorchLayers, pool: loop.Pool, chosen: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    detail, clues, truth = loop.cropped(pool, chosen)
    with layers.in_bfloat16():
        outputs = architectures.gauge(layers, detail, clues).float().unflatten(1, (-1, 3))
    colour = COLOUR_WEIGHT * clues[:, -1:, None]
    weights = torch.cat([torch.ones_like(colour), colour, colour], 2)
    errors = (outputs[:, :-1] - truth.unflatten(1, (-1, 3))).abs()
    doubt = gauge.log_doubt(outputs[:, -1:])
    error = (errors * weights).mean() / weights.mean()
    surprise = doubt + errors.detach() * torch.exp(-doubt)  # Under a Laplace distribution.
    return error + DOUBT_WEIGHT * (surprise * weights).mean(), error


if __name__ == "__main__":
    loop.train(
        "gauge",
        example,
        loss,
        continuing={"examples": 12_000, "steps": 4000, "batch": 12, "rate": 1e-4},
        afresh={"examples": 100_000, "steps": 100_000, "batch": 48, "rate": 1e-3},
    )
