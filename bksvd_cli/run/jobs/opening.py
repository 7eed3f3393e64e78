"""What the jobs share: opening a picture, its mask, its dictionary and its noise model."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bksvd_cli import __version__
from bksvd_cli.axes import Axes
from bksvd_cli.errors import FileError, blaming
from bksvd_cli.files.arranging import arranged
from bksvd_cli.files.noise_maps import noise_maps_in
from bksvd_cli.files.reader import ImageFile, open_image, read_stamp
from bksvd_cli.frames import Flags, Floats, NoiseMap
from bksvd_cli.run.tasks import STANDARD_INPUT, Role, Source, Task
from bksvd_cli.settings import Fill

if TYPE_CHECKING:  # It loads numba, which opening a picture must not wait for.
    from bksvd_cli.model.noise.model import NoiseModel


def open_source(
    source: Source, max_pixels: int, axes: Axes | None = None
) -> AbstractContextManager[ImageFile]:
    opened = partial(open_image, max_pixels=max_pixels, arrange=partial(arranged, axes=axes))
    if source.path:
        return opened(source.path, name=source.label)
    with blaming("standard input", "read"), open(STANDARD_INPUT, "rb", closefd=False) as stream:
        piped = stream.read()
    if not piped:
        raise FileError("standard input", "it is empty", "Name an image, or pipe one in")
    return opened(piped, name="standard input")


def is_stamped(role: Role, path: Path) -> bool:
    """By this version, since another cannot give the same bytes."""
    return (read_stamp(path) or "").split()[1:2] == [__version__]


def is_measurement(role: Role, path: Path) -> bool:
    """As `is_stamped`, for the files of `estimate-noise`."""
    from bksvd_cli.files.noise_models import is_noise_model

    return is_noise_model(path) if role is Role.OUTPUT else is_stamped(role, path)


def pixel_count(picture: ImageFile) -> int:
    return sum(math.prod(plane.layout.shape) for plane in picture.planes)


def pooled_sigma(picture: ImageFile, sigmas: Sequence[float]) -> float:
    """The root mean square over all samples, from one level for each series."""
    samples = [series.count * math.prod(series.shape) for series in picture.series]
    shares = (count / sum(samples) for count in samples)
    return math.hypot(*(s * math.sqrt(share) for s, share in zip(sigmas, shares, strict=True)))


def start_dictionary(task: Task) -> Floats | None:
    if Role.DICTIONARY not in task.reads:
        return None
    from bksvd_cli.files.dictionaries import read_dictionary

    return read_dictionary(task.reads[Role.DICTIONARY])


def series_masks(task: Task, picture: ImageFile, fill: Fill | None) -> list[list[Flags] | None]:
    """For each series, a mask for each of its frames; None without --mask.

    The mask has the size of the first page, and marks nothing on a page of another size.
    """
    if Role.MASK not in task.reads:
        return [None] * len(picture.series)
    from bksvd_cli.files.masks import read_mask

    mask = read_mask(task.reads[Role.MASK], picture, fill=fill)
    masks: list[list[Flags] | None] = []
    pages = list(mask) if mask.ndim == 3 else [mask] * len(picture.planes)
    for series, planes in zip(picture.series, picture.planes_of, strict=True):
        fits, empty = series.box.shape == mask.shape[-2:], np.zeros(series.box.shape, np.bool_)
        masks.append([pages[plane] if fits else empty for plane in planes])
    return masks


def series_models(task: Task, picture: ImageFile) -> Sequence["NoiseModel | None"]:
    """For each series, its stored noise model; None without --noise-model."""
    path = task.reads.get(Role.NOISE_MODEL)
    if path is None:
        return [None] * len(picture.series)
    from bksvd_cli.files.noise_models import read_noise_models
    from bksvd_cli.model.noise.model import NoiseModel

    stored = read_noise_models(path)
    if len(stored) == len(picture.series):
        return stored
    # Version 1 has a model for each of the four places in a mosaic's cell.
    if all(series.mosaic for series in picture.series) and len(stored) == 4 * len(picture.series):
        fours = (stored[first : first + 4] for first in range(0, len(stored), 4))
        return [NoiseModel(tuple(g for model in four for g in model.groups)) for four in fours]
    cause = (
        f"it needs {len(picture.series)} noise model(s), one for each channel and scene, "
        f"but {path} holds {len(stored)}"
    )
    raise FileError(picture.name, cause, "Run estimate-noise on a file with the same channels")


def series_maps(
    task: Task, picture: ImageFile, max_pixels: int, resources: ExitStack
) -> Sequence[NoiseMap | None]:
    """For each series, its noise map; None without --noise-map."""
    if Role.NOISE_MAP not in task.reads:
        return [None] * len(picture.series)
    maps = resources.enter_context(open_image(task.reads[Role.NOISE_MAP], max_pixels=max_pixels))
    return noise_maps_in(maps, picture)
