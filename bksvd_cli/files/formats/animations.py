"""What GIF and WebP share: frames that Pillow composes in order, and their timing."""

import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL.ImageFile import ImageFile

from bksvd_cli.files.metadata import DEFAULT_DURATION
from bksvd_cli.files.planes import Layout, Output, Plane, Raster

MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def composed_planes(
    decoder: type[ImageFile], data: bytes, layout: Layout, durations: Sequence[float | None]
) -> list[Plane]:
    """Each frame as it is shown, on top of what the earlier ones left."""
    opened: list[ImageFile] = []

    def decode(index: int) -> Raster:
        if not opened:
            opened.append(decoder(io.BytesIO(data)))
        opened[0].seek(index)
        shown = opened[0].convert(MODES[layout.channels + layout.alphas])
        return Raster.split(np.asarray(shown), layout)

    return [Plane(layout, partial(decode, i), duration=time) for i, time in enumerate(durations)]


def durations_of(output: Output) -> list[float]:
    """In milliseconds, also for pages that had none."""
    durations = (plane.duration for plane in output.source.planes)
    return [DEFAULT_DURATION if duration is None else duration for duration in durations]
