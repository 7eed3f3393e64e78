"""Captions, rows and columns of Pillow images."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bksvd_cli.files.conversion import bands
from bksvd_cli.frames import Floats, Samples

PAPER, INK = (24, 24, 24), (235, 235, 235)  # Dark, so that the margins do not outshine a night sky.
GAP = 8
TEXT_SIZE = 16
TOP_PERCENTILE = 99.5  # So that a few outliers do not take a whole scale.
ENOUGH_SAMPLES = 1_000_000  # For a percentile.


def fitted(values: Samples, side: int) -> Floats:
    """(height, width, channels), averaged down or repeated up until its longer side is `side`."""
    height, width = values.shape[:2]
    scale = side / max(height, width)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    method = Image.Resampling.BOX if scale < 1 else Image.Resampling.NEAREST
    planes = (np.ascontiguousarray(plane, np.float32) for plane in np.moveaxis(values, 2, 0))
    return np.dstack([np.asarray(Image.fromarray(plane).resize(size, method)) for plane in planes])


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


def framed(image: Image.Image) -> Samples:
    """The finished figure, with a margin, as (height, width, 3) bytes."""
    sheet = Image.new("RGB", (image.width + 2 * GAP, image.height + 2 * GAP), PAPER)
    sheet.paste(image, (GAP, GAP))
    return np.asarray(sheet)


def number(value: float) -> str:
    """Three significant digits, or all of those before the point."""
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def percentiles(values: Samples, shares: Sequence[float]) -> list[float]:
    """Of the finite values; zeros if there is none."""
    finite = values[np.isfinite(values)]
    return np.percentile(finite, shares).tolist() if finite.size else [0.0] * len(shares)


def reach(values: Samples) -> float:
    """The end of a scale for `values`. Zeros do not count: inpainting leaves most untouched."""
    step = max(np.count_nonzero(values) // ENOUGH_SAMPLES, 1)
    rows = values[::step]
    return percentiles(abs(rows[rows != 0]), [TOP_PERCENTILE])[0]
