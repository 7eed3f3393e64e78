"""A picture of noise models: the noise against brightness, and against frequency."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bksvd_cli.files.figures.plotting import plotted
from bksvd_cli.frames import Samples
from bksvd_cli.model.noise.bands import centre_frequencies
from bksvd_cli.model.noise.model import NoiseModel

WIDTH, ROW_HEIGHT, FONT_SIZE = 1000, 400, 14
MOST_ROWS, MOST_LINES = 8, 8  # More series or channels than this would not be legible.
POINTS = 100
PLANE_NAMES = ("brightness", "red-blue", "green-magenta")
PRIMARIES = {"red": "tab:red", "green": "tab:green", "blue": "tab:blue"}


def draw_noise(models: Sequence[NoiseModel]) -> Samples:
    """(height, width, 3) uint8, with a row for each model."""
    shown = models[:MOST_ROWS]
    draw = partial(_draw_rows, shown, len(models))
    return plotted(WIDTH, len(shown) * ROW_HEIGHT, draw, {"font.size": FONT_SIZE})


def _draw_rows(shown: Sequence[NoiseModel], count: int, figure: Any) -> None:
    for row, (tones, spectra) in enumerate(figure.subplots(len(shown), 2, squeeze=False)):
        series = f"Series {row + 1} of {count}: " if count > 1 else ""
        tones.set_title(series + shown[row].describe()[0], loc="left", fontsize="medium")
        tones.set(xlabel="Brightness, in the file's units", ylabel="Standard deviation")
        spectra.set(xlabel="Cycles a pixel", ylabel="Spectrum (1 is white noise)")
        _draw_model(shown[row], tones, spectra)


def _draw_model(model: NoiseModel, tones: Any, spectra: Any) -> None:
    names = model.names or [f"channel {number + 1}" for number in range(len(model.channels))]
    ink = "black" if len(names) == 1 else None
    for group, span in model.spans():
        if span.start >= MOST_LINES:
            break
        # Along a ramp on which every channel runs from its darkest to its brightest.
        ramps = np.array([np.linspace(c.darkest, c.brightest, POINTS) for c in group.channels])
        for name, ramp, variances in zip(names[span], ramps, group.variances(ramps), strict=True):
            tones.plot(ramp, np.sqrt(variances), label=name, color=PRIMARIES.get(name, ink))
        planes = PLANE_NAMES if len(group.channels) == len(PLANE_NAMES) else names[span]
        for name, spectrum in zip(planes, group.spectra[: group.noisy_planes], strict=False):
            levels = np.divide(spectrum.levels, np.sqrt(spectrum.variance))
            spectra.plot(centre_frequencies(), levels, "o-", label=name, color=ink)
    for axes in (tones, spectra):
        axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
        axes.grid(color="0.9")
        if len(axes.lines) > 1:
            axes.legend(axes.lines, [line.get_label() for line in axes.lines])
