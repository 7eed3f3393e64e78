"""Running a network on the package's own kernels. Any number of threads gives the same bytes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import resources
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats
from bksvd_cli.kernels import convolution
from bksvd_cli.kernels.convolution import BATCH, SPAN, TILE
from bksvd_cli.kernels.lanes import LANES, aligned_copy, aligned_empty, aligned_zeros, padded
from bksvd_cli.parallel import free_threads, ordered_map

SHARED_FROM = 20_000_000  # Multiplications. A smaller layer is done before a thread has woken.
# G of Lavin and Gray (2016), eq. 15.
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


class FeatureMap(NamedTuple):
    """`room` has the pixels from [1, 1] on, in zeros that reach as far as any kernel reads."""

    room: Floats
    height: int
    width: int

    @classmethod
    def blank(cls, height: int, width: int, channels: int) -> "FeatureMap":
        """Only the border is set."""
        shape = padded(height, TILE) + 3, padded(width, TILE) + 2, channels
        room = aligned_empty(*shape, spare=2 * 8 * channels)  # Rows run on to eight windows.
        room[0] = room[height + 1 :] = room[:, 0] = room[:, width + 1 :] = 0
        return cls(room, height, width)

    @classmethod
    def of(cls, parts: Sequence[tuple[Floats, int]], multiple: int = LANES) -> "FeatureMap":
        """From stacks of planes, each with the side of the cells whose pixels become channels."""
        starts = np.cumsum([0] + [len(planes) * cell**2 for planes, cell in parts]).tolist()
        height, width = (side // parts[0][1] for side in parts[0][0].shape[1:])
        result = cls.blank(height, width, padded(starts[-1], multiple))
        parts = [(np.ascontiguousarray(planes, np.float32), cell) for planes, cell in parts]

        def fill(rows: tuple[int, int]) -> None:
            result.pixels[slice(*rows), :, starts[-1] :] = 0
            for (planes, cell), start in zip(parts, starts, strict=False):
                convolution.interleave(planes, cell, start, rows, result.room)

        _share(fill, height, LANES * result.room.size)
        return result

    @property
    def pixels(self) -> Floats:
        return self.room[1 : self.height + 1, 1 : self.width + 1]


def _share(work: Callable[[tuple[int, int]], None], count: int, cost: int) -> None:
    """Do `count` items in ranges, one for each thread that is free."""
    parts = min(free_threads(), count, cost // SHARED_FROM + 1)
    ranges = pairwise(count * part // parts for part in range(parts + 1))
    list((ordered_map if parts > 1 else map)(work, ranges))


class Network:
    """The `Layers` of trained weights, which are named and shaped as in PyTorch."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self._weights = weights
        self._laid_out = cache(self._lay_out)

    def _lay_out(self, name: str, inputs: int, kind: str) -> tuple[Floats, Floats]:
        """Weights and bias for a kernel. Channels that the source lacks are taken to be zero."""
        stored = self._weights[f"{name}.weight"].astype(np.float32)
        outputs, known, size, _ = stored.shape
        weights = np.zeros((size, size, inputs, padded(outputs)), np.float32)
        weights[..., :known, :outputs] = stored[:, :inputs].transpose(2, 3, 1, 0)
        bias = aligned_zeros(padded(outputs))
        bias[:outputs] = self._weights.get(f"{name}.bias", 0)
        if kind == "winograd":
            spectra = aligned_empty(SPAN * SPAN, inputs, len(bias))
            transform = np.kron(_G, _G).astype(np.float32)
            np.matmul(transform, weights.reshape(9, -1), out=spectra.reshape(SPAN * SPAN, -1))
            return spectra, bias
        if kind == "enlarge":
            weights = np.broadcast_to(weights, (2, 2, *weights.shape[2:])).swapaxes(1, 2)
            return aligned_copy(weights.reshape(2, 1, inputs, -1)), bias
        return aligned_copy(weights.reshape(1, size, size * inputs, -1)), bias

    def convolve(
        self,
        name: str,
        source: FeatureMap,
        width: int,
        size: int = 3,
        *,
        stride: int = 1,
        rectify: bool = False,
        onto: FeatureMap | None = None,
    ) -> FeatureMap:
        shape, inputs = (source.height // stride, source.width // stride), source.room.shape[2]
        target, flags = onto or FeatureMap.blank(*shape, padded(width)), (rectify, onto is not None)
        if (size, stride) != (3, 1):
            layer = self._laid_out(name, inputs, "strided")
            return _strided(source, layer, (stride, 1, int(size < 3)), flags, target)
        weights, bias = self._laid_out(name, inputs, "winograd")

        def work(tiles: tuple[int, int]) -> None:
            # An odd count of vectors a row, or all rows would fall into one set of the cache.
            length = BATCH * max(inputs, len(bias), 2 * LANES) + LANES
            scratch = aligned_zeros(2 * SPAN * SPAN + 2, length)
            convolution.winograd(
                source.room, weights, bias, shape, tiles, *flags, scratch, target.room
            )

        count = padded(shape[0], TILE) * padded(shape[1], TILE) // TILE**2
        _share(work, count, count * weights.size)
        return target

    def enlarge(
        self, name: str, source: FeatureMap, width: int, size: int, *, onto: FeatureMap
    ) -> FeatureMap:
        layer = self._laid_out(name, source.room.shape[2], "enlarge")
        return _strided(source, layer, (1, 2, 1), (False, True), onto)


def _strided(
    source: FeatureMap,
    layer: tuple[Floats, Floats],
    steps: tuple[int, int, int],
    flags: tuple[bool, bool],
    target: FeatureMap,
) -> FeatureMap:
    height, width = source.height // steps[0], source.width // steps[0]

    def work(rows: tuple[int, int]) -> None:
        line = aligned_empty(padded(width, 8), layer[0].shape[3])
        convolution.strided(source.room, *layer, steps, width, rows, *flags, line, target.room)

    _share(work, height, height * width * layer[0].size)
    return target


@cache
def shipped(name: str) -> Network:
    """One of the package's networks. Each is trained by a target of `make`."""
    with (resources.files(__package__) / f"{name}.npz").open("rb") as stream:
        return Network(dict(np.load(stream)))
