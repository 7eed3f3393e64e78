"""From a restored frame to stored samples: scaling, rounding and clamping, a band at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bksvd_cli.files.planes import Layout
from bksvd_cli.frames import Flags, Frame, Pixels, Samples
from bksvd_cli.parallel import ordered_map

BAND_SAMPLES = 2**17  # Temporaries of this size stay in the cache.
STRIP_SAMPLES = 2**19  # Enough to be worth reading from disk, and handing to a thread.

Answer = TypeVar("Answer")


def bands(array: Pixels, samples: int = BAND_SAMPLES) -> Iterator[slice]:
    """Slices of rows that cover `array`."""
    height, *row = array.shape
    rows = max(1, samples // math.prod(row))
    return (slice(top, top + rows) for top in range(0, height, rows))


def map_strips(work: Callable[[slice], Answer], array: Pixels) -> list[Answer]:
    """The answers for slices of rows that cover `array`, from the pool."""
    return list(ordered_map(work, bands(array, STRIP_SAMPLES)))


def to_type(values: Samples, layout: Layout) -> Samples:
    """Round and clamp to the layout's integers, with NaN as 0; floats only stay finite."""
    if layout.limits is None:
        largest = np.finfo(layout.dtype).max
        if largest < np.finfo(values.dtype).max:
            values = np.where(np.isinf(values), values, np.clip(values, -largest, largest))
        return values.astype(layout.dtype)
    low, high = layout.limits
    rounded = np.rint(values, dtype=values.dtype if layout.dtype.itemsize <= 2 else np.float64)
    ceiling = float(high) if float(high) <= high else np.nextafter(float(high), 0)  # 64 bits.
    np.clip(rounded, low, ceiling, out=rounded)
    rounded[np.isnan(rounded)] = 0
    return rounded.astype(layout.dtype)


def step_off(stored: Samples, exact: Samples, hits: Flags, value: float, layout: Layout) -> None:
    """Move the `hits`, which were rounded onto a reserved value, to its nearer neighbour."""
    upward = exact[hits] >= value
    if layout.limits is None:
        toward = np.where(upward, np.inf, -np.inf).astype(layout.dtype)
        stored[hits] = np.nextafter(stored[hits], toward * (-1 if _is_extreme(value) else 1))
        return
    low, high = layout.limits
    above, below = (
        (value + 1 if value < high else value - 1),
        (value - 1 if value > low else low + 1),
    )
    stored[hits] = np.where(upward, layout.dtype.type(above), layout.dtype.type(below))


def _is_extreme(value: float) -> bool:
    return value >= float(np.finfo(np.float32).max)


def _in_all_channels(flags: Flags) -> Flags:
    every = flags[..., 0].copy()
    for channel in range(1, flags.shape[2]):  # NumPy's own reduction is slow on a short last axis.
        every &= flags[..., channel]
    return every


@dataclass(frozen=True)
class Conversion:
    """How the values of a plane become those of the output: value * gain + offset.

    Attributes:
        measures: the values describe the picture, and are NaN where it has none.
    """

    source: Layout
    target: Layout
    gain: float = 1.0
    offset: float = 0.0
    measures: bool = False

    @property
    def _same_units(self) -> bool:
        return (self.source.dtype, self.gain, self.offset) == (self.target.dtype, 1, 0)

    @property
    def retypes(self) -> bool:
        return (self.source.dtype, self.source.top) != (self.target.dtype, self.target.top)

    @property
    def new_units(self) -> bool:
        """Whether a value means something else in the output. Floats keep the file's units."""
        return self.retypes and self.target.limits is not None

    def alpha(self, alpha: Samples | None) -> Samples | None:
        if alpha is None or not self.target.alphas:
            return None
        if self._same_units:
            return alpha
        gain = self.target.white / self.source.white if self.source.limits else abs(self.gain)
        converted = np.empty(alpha.shape, self.target.dtype)
        for rows in bands(alpha):
            scaled = alpha[rows] * np.float64(gain if self.target.limits else 1)
            converted[rows] = to_type(scaled, self.target)
        return converted

    def store(
        self, result: Samples, frame: Frame, alpha: Samples | None, out: Samples, kept: Flags
    ) -> None:
        """Fill `out` from the restored `frame`, and mark in `kept` the unchanged pixels."""
        marks = [
            None if mark is None else np.broadcast_to(mark, frame.pixels.shape)
            for mark in (frame.nodata, frame.hidden)
        ]

        def fill(rows: slice) -> None:
            nodata, hidden = (None if mark is None else mark[rows] for mark in marks)
            band = Frame(frame.pixels[rows], nodata, hidden)
            with np.errstate(over="ignore", invalid="ignore"):
                if self.measures:
                    out[rows], kept[rows] = to_type(result[rows], self.target), False
                    if hidden is not None:
                        out[rows][hidden] = np.nan
                else:
                    opacity = None if alpha is None else alpha[rows, :, :1]
                    out[rows], kept[rows] = self._band(result[rows], band, opacity)

        map_strips(fill, result)

    def _band(
        self, result: Samples, frame: Frame, opacity: Samples | None
    ) -> tuple[Samples, Flags]:
        original, target = frame.pixels, self.target
        if result.dtype.kind != "f" or result.dtype.itemsize < 4:
            result = result.astype(np.float64)
        # Compared in the result's precision, which may be less than the file's.
        same = result == original.astype(result.dtype)
        if original.dtype.kind == "f":
            same |= np.isnan(result) & np.isnan(original)
        if frame.hidden is not None:
            same |= frame.hidden
        exact = result if self._same_units else np.where(same, original, result)
        if self.source.premultiplied and opacity is not None:
            exact = self._under_opacity(exact, original, opacity)
        if (self.gain, self.offset) != (1, 0):
            exact = exact * np.float64(self.gain) + self.offset
        stored = to_type(exact, target)
        if self._same_units and self.source.premultiplied == target.premultiplied:
            np.copyto(stored, original, where=same)

        missing = None if frame.nodata is None else frame.nodata & same
        if target.nodata is not None:
            reserved = target.dtype.type(target.nodata)
            step_off(stored, exact, stored == reserved, reserved.item(), target)
            if target.limits is not None:
                stored[~np.isfinite(exact)] = reserved
            if missing is not None:
                stored[missing] = reserved
        elif missing is not None and target.limits is None:
            stored[missing] = np.nan
        if target.key is not None and opacity is not None:
            hits = _in_all_channels(stored == target.key) & (opacity[..., 0] > 0)
            step_off(stored[..., -1], exact[..., -1], hits, target.key[-1], target)
        return stored, _in_all_channels(stored == original if self._rounds else same)

    @property
    def _rounds(self) -> bool:
        return self._same_units and self.target.limits is not None

    def _under_opacity(self, exact: Samples, original: Samples, opacity: Samples) -> Samples:
        """Premultiplied colour may not exceed its alpha; other formats want it divided out."""
        if self.source.limits is not None:
            exact = np.minimum(exact, np.maximum(opacity, original))
        if self.target.premultiplied:
            return exact
        return exact * np.float64(self.source.white) / np.where(opacity > 0, opacity, np.inf)
