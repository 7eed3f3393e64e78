"""A picture of noise models: the noise against brightness, and against frequency."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bksvd_cli.frames import Box, Doubles, Samples
from bksvd_cli.model.noise.model import ChannelGroup, NoiseModel

WIDTH, ROW_HEIGHT = 1000, 400
OVERSAMPLING = 2  # Pillow draws lines without antialiasing.
PANELS = (Box(76, 74, 346, 480), Box(76, 574, 346, 980))
FONT_SIZE, LINE_HEIGHT = 14, 18
MOST_ROWS, MOST_LINES = 8, 8  # More series or channels than this would not be legible.
POINTS = 100
TICKS = 6
INK, GRID = "#202020", "#e2e2e2"
CHANNEL_COLOURS = (("red", "#d1342c"), ("green", "#1f9246"), ("blue", "#2c63d1"))
PLANE_COLOURS = (("brightness", INK), ("red-blue", "#d9822b"), ("green-magenta", "#a23fb5"))
OTHER_COLOURS = (INK, "#d9822b", "#1596a8", "#a23fb5", "#7a8b1e", "#d1342c", "#2c63d1", "#888888")


class Line(NamedTuple):
    name: str
    colour: str
    across: Doubles
    up: Doubles


class Canvas:
    """Draws in the picture's final pixels on a larger image."""

    def __init__(self, rows: int) -> None:
        size = (WIDTH * OVERSAMPLING, rows * ROW_HEIGHT * OVERSAMPLING)
        self.image, self.top = Image.new("RGB", size, "white"), 0
        self._pen = ImageDraw.Draw(self.image)
        self._font = ImageFont.load_default(FONT_SIZE * OVERSAMPLING)

    def _place(self, x: float, y: float) -> tuple[float, float]:
        return x * OVERSAMPLING, (y + self.top) * OVERSAMPLING

    def text(self, x: float, y: float, words: str, anchor: str, colour: str = INK) -> None:
        self._pen.text(self._place(x, y), words, colour, self._font, anchor)

    def line(self, xs: Sequence[float], ys: Sequence[float], colour: str, width: int = 1) -> None:
        points = [self._place(x, y) for x, y in zip(xs, ys, strict=True)]
        self._pen.line(points, colour, width * OVERSAMPLING, joint="curve")


def draw_noise(models: Sequence[NoiseModel]) -> Samples:
    """(height, width, 3) uint8, with a row for each model."""
    shown = models[:MOST_ROWS]
    canvas = Canvas(len(shown))
    for row, model in enumerate(shown):
        canvas.top = row * ROW_HEIGHT
        series = f"Series {row + 1} of {len(models)}: " if len(models) > 1 else ""
        canvas.text(PANELS[0].left, 22, series + model.describe()[0], "lm")
        tones = [line for b, span in model.spans() for line in _by_brightness(b, span.start)]
        spectra = [line for b, span in model.spans() for line in _by_frequency(b, span.start)]
        _panel(canvas, PANELS[0], tones, "Sigma by brightness", "Brightness, in the file's units")
        _panel(canvas, PANELS[1], spectra, "Spectrum (1 is white noise)", "Cycles a pixel")
    return np.asarray(canvas.image.reduce(OVERSAMPLING))


def _names(
    group: ChannelGroup, first: int, in_colour: Sequence[tuple[str, str]]
) -> Sequence[tuple[str, str]]:
    if len(group.channels) == len(in_colour):
        return in_colour
    numbers = range(first, first + len(group.channels))
    return [(f"channel {n + 1}", OTHER_COLOURS[n % len(OTHER_COLOURS)]) for n in numbers]


def _by_brightness(group: ChannelGroup, first: int) -> list[Line]:
    """Along a ramp on which every channel runs from its darkest to its brightest."""
    ramps = np.array([np.linspace(c.darkest, c.brightest, POINTS) for c in group.channels])
    sigmas = np.sqrt(group.variances(ramps))
    names = _names(group, first, CHANNEL_COLOURS)
    return [Line(*name, *line) for name, *line in zip(names, ramps, sigmas, strict=True)]


def _by_frequency(group: ChannelGroup, first: int) -> list[Line]:
    """Averaged over directions."""
    lines = []
    for name, grain in zip(_names(group, first, PLANE_COLOURS), group.grains, strict=True):
        side = len(grain.spectrum)
        rings = np.hypot(*np.indices((side, side))).round().astype(int).ravel()
        power = (np.bincount(rings, np.square(grain.spectrum).ravel()) / np.bincount(rings))[:side]
        frequencies = np.linspace(0, 0.5, POINTS)
        level = np.interp(frequencies, np.arange(side) / (2 * side), power / grain.variance)
        lines.append(Line(*name, frequencies, np.sqrt(level)))
    return lines


def _ticks(low: float, high: float) -> Doubles:
    """Round numbers that span the range."""
    span = (high - low) or abs(high) or 1.0
    power = 10 ** math.floor(math.log10(span / TICKS))
    step = next(power * factor for factor in (1, 2, 5, 10) if span <= TICKS * power * factor)
    first = math.floor(low / step)
    return step * np.arange(first, max(math.ceil(high / step), first + 1) + 1, dtype=float)


def _panel(canvas: Canvas, box: Box, lines: list[Line], title: str, label: str) -> None:
    lines = lines[:MOST_LINES]
    across = _ticks(min(x.across.min() for x in lines), max(x.across.max() for x in lines))
    up = _ticks(0, 1.05 * max(line.up.max() for line in lines))
    xs, ys = (
        np.linspace(box.left, box.right, len(across)),
        np.linspace(box.bottom, box.top, len(up)),
    )
    for value, x in zip(across, xs, strict=True):
        canvas.line([x, x], [box.top, box.bottom], GRID)
        canvas.text(x, box.bottom + 8, f"{value:g}", "mt")
    for value, y in zip(up, ys, strict=True):
        canvas.line([box.left, box.right], [y, y], GRID)
        canvas.text(box.left - 8, y, f"{value:g}", "rm")
    canvas.text(box.left, box.top - 18, title, "lm")
    canvas.text((box.left + box.right) / 2, box.bottom + 30, label, "mt")
    for index, line in enumerate(lines):
        x_of, y_of = np.interp(line.across, across, xs), np.interp(line.up, up, ys)
        canvas.line(x_of.tolist(), y_of.tolist(), line.colour, 2)
        if len(lines) > 1:
            # In the corner that the first line leaves free.
            high = lines[0].up[-1] > up[-1] / 2
            top = box.bottom - LINE_HEIGHT * len(lines) - 6 if high else box.top + 6
            canvas.text(box.right - 6, top + LINE_HEIGHT * index, line.name, "ra", line.colour)
