"""An uncertainty or a residual as a picture, with its scale in the file's units."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from bksvd_cli.files.figures import layout
from bksvd_cli.files.figures.plotting import plotted
from bksvd_cli.frames import Floats, LazyArray, Pixels, Samples

SMALLEST_SIDE = 384  # Room for the scale's labels.
SHEET_SIDE = 512  # Of each plane, when a stack's are shown together.
TEXT_SHARE = 60  # The scale's text is this many times smaller than a large map is wide.
HEAT, GREYS = "inferno", "gray"  # Brightness rises throughout both, so they also read in print.
SCALE_LINES = 5  # The height of the scale with its labels, in lines of text.


def for_sheet(values: Pixels, *, alone: bool) -> Pixels:
    """A plane at the size at which it is drawn: its own, unless it is tiny or one of several."""
    side = max(values.shape[:2])
    if alone and side >= SMALLEST_SIDE:
        return values
    return layout.fitted(values, side * math.ceil(SMALLEST_SIDE / side) if alone else SHEET_SIDE)


def _painted(levels: Samples, colours: str) -> Image.Image:
    """Pixel for pixel, which matplotlib's resampling of a large map would not be."""
    from matplotlib import colormaps

    image = layout.as_image(levels)
    if levels.shape[2] > 1:
        return image
    image = image.getchannel(0)
    image.putpalette(colormaps[colours](np.arange(256), bytes=True)[:, :3].tobytes())
    return image.convert("RGB")


def _scale(low: float, high: float, colours: str, title: str, width: int) -> Image.Image:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize, to_hex

    size = max(layout.TEXT_SIZE, width // TEXT_SHARE)
    paper, ink = (to_hex(np.divide(colour, 255).tolist()) for colour in (layout.PAPER, layout.INK))
    style = {"font.size": size, "figure.facecolor": paper}
    style |= dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color"), ink)

    def draw(figure: Any) -> None:
        shown = ScalarMappable(Normalize(low, high), colours)
        figure.colorbar(shown, figure.subplots(), orientation="horizontal", label=title)

    return Image.fromarray(plotted(width, SCALE_LINES * size, draw, style))


def _pooled(values: Floats) -> Floats:
    return np.sqrt(np.einsum("ijc,ijc->ij", values, values)[..., None] / values.shape[2])


def draw_deviations(planes: Mapping[str, Pixels]) -> LazyArray:
    """`planes` maps captions to (height, width, channels); channels are pooled."""
    pooled = {caption: LazyArray.of(_pooled, values) for caption, values in planes.items()}
    return _sheet(pooled, 0, _reach(pooled), HEAT, "Standard deviation")


def draw_residuals(planes: Mapping[str, Pixels]) -> LazyArray:
    """`planes` maps captions to (height, width, 1 or 3); mid grey is no change."""
    reach = _reach(planes)
    return _sheet(planes, -reach, reach, GREYS, "Removed")


def _reach(planes: Mapping[str, Pixels]) -> float:
    return max(map(layout.reach, planes.values())) or 1.0


def _sheet(
    planes: Mapping[str, Pixels],
    low: float,
    high: float,
    colours: str,
    title: str,
) -> LazyArray:
    def paint(values: Floats) -> Image.Image:
        return _painted((values - low) / (high - low), colours)

    grid: Pixels
    if list(planes) == [""]:  # It has the picture's own size, so it is painted as it is written.
        grid = LazyArray.of(lambda values: np.asarray(paint(values)), planes[""])
    else:
        tiles = [layout.captioned(paint(values[:]), caption) for caption, values in planes.items()]
        across = math.ceil(math.sqrt(len(tiles)))
        rows = [layout.row(tiles[i : i + across]) for i in range(0, len(tiles), across)]
        grid = np.asarray(layout.column(rows))
    label, width = f"{title}, in the file's units", max(grid.shape[1], SMALLEST_SIDE)
    return layout.framed(grid, np.asarray(_scale(low, high, colours, label, width)))
