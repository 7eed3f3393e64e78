"""A map of the noise that came with the picture: whether the pixels bear it out, and its level."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.frames import Box, Doubles, Floats, NoiseMap, Samples
from bksvd_cli.model.cells import apart
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.restore.denoise.noise import Sample

MOST_PARTS, FEWEST_CELLS = 8, 256
SAME_LEVEL = 1.1  # A map this near the measured level is believed as it stands.
SLACK = 0.005  # In log likelihood: what a level that is wrong by about a tenth would cost.
FREEDOM = 4  # Of the Student distribution of a cell's detail. Stars and edges are its tails.


def borne_out(
    stated: NoiseMap, measured: Callable[[int, Box], Floats], sample: Sample
) -> NoiseMap | None:
    """`stated` at the right level, unless `measured` explains the finest detail better.

    A weight map has no unit, so only a map's shape is put to the test.
    """
    found = []
    for (index, box), part in list(zip(sample.places, sample.parts, strict=True))[:MOST_PARTS]:
        a, b, c, d = _cells(part.pixels)
        stds = (np.broadcast_to(read(index, box), part.pixels.shape) for read in (stated, measured))
        with np.errstate(invalid="ignore"):
            found.append([a - b - c + d, *(np.linalg.norm(_cells(x), axis=0) for x in stds)])
    cells = np.concatenate([np.reshape(arrays, (3, -1)) for arrays in found], axis=1)
    detail, theirs, ours = cells[:, np.isfinite(cells).all(axis=0) & (cells[1:] > 0).all(axis=0)]
    if len(detail) < FEWEST_CELLS or _surprise(detail, theirs) > _surprise(detail, ours) + SLACK:
        return None
    factor = np.float32(np.median(ours / theirs))
    if 1 / SAME_LEVEL < factor < SAME_LEVEL:
        return stated
    return lambda index, box: factor * stated(index, box)


def _cells(pixels: Samples) -> Doubles:
    """The four pixels of each 2x2 cell, along a new first axis."""
    rows, columns = (side // 2 * 2 for side in pixels.shape[:2])
    return apart(pixels[:rows, :columns]).astype(np.float64)


def _surprise(detail: Doubles, stds: Doubles) -> float:
    """The mean negative log likelihood of the detail, with the `stds` brought to its level."""
    stds = stds * (np.quantile(np.abs(detail) / stds, 2 / 3) or 1)
    tails = np.log1p(np.square(detail / stds) / FREEDOM) * (FREEDOM + 1) / 2
    return float(np.mean(np.log(stds) + tails))


def following(model: NoiseModel, stated: NoiseMap, sample: Sample) -> NoiseModel:
    """The measured model, at the map's root mean square level."""
    count = len(model.channels)
    stds = [
        np.broadcast_to(stated(i, box), (*box.shape, count)).reshape(-1, count)
        for i, box in sample.places
    ]
    squares = np.ma.masked_invalid(np.square(np.concatenate(stds), dtype=np.float64))
    if model.sigma and not squares.count():
        raise ImageError(
            "the noise map has no finite value for it",
            "Give standard deviations, or leave out --noise-map",
        )
    sigmas = iter(np.sqrt(squares.mean(axis=0).filled(0)).tolist())
    groups = []
    for group in model.groups:
        channels = [
            replace(
                c, sigma=sigma, curve=Curve.even(sigma**2, c.mean) if c.curve.is_even else c.curve
            )
            for c, sigma in zip(group.channels, sigmas, strict=False)
        ]
        groups.append(replace(group, channels=tuple(channels)))
    return replace(model, groups=tuple(groups))
