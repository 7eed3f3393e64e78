"""Putting the groups of a tile's channels together again, and counting what was removed."""

import numpy as np

from bksvd_cli.frames import Box, Floats, Frame, Restored, Samples, Series, Tally, result_type
from bksvd_cli.restore.denoise.preparing import Prepared


class Canvas:
    """The `inner` part of a tile's frame. What is unseen, or never put, stays as it was."""

    def __init__(self, series: Series, frame: Frame, inner: Box, with_std: bool) -> None:
        self._count = series.count_pixels
        self._box, self._inner, self._before = inner, inner.slices, frame.crop(inner)
        self._pixels = self._before.pixels.astype(result_type(frame.pixels), order="C")
        self._std = np.zeros(self._pixels.shape, np.float32) if with_std else None
        self._unseen, self._tally = self._before.unseen(), Tally()
        self._hot = np.zeros(self._pixels.shape, bool)

    def put(self, span: slice, tile: Prepared, values: Samples, std: Floats | None) -> None:
        """Take some channels of the whole tile, as (channels, height, width)."""
        noise_power = tile.noise_power(values, self._box)
        for plane, channel in enumerate(range(span.start, span.stop)):
            new, old = values[plane][self._inner], self._pixels[..., channel]
            counted = seen = True if self._unseen is None else ~self._unseen[..., channel]
            if tile.hot is not None:
                self._hot[..., channel] = hot = seen & tile.hot[(*self._inner, plane)]
                counted = seen & ~hot
            removed = np.subtract(
                old, new, out=np.zeros(new.shape), where=counted, dtype=np.float64
            )
            count = new.size if counted is True else int(np.count_nonzero(counted))
            self._tally = self._tally.plus(
                Tally(count, float(np.vdot(removed, removed)), count * noise_power)
            )
            np.copyto(old, new, where=seen)
            if self._std is not None and std is not None:
                self._std[..., channel] = std[plane][self._inner]

    def restored(self) -> Restored:
        if self._std is not None and self._unseen is not None:
            self._std[self._unseen] = np.nan
        absent = Frame(self._before.pixels, self._before.nodata).unseen()
        if absent is not None and self._before.hidden is not None:
            absent = absent & ~self._before.hidden
        unseen = 0 if absent is None else self._count(absent)
        filled = self._count(self._hot) if self._hot.any() else 0
        return Restored(self._pixels, self._std, filled, self._tally._replace(unseen=unseen))
