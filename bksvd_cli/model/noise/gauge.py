"""The gauge: a small network that reads a noise level for each plane, band and block.

It sees the bands' powers and the locally normalised detail, so it knows no offset or scale.

Departure: the paper takes the noise to be white and the same everywhere.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Samples
from bksvd_cli.kernels.bands import BLOCK
from bksvd_cli.kernels.lanes import padded
from bksvd_cli.model.blurs import blur
from bksvd_cli.model.networks import architectures
from bksvd_cli.model.networks.runtime import FeatureMap, shipped
from bksvd_cli.model.noise.bands import WIDTHS, Bands, block_means, despiked
from bksvd_cli.parallel import ordered_map

CELL = 64  # Pixels: a side must be a multiple of the network's coarsest step.
SPIKE_REACH = 1.5  # Gaussian noise goes further from its neighbours once in 5000 pixels.
# These are part of what the network was trained on.
RANGE_QUANTILES = (0.02, 0.98)
UNIT, FLOOR = 1 / 20, 1 / 700  # Of the contrast: the typical noise, and the least that is read.
DETAIL_BLUR, DETAIL_WIDTH = 3, 4.0  # Detail is what this blur loses, over its size in this width.
LOUDEST = 3.0  # The largest clue: 400 times the typical noise.


class Contrast(NamedTuple):
    """Where the values of a whole series lie, so that all its tiles are read alike."""

    low: float
    span: float

    @classmethod
    def of(cls, brightness: Sequence[Bands]) -> "Contrast":
        means = np.concatenate([block_means(part.blurs[0]).ravel() for part in brightness])
        low, high = np.quantile(means, RANGE_QUANTILES).tolist()
        powers = np.concatenate([part.powers[2].ravel() for part in brightness])
        usual = np.minimum(powers, np.quantile(powers, RANGE_QUANTILES[1]) or np.inf)  # Not a sun.
        return cls(low, max(high - low, float(np.sqrt(usual.mean(dtype=np.float64)))) or 1.0)

    @property
    def floor(self) -> float:
        return FLOOR * self.span


class Readings(NamedTuple):
    """By block, in the planes' units.

    Attributes:
        levels: (planes, bands, rows, columns), each the standard deviation of the white noise that
            would be as strong in that band.
        doubts: (planes, rows, columns), the mean error that is expected of a level's logarithm.
    """

    levels: Floats
    doubts: Floats


def bands_of(planes: Samples) -> list[Bands]:
    """Without hot pixels, which would ring in every band."""
    return list(ordered_map(lambda plane: Bands(despiked(plane, SPIKE_REACH), CELL), planes))


def inputs_of(planes: Sequence[Bands], contrast: Contrast) -> tuple[Floats, Floats]:
    """For one plane or three: the detail of each pixel, and the clues of each block."""
    floor, count = np.float32(contrast.floor), len(planes)
    detail = np.zeros((3, *planes[0].blurs[0].shape), np.float32)
    powers = np.zeros((len(WIDTHS), 3, *planes[0].powers.shape[1:]), np.float32)
    for index, plane in enumerate(planes):
        np.subtract(plane.blurs[0], plane.blurs[DETAIL_BLUR], out=detail[index])
        powers[:, index] = plane.powers
    energy = blur(np.einsum("cij,cij->ij", detail[:count], detail[:count]), DETAIL_WIDTH)
    detail[:count] /= np.sqrt(energy + floor**2)
    logs = np.log((powers + (floor / 2) ** 2) / np.float32(UNIT * contrast.span) ** 2) / 4
    tones = ((block_means(planes[0].blurs[0]) - contrast.low) / contrast.span).clip(-0.5, 2)
    colour = np.full_like(tones, count > 1)
    return detail, np.concatenate(
        [logs.reshape(-1, *tones.shape).clip(max=LOUDEST), [tones, colour]]
    )


def read_noise(planes: Sequence[Bands], contrast: Contrast) -> Readings:
    """Of brightness and any colour differences, from `bands_of`."""
    rows, columns = (padded(side, BLOCK) // BLOCK for side in planes[0].shape)
    detail, clues = inputs_of(planes, contrast)
    maps = FeatureMap.of([(detail, 1)], multiple=1), FeatureMap.of([(clues, 1)])
    outputs = architectures.gauge(shipped("gauge"), *maps).pixels[:rows, :columns]
    outputs = np.moveaxis(outputs[..., : architectures.GAUGE_OUTPUTS], -1, 0)
    by_plane = outputs.reshape(-1, 3, rows, columns).swapaxes(0, 1)[: len(planes)]
    levels = np.exp(by_plane[:, :-1]) * np.float32(UNIT * contrast.span)
    return Readings(levels, np.exp(log_doubt(by_plane[:, -1])))


def log_doubt(output: Samples) -> Samples:
    """From the network's output, in NumPy or in PyTorch."""
    return output.clip(-4, 3) - 1.5
