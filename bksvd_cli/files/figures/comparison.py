"""Before, after and residual, whole and enlarged, in one labelled picture."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from bksvd_cli.files.figures import layout
from bksvd_cli.frames import Box, Floats, LazyArray, Pixels, Samples

SIDE = 512  # Of each panel: three across fit a laptop's screen.
ZOOM = 4  # Of the detail, over the picture or its pixels, whichever is drawn larger.
SURVEY_SIDE = 256  # The stretch and the detail's place are chosen on a copy of this size.
BLACK_AND_WHITE = (0.1, 99.9)  # Percentiles.
DARKEST_MEDIAN = 0.2  # Darker pictures, such as skies and fluorescence, are lifted to this.
SMALLEST_GAMMA = 0.25  # Any steeper, and the noise of an empty background would fill the range.
SCREEN_GAMMA = 1 / 2.2
MARKER = (255, 210, 0)


def viewable(values: Samples, *, colour: bool, paper: int = 0) -> Samples:
    """One or three channels. `paper` is the light where there is no ink: 0 for a residual."""
    if colour and values.shape[2] == 4:  # CMYK: more ink is less light.
        return paper - (values[..., :3].astype(np.float32) + values[..., 3:])
    if values.shape[2] == 1 or (colour and values.shape[2] == 3):
        return values
    return values.mean(axis=2, keepdims=True, dtype=np.float32)


def in_colour(mosaic: Pixels, pattern: str) -> LazyArray:
    """At the same size, with every pixel in the colour of its 2x2 cell; grey if that is not RGB."""
    height, width = mosaic.shape[:2]
    shares = np.array([[place == colour for colour in "RGB"] for place in pattern], np.float32)
    shares = shares if set(pattern) == set("RGB") else np.ones((4, 1), np.float32)
    shares /= shares.sum(axis=0)

    def read(box: Box) -> Samples:
        # Around an odd edge, the last cell borrows the line before it.
        top, left = max(box.top // 2 * 2 - 2, 0), max(box.left // 2 * 2 - 2, 0)
        around = Box(top, left, min(box.bottom + 1, height), min(box.right + 1, width))
        values = mosaic[around.slices][..., 0].astype(np.float32)
        values = np.pad(values, [(0, side % 2) for side in values.shape], mode="reflect")
        cells = np.dstack([values[row::2, column::2] for row in (0, 1) for column in (0, 1)])
        return (cells @ shares).repeat(2, axis=0).repeat(2, axis=1)[box.within(around).slices]

    return LazyArray((height, width), read)


Tone = Callable[[Floats], Floats]


def _balance(after: Floats) -> tuple[Tone, str]:
    """As `_stretch`, for a sensor's linear colours, which have no white balance yet."""
    ends = [layout.percentiles(colour, BLACK_AND_WHITE) for colour in np.moveaxis(after, 2, 0)]
    low, high = np.array(ends, np.float32).T
    span = np.where(high > low, high - low, 1)
    return (lambda values: ((values - low) / span).clip(0) ** SCREEN_GAMMA), " (rough colours)"


def _stretch(after: Floats) -> tuple[Tone, str]:
    """A map from values to 0..1, and its description."""
    low, median, high = layout.percentiles(after, [BLACK_AND_WHITE[0], 50, BLACK_AND_WHITE[1]])
    if high <= low:
        low, high = low - 1, high + 1
    middle, gamma = (median - low) / (high - low), 1.0
    if 0 < middle < DARKEST_MEDIAN:
        gamma = max(math.log(DARKEST_MEDIAN) / math.log(middle), SMALLEST_GAMMA)
    words = f"stretched: {layout.number(low)} to {layout.number(high)}"
    words += f", gamma {gamma:.2f}" if gamma < 1 else ""
    return (lambda values: ((values - low) / (high - low)).clip(0) ** gamma), f" ({words})"


def _busiest(interest: Floats, side: int, height: int, width: int) -> Box:
    """The detail's place in a picture of this size, where the reduced `interest` sums highest."""
    rows, columns = min(side, height), min(side, width)
    scale = max(interest.shape) / max(height, width)
    window = np.clip(np.rint(np.array([rows, columns]) * scale).astype(int), 1, interest.shape)
    sums = interest
    for axis, length in enumerate(window):
        centred = np.hanning(length + 2)[1:-1].astype(np.float32)
        sums = np.lib.stride_tricks.sliding_window_view(sums, length, axis=axis) @ centred
    row, column = np.unravel_index(sums.argmax(), sums.shape)
    top, left = min(int(row / scale), height - rows), min(int(column / scale), width - columns)
    return Box(top, left, top + rows, left + columns)


def _removed(before: Samples, after: Samples) -> Floats:
    residual = np.subtract(before, after, dtype=np.float32)
    residual[~np.isfinite(residual)] = 0
    return residual


def draw_plane(
    before: Pixels, after: Pixels, *, white: int | None, repaired: bool, mosaic: str | None = None
) -> Image.Image:
    """Six panels for one upright plane of one or three channels.

    Values are shown from 0 to `white`, or stretched if it is None. The detail is where most was
    changed if the plane was `repaired`, and else where most is to see. A plane behind the
    colour filter `mosaic` is shown in colour.
    """
    if mosaic:
        before, after = in_colour(before, mosaic), in_colour(after, mosaic)
    height, width = before.shape[:2]
    residual = LazyArray.of(_removed, before, after)
    survey = layout.fitted(after, SURVEY_SIDE)
    fit = _balance if mosaic else _stretch
    tone, stretch = (lambda values: values / white, "") if white else fit(survey)
    if repaired:
        changed = LazyArray.of(lambda old, new: (old != new).any(2, keepdims=True), before, after)
        interest = layout.fitted(changed, SURVEY_SIDE)[..., 0]
    else:
        light = np.nan_to_num(tone(survey)).clip(0, 1).mean(axis=2)
        edges = (np.diff(light, axis=axis, prepend=light.take([0], axis)) for axis in (0, 1))
        interest = np.hypot(*edges)
    longest = max(height, width)
    side = SIDE // longest * longest or SIDE  # Pixels are only ever repeated evenly.
    zoom = min(ZOOM * max(side // longest, 1), side)
    box, views = _busiest(interest, side // zoom, height, width), (before, after, residual)
    whole = [layout.fitted(values, side) for values in views]
    detail = [layout.fitted(values[box.slices], side // zoom * zoom) for values in views]
    overview, overview_reach = _painted(whole, tone)
    enlarged, enlarged_reach = _painted(detail, tone)
    corners = np.array([box.left, box.top, box.right, box.bottom]) * side / longest
    ImageDraw.Draw(overview[1]).rectangle(corners.tolist(), outline=MARKER)
    names = "Before" + stretch, "After", f"Residual (\u00b1{overview_reach})"
    details = (
        f"Before, enlarged {zoom}x (x {box.left}, y {box.top})",
        "After, enlarged",
        f"Residual, enlarged (\u00b1{enlarged_reach})",
    )
    panels = [
        layout.column([layout.captioned(top, name), layout.captioned(bottom, detail_name)])
        for top, name, bottom, detail_name in zip(overview, names, enlarged, details, strict=True)
    ]
    return layout.row(panels)


def _painted(views: Sequence[Floats], tone: Tone) -> tuple[list[Image.Image], str]:
    """Before, after and residual as images, and the residual that is drawn black or white."""
    before, after, residual = views
    reach = layout.reach(residual) or 1.0
    levels = tone(before), tone(after), 0.5 + residual / (2 * reach)
    return list(map(layout.as_image, levels)), layout.number(reach)


def draw_comparison(planes: Mapping[str, Image.Image]) -> Samples:
    """`planes` maps captions to the results of `draw_plane`."""
    blocks = [layout.captioned(plane, caption) for caption, plane in planes.items()]
    return layout.framed(np.asarray(layout.column(blocks, gap=3 * layout.GAP)))[:]
