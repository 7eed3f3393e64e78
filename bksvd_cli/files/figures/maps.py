"""An uncertainty or a residual as a picture, with its scale in the file's units."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from PIL import Image

from bksvd_cli.files.figures import layout
from bksvd_cli.frames import Floats, Samples

SMALLEST_SIDE = 384  # Room for the scale's labels.
SHEET_SIDE = 512  # Of each plane, when a stack's are shown together.
TEXT_SHARE = 60  # The scale's text is this many times smaller than a large map is wide.
# Dark violet through red to pale yellow. Brightness rises throughout, so it also reads in grey.
HEAT = np.array([(0, 0, 8), (75, 15, 110), (180, 55, 90), (245, 135, 20), (252, 250, 170)]) / 255


def for_sheet(values: Floats, *, alone: bool) -> Floats:
    """A plane at the size at which it is drawn: its own, unless it is tiny or one of several."""
    side = max(values.shape[:2])
    if alone and side >= SMALLEST_SIDE:
        return values
    return layout.fitted(values, side * math.ceil(SMALLEST_SIDE / side) if alone else SHEET_SIDE)


def _heat(levels: Samples) -> Image.Image:
    steps, anchors = np.linspace(0, 1, 256), np.linspace(0, 1, len(HEAT))
    palette = np.column_stack([np.interp(steps, anchors, channel) for channel in HEAT.T])
    image = layout.as_image(levels).getchannel(0)
    image.putpalette(np.rint(palette * 255).astype(np.uint8).tobytes())
    return image.convert("RGB")


def draw_deviations(planes: Mapping[str, Floats]) -> Samples:
    """`planes` maps captions to (height, width, channels); channels are pooled."""
    pooled = {
        caption: np.sqrt(np.einsum("ijc,ijc->ij", values, values)[..., None] / values.shape[2])
        for caption, values in planes.items()
    }
    return _sheet(pooled, 0, _reach(pooled), _heat, "Standard deviation")


def draw_residuals(planes: Mapping[str, Floats]) -> Samples:
    """`planes` maps captions to (height, width, 1 or 3); mid grey is no change."""
    reach = _reach(planes)
    return _sheet(planes, -reach, reach, layout.as_image, "Removed")


def _reach(planes: Mapping[str, Floats]) -> float:
    return max(map(layout.reach, planes.values())) or 1.0


def _sheet(
    planes: Mapping[str, Floats],
    low: float,
    high: float,
    paint: Callable[[Samples], Image.Image],
    title: str,
) -> Samples:
    tiles = [
        layout.captioned(paint((values - low) / (high - low)), caption)
        for caption, values in planes.items()
    ]
    across = math.ceil(math.sqrt(len(tiles)))
    grid = layout.column([layout.row(tiles[i : i + across]) for i in range(0, len(tiles), across)])
    width = max(grid.width, SMALLEST_SIDE)
    size = max(layout.TEXT_SIZE, width // TEXT_SHARE)
    bar = paint(np.broadcast_to(np.linspace(0, 1, width)[:, None], (size, width, 1)))
    ticks = Image.new("RGB", (width, layout.text_line(title, size).height), layout.PAPER)
    for share in np.linspace(0, 1, 5):
        label = layout.text_line(layout.number(low + share * (high - low)), size)
        ticks.paste(label, (round(share * (width - label.width)), 0))
    heading = layout.text_line(f"{title}, in the file's units", size)
    return layout.framed(layout.column([grid, layout.column([heading, bar, ticks], gap=2)]))
