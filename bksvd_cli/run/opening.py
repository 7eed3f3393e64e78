"""What the jobs share: opening a picture, its mask and its dictionary."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from bksvd_cli.errors import FileError
from bksvd_cli.files.pictures import Picture, open_picture, read_stamp
from bksvd_cli.frames import Flags, Floats
from bksvd_cli.run.attempts import blaming
from bksvd_cli.run.tasks import STANDARD_INPUT, Fill, Role, Source, Task


def open_source(source: Source, max_pixels: int) -> AbstractContextManager[Picture]:
    if source.path:
        return open_picture(source.path, name=source.label, max_pixels=max_pixels)
    with blaming("standard input", "read"), open(STANDARD_INPUT, "rb", closefd=False) as stream:
        piped = stream.read()
    if not piped:
        raise FileError("standard input", "it is empty", "Name an image, or pipe one in")
    return open_picture(piped, name="standard input", max_pixels=max_pixels)


def is_stamped(role: Role, path: Path) -> bool:
    return read_stamp(path) is not None


def pixel_count(picture: Picture) -> int:
    return sum(math.prod(plane.layout.shape) for plane in picture.planes)


def pooled_sigma(picture: Picture, sigmas: Sequence[float]) -> float:
    """The root mean square over all samples, from one level for each series."""
    samples = [0.0] * len(sigmas)
    for plane, members in zip(picture.planes, picture.members, strict=True):
        for member in members:
            samples[member.series] += (
                math.prod(plane.layout.shape) * plane.layout.channels / len(members)
            )
    shares = (count / sum(samples) for count in samples)
    return math.hypot(*(s * math.sqrt(share) for s, share in zip(sigmas, shares, strict=True)))


def start_dictionary(task: Task) -> Floats | None:
    if Role.DICTIONARY not in task.reads:
        return None
    from bksvd_cli.files.dictionaries import read_dictionary

    return read_dictionary(task.reads[Role.DICTIONARY])


def series_masks(task: Task, picture: Picture, fill: Fill | None) -> list[list[Flags] | None]:
    """For each series, a mask for each of its frames; None without --mask.

    The mask has the size of the first page, and marks nothing on a page of another size.
    """
    if Role.MASK not in task.reads:
        return [None] * len(picture.series)
    from bksvd_cli.files.masks import read_mask

    mask = read_mask(task.reads[Role.MASK], picture, fill=fill)
    masks: list[list[Flags] | None] = []
    for index, series in enumerate(picture.series):
        shape = picture.series_shape(index)
        whole = mask if shape == mask.shape else np.zeros(shape, np.bool_)
        masks.append([picture.select(index, whole)] * len(series.frames))
    return masks
