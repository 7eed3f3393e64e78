"""Putting the groups of a tile's channels together again, and counting what was removed."""

import numpy as np

from bksvd_cli.frames import Box, Flags, Floats, Frame, Restored, Samples, Tally, result_type


class Canvas:
    """The `inner` part of a tile's frame. What is unseen, or never put, stays as it was.

    Attributes:
        hot: shaped like the frame; the samples that are filled as outliers, if any are sought.
    """

    def __init__(self, frame: Frame, inner: Box, hot: Flags | None, with_std: bool) -> None:
        self.hot, self._inner, self._before = hot, inner.slices, frame.crop(inner)
        self._pixels = self._before.pixels.astype(result_type(frame.pixels), order="C")
        self._std = np.zeros(self._pixels.shape, np.float32) if with_std else None
        self._unseen, self._tally = self._before.unseen(), Tally()

    def put(self, span: slice, values: Samples, std: Floats | None, noise_power: float) -> None:
        """Take some channels of the whole tile, as (channels, height, width)."""
        for plane, channel in enumerate(range(span.start, span.stop)):
            new, old = values[plane][self._inner], self._pixels[..., channel]
            counted = seen = True if self._unseen is None else ~self._unseen[..., channel]
            if self.hot is not None:
                counted = seen & ~self.hot[(*self._inner, channel)]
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
        unseen, filled = (
            0 if flags is None else int(np.count_nonzero(flags.any(axis=2)))
            for flags in (absent, None if self.hot is None else self.hot[self._inner])
        )
        return Restored(self._pixels, self._std, filled, self._tally._replace(unseen=unseen))
