"""A series without its banding, which is measured across each whole frame before any tile."""

from dataclasses import dataclass, replace
from functools import lru_cache
from threading import Lock

import numpy as np

from bksvd_cli.frames import Box, Doubles, Flags, Frame, Samples, Series, result_type
from bksvd_cli.model.banding import Banding, Steps, may_be_banded
from bksvd_cli.model.pyramid import widen
from bksvd_cli.settings import DenoiseSettings, Stripes

DIRECTIONS = (Stripes.ROWS, Stripes.COLUMNS)  # By the axis that counts their lines.
LINES_READ = 512  # At a time; and all that a first look takes.
GLANCE, MOST_SAMPLES = 256, 2048  # Samples of a line: for that look, and to correct it.
FRAMES_JUDGED = 3
FRAMES_HELD = 256  # Their offsets are small, and a window of neighbours asks for them again.
PLAIN_REACH = 2  # Equal pixels so far on all sides are padding or saturation, and have no banding.


@dataclass(frozen=True)
class Stripe:
    """The banding along one direction.

    Attributes:
        std: the offsets' standard deviation, in the file's units.
        share: how much of it is taken out.
        asked: the user asked for its removal; otherwise it was found.
    """

    direction: Stripes
    std: float
    share: float
    asked: bool


def stripes_in(series: Series, settings: DenoiseSettings) -> tuple[Stripe, ...]:
    """The banding that the user names, and any other that is evident.

    Noise hides banding, and denoising would lay it bare. So even unasked, it loses the share that
    the noise has of both variances. Strong lines, which may be the scene's, keep nearly all.
    """
    frames = np.unique(np.linspace(0, series.count - 1, FRAMES_JUDGED).astype(int)).tolist()
    stripes = []
    for axis, direction in enumerate(DIRECTIONS):
        lines, span = (
            _middle(series.shape[axis], LINES_READ),
            _middle(series.shape[1 - axis], MOST_SAMPLES),
        )
        asked = settings.stripes in (direction, Stripes.BOTH)
        glances = (_lines(series, frame, axis, lines, span, GLANCE) for frame in frames)
        looks = [
            list(map(Banding, _steps(glance, series)))
            if asked or any(map(may_be_banded, np.moveaxis(glance.pixels, -1, 0)))
            else []
            for glance in glances
        ]
        evident = [[band for band in look if band.evident] for look in looks]
        if asked:
            std = float(np.median([max(band.std for band in look) for look in looks]))
            stripes.append(Stripe(direction, std, 1.0, asked=True))
        elif 2 * sum(map(bool, evident)) >= len(frames):
            std, noise = np.median([(b.std, b.noise) for look in evident for b in look], axis=0)
            noise = noise if settings.sigma is None else min(noise, settings.sigma)
            share = min(settings.strength, 1) * (noise / np.hypot(noise, std)) ** 2
            stripes.append(
                Stripe(
                    direction,
                    float(std),
                    0.0 if settings.follows_paper else float(share),
                    asked=False,
                )
            )
    return tuple(stripes)


def without_stripes(series: Series, stripes: tuple[Stripe, ...]) -> Series:
    """With the offsets subtracted, as floats. Unseen, clipped and plain samples are spared."""
    stripes, lock = tuple(stripe for stripe in stripes if stripe.share), Lock()

    @lru_cache(FRAMES_HELD)
    def offsets(index: int, stripe: Stripe) -> Doubles:
        """(lines, channels)."""
        axis = DIRECTIONS.index(stripe.direction)
        count = series.shape[axis]
        spans = (range(i, min(i + LINES_READ + 1, count)) for i in range(0, count, LINES_READ))
        parts = [
            _steps(
                _lines(series, index, axis, lines, range(series.shape[1 - axis]), MOST_SAMPLES),
                series,
            )
            for lines in spans
        ]
        bands = [
            Banding(Steps(*map(np.concatenate, zip(*channel, strict=True))))
            for channel in zip(*parts, strict=True)
        ]
        return stripe.share * np.column_stack([band.offsets() for band in bands])

    def read(index: int, box: Box) -> Frame:
        outer = box.grown(2 * PLAIN_REACH, *series.box.shape)
        frame, inner = series.read(index, outer), box.within(outer)
        free, frame = ~_fixed(frame, series)[inner.slices], frame.crop(inner)
        pixels = frame.pixels.astype(result_type(frame.pixels))
        for stripe in stripes:
            axis = DIRECTIONS.index(stripe.direction)
            with lock:
                own = offsets(index, stripe)[box.slices[axis]]
            np.subtract(pixels, np.expand_dims(own, 1 - axis), out=pixels, where=free)
        return replace(frame, pixels=pixels)

    return replace(series, reader=read) if stripes else series


def _middle(length: int, most: int) -> range:
    return range(length)[max(length - most, 0) // 2 :][:most]


def _lines(series: Series, index: int, axis: int, lines: range, span: range, samples: int) -> Frame:
    """As rows, with about so many samples from a span of each."""
    rows, columns = (span, lines) if axis else (lines, span)
    frame = series.read(index, Box(rows.start, columns.start, rows.stop, columns.stop))
    stride = max(len(span) // samples, 1)

    def thinned(array: Samples | None) -> Samples | None:
        if array is None:
            return None
        return np.broadcast_to(array, frame.pixels.shape).swapaxes(0, axis)[:, ::stride]

    pixels = np.ascontiguousarray(thinned(frame.pixels))
    return Frame(pixels, thinned(frame.nodata), thinned(frame.hidden))


def _steps(lines: Frame, series: Series) -> list[Steps]:
    """For each channel."""
    values = lines.pixels.astype(result_type(lines.pixels))
    values[_fixed(lines, series)] = np.nan
    return [Steps.of(plane) for plane in np.moveaxis(values, -1, 0)]


def _fixed(frame: Frame, series: Series) -> Flags:
    """The samples that no offset has moved."""
    pixels, unseen = frame.pixels, frame.unseen()
    varied = np.zeros(pixels.shape, bool)
    for flags, values in ((varied, pixels), (varied.swapaxes(0, 1), pixels.swapaxes(0, 1))):
        differs = values[1:] != values[:-1]
        flags[1:] |= differs
        flags[:-1] |= differs
    fixed = ~varied
    for plane in np.moveaxis(fixed, -1, 0) if fixed.any() else ():
        edge = ~plane
        widen(edge)
        plane[:] = ~edge
        for _ in range(PLAIN_REACH):
            widen(plane)
    if series.limits:
        fixed |= pixels == series.limits[1]
    return fixed if unseen is None else fixed | unseen
