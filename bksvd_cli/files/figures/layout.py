"""Captions, rows and columns of Pillow images."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bksvd_cli.files.conversion import bands, map_strips
from bksvd_cli.frames import Box, Floats, LazyArray, Pixels, Samples

PAPER, INK = (24, 24, 24), (235, 235, 235)  # Dark, so that the margins do not outshine a night sky.
GAP = 8
TEXT_SIZE = 16
TOP_PERCENTILE = 99.5  # So that a few outliers do not take a whole scale.
ENOUGH_SAMPLES = 1_000_000  # For a percentile.


def fitted(values: Pixels, side: int) -> Floats:
    """(height, width, channels), averaged down or repeated up until its longer side is `side`."""
    height, width, channels = values.shape
    scale = side / max(height, width)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    method = Image.Resampling.BOX if scale < 1 else Image.Resampling.NEAREST
    narrow = np.empty((channels, height, size[0]), np.float32)

    def resized(plane: Samples, rows: int) -> Floats:
        image = Image.fromarray(np.ascontiguousarray(plane, np.float32))
        return np.asarray(image.resize((size[0], rows), method))

    def fill(rows: slice) -> None:
        narrow[:, rows] = [resized(plane, len(plane)) for plane in np.moveaxis(values[rows], 2, 0)]

    map_strips(fill, values)
    return np.dstack([resized(plane, size[1]) for plane in narrow])


def as_image(levels: Samples) -> Image.Image:
    """From one or three channels that run from 0 to 1. A missing value is black."""
    eight_bits = np.empty(levels.shape, np.uint8)
    for rows in bands(levels):
        eight_bits[rows] = np.rint(np.nan_to_num(levels[rows]).clip(0, 1) * 255)
    return Image.fromarray(np.broadcast_to(eight_bits, (*levels.shape[:2], 3)))


def text_line(text: str, size: int = TEXT_SIZE) -> Image.Image:
    font = ImageFont.load_default(size)
    line = Image.new("RGB", (int(font.getlength(text)) + 1, size * 4 // 3), PAPER)
    ImageDraw.Draw(line).text((0, 0), text, INK, font)
    return line


def row(images: Sequence[Image.Image], gap: int = GAP) -> Image.Image:
    """Side by side, aligned at the top."""
    width = sum(image.width + gap for image in images) - gap
    sheet, left = Image.new("RGB", (width, max(image.height for image in images)), PAPER), 0
    for image in images:
        sheet.paste(image, (left, 0))
        left += image.width + gap
    return sheet


def column(images: Sequence[Image.Image], gap: int = GAP) -> Image.Image:
    """One below the other, aligned at the left."""
    flip = Image.Transpose.TRANSPOSE
    return row([image.transpose(flip) for image in images], gap).transpose(flip)


def captioned(image: Image.Image, text: str) -> Image.Image:
    return column([text_line(text), image], gap=2) if text else image


def framed(*parts: Pixels) -> LazyArray:
    """The finished figure: (height, width, 3) bytes, one part below the other, with a margin."""
    places, top = [], GAP
    for height, width, _ in (part.shape for part in parts):
        places.append(Box(top, GAP, top + height, GAP + width))
        top += height + GAP

    def read(box: Box) -> Samples:
        sheet = np.tile(np.array(PAPER, np.uint8), (*box.shape, 1))
        for part, place in zip(parts, places, strict=True):
            if shown := place.overlap(box):
                sheet[shown.within(box).slices] = part[shown.within(place).slices]
        return sheet

    return LazyArray((top, max(place.right for place in places) + GAP), read)


def number(value: float) -> str:
    """Three significant digits, or all of those before the point."""
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def percentiles(values: Samples, shares: Sequence[float]) -> list[float]:
    """Of the finite values; zeros if there is none."""
    finite = values[np.isfinite(values)]
    return np.percentile(finite, shares).tolist() if finite.size else [0.0] * len(shares)


def reach(values: Pixels) -> float:
    """The end of a scale for `values`. Zeros do not count: inpainting leaves most untouched."""
    count = sum(map_strips(lambda rows: int(np.count_nonzero(values[rows])), values))
    step = max(count // ENOUGH_SAMPLES, 1)

    def sample(rows: slice) -> Samples:
        chosen = values[rows][-rows.start % step :: step]
        return abs(chosen[chosen != 0])

    return percentiles(np.concatenate(map_strips(sample, values)), [TOP_PERCENTILE])[0]
