"""What the animated formats share: the timing of frames, and laying them over one another."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from bksvd_cli.files.metadata import DEFAULT_DURATION
from bksvd_cli.files.planes import Layout, Output, Plane, Raster
from bksvd_cli.frames import Box, Samples


class Disposal(Enum):
    """What becomes of a frame before the next is drawn."""

    LEAVE = auto()
    CLEAR = auto()
    UNDO = auto()


class Layer(NamedTuple):
    """One stored frame. `draw` puts it on its box of the canvas, which has alpha last."""

    box: Box
    disposal: Disposal
    opaque: bool
    draw: Callable[[Samples], None]


def frames_in_time(
    layout: Layout, decode: Callable[[int], Raster], durations: Sequence[float | None]
) -> list[Plane]:
    return [
        Plane(layout, partial(decode, index), duration=duration, place=(("T", index),))
        for index, duration in enumerate(durations)
    ]


def durations_of(output: Output) -> list[float]:
    """In milliseconds, also for pages that had none."""
    durations = (plane.duration for plane in output.source.planes)
    return [DEFAULT_DURATION if duration is None else duration for duration in durations]


def shows_through(layers: Sequence[Layer], whole: Box) -> bool:
    """Whether a part of the canvas may be bare at some time."""
    bare = True
    for layer in layers:
        if bare and not (layer.opaque and layer.box == whole):
            return True
        bare = layer.disposal is Disposal.CLEAR or (bare and layer.disposal is Disposal.UNDO)
    return False


class Animation:
    """Draws on from the latest frame shown, so that going through them in order is quick."""

    def __init__(self, layers: Sequence[Layer], layout: Layout, samples: int) -> None:
        """The canvas has so many `samples`."""
        self._layers, self._layout, self._samples = layers, layout, samples
        self._next, self._left = len(layers), np.zeros(0, layout.dtype)

    def show(self, index: int) -> Raster:
        layout = self._layout
        if index < self._next:
            self._next, self._left = 0, np.zeros((*layout.shape, self._samples), layout.dtype)
        while self._next < index:
            self._advance()
        layer, shown = self._layers[index], self._left.copy()
        layer.draw(shown[layer.box.slices])
        self._advance(shown)
        return Raster(shown[..., : layout.channels], shown[..., -1:] if layout.alphas else None)

    def _advance(self, shown: Samples | None = None) -> None:
        """Leave on the canvas what stays of the next frame, which `shown` has already drawn."""
        layer = self._layers[self._next]
        if layer.disposal is Disposal.CLEAR:
            self._left[layer.box.slices] = 0
        elif layer.disposal is Disposal.LEAVE and shown is not None:
            self._left[...] = shown
        elif layer.disposal is Disposal.LEAVE:
            layer.draw(self._left[layer.box.slices])
        self._next += 1
