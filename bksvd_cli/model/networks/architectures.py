"""The gauge, the refiner and the smoother. `runtime.py` runs them, and `training/` trains them."""

from typing import Protocol, TypeVar

Map = TypeVar("Map")

GAUGE_WIDTH, GAUGE_LEVELS = 64, 4
GAUGE_OUTPUTS = 18  # A log level for five bands of three planes, and each plane's doubt.
REFINER_WIDTHS = (48, 96, 128)  # At half, a quarter and an eighth of the size.
# For 2x2 pixels: three planes' corrections and log variances; in a stack also the joint share.
REFINER_OUTPUTS = {"refiner": 24, "stack_refiner": 28}
SMOOTHER_WIDTH = 48


class Layers(Protocol[Map]):
    """Weights by name. A result is added `onto` a map, which may be changed in place."""

    def convolve(
        self,
        name: str,
        source: Map,
        width: int,
        size: int = 3,
        *,
        stride: int = 1,
        rectify: bool = False,
        onto: Map | None = None,
    ) -> Map:
        """To `width` channels, with zeros beyond the border."""

    def enlarge(self, name: str, source: Map, width: int, size: int, *, onto: Map) -> Map:
        """To twice the size, by a transposed convolution of size 2, or a repeated one of 1."""


def _residual(layers: Layers[Map], name: str, x: Map, width: int, size: int = 3) -> Map:
    inner = layers.convolve(f"{name}.a", x, width, size, rectify=True)
    return layers.convolve(f"{name}.b", inner, width, size, onto=x)


def gauge(layers: Layers[Map], detail: Map, clues: Map) -> Map:
    """From each pixel's detail and each 8x8 block's clues, to readings for each block."""
    width = GAUGE_WIDTH
    x = layers.convolve("pixels.0", detail, 32, 4, stride=2, rectify=True)
    x = layers.convolve("pixels.2", x, 48, stride=2, rectify=True)
    x = layers.convolve("pixels.4", x, width, stride=2, onto=layers.convolve("first", clues, width))
    kept = [_residual(layers, "ins.0", x, width)]
    for level in range(1, GAUGE_LEVELS):
        x = layers.convolve(f"down.{level - 1}", kept[-1], width, 2, stride=2)
        kept.append(_residual(layers, f"ins.{level}", x, width))
    x = _residual(layers, f"outs.{GAUGE_LEVELS - 1}", kept.pop(), width)
    for level in reversed(range(GAUGE_LEVELS - 1)):
        x = layers.enlarge(f"up.{level}", x, width, 1, onto=kept[level])
        x = _residual(layers, f"outs.{level}", x, width)
    return layers.convolve("last", x, GAUGE_OUTPUTS, 1)


def refiner(layers: Layers[Map], clues: Map, outputs: int) -> Map:
    """From the clues of each 2x2 cell, to its outputs."""

    def blocks(name: str, x: Map, width: int, count: int = 1) -> Map:
        for index in range(count):
            x = _residual(layers, f"{name}.{index}", x, width)
        return x

    a, b, c = REFINER_WIDTHS
    half = blocks("in1", layers.convolve("first", clues, a), a)
    quarter = blocks("in2", layers.convolve("down1", half, b, 2, stride=2), b)
    x = blocks("middle", layers.convolve("down2", quarter, c, 2, stride=2), c, 2)
    x = blocks("out2", layers.enlarge("up2", x, b, 2, onto=quarter), b)
    x = blocks("out1", layers.enlarge("up1", x, a, 2, onto=half), a)
    return layers.convolve("last", x, outputs)


def smoother(layers: Layers[Map], clues: Map, outputs: int) -> Map:
    """From the clues of each 8x8 block, to its weight for each filter."""
    x = layers.convolve("first", clues, SMOOTHER_WIDTH, 1)
    for index, size in enumerate((1, 3, 3)):
        x = _residual(layers, f"middle.{index}", x, SMOOTHER_WIDTH, size)
    return layers.convolve("last", x, outputs, 1)
