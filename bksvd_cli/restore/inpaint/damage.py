"""Which samples are to be filled, and which must not be read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce

import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.frames import Box, Flags, Frame, Series
from bksvd_cli.model.cells import apart, interleaved
from bksvd_cli.model.pyramid import depths
from bksvd_cli.restore.inpaint.coverage import tiles_around, tiles_to_fill
from bksvd_cli.restore.tiles import Tile

GUESS_DEPTH = 12  # Pixels from any that was seen: further than a patch and its neighbour reach.


@dataclass(frozen=True)
class Damage:
    """Flags of (height, width, channels), or with one channel where all are alike.

    Attributes:
        wanted: to be filled.
        unseen: never read; all that is wanted, and perhaps more.
        lost: what would be wanted, in channels that have nothing to fill from; None if all have.
    """

    wanted: Flags
    unseen: Flags
    lost: Flags | None = None

    @classmethod
    def of(cls, frame: Frame, mask: Flags | None, grow: int, *, cells: bool = False) -> "Damage":
        """Without a mask, what is NaN or declared as no data is wanted. See `Series.cells`."""
        height, width, _ = frame.pixels.shape
        if mask is None:
            absent = Frame(frame.pixels, frame.nodata).unseen()
            wanted = np.zeros((height, width, 1), bool) if absent is None else _merged(absent)
            wanted = wanted if frame.hidden is None else wanted & ~frame.hidden
        elif mask.shape[:2] == (height, width):
            wanted = _merged(mask.reshape(height, width, -1))
        else:
            raise ImageError(
                f"the mask is {mask.shape[1]}x{mask.shape[0]} but the image is {width}x{height}",
                "Give a mask of the image's size",
            )
        if grow and cells:
            places = np.moveaxis(np.broadcast_to(wanted, frame.pixels.shape), -1, 0)
            grown = np.dstack(list(apart(_grown(interleaved(places), grow))))
            wanted = grown if frame.hidden is None else wanted | (grown & ~frame.hidden)
        elif grow:
            wanted = np.dstack([_grown(wanted[..., c], grow) for c in range(wanted.shape[2])])
        others = frame.unseen()
        unseen = wanted if others is None else _merged(wanted | others)
        blind = full_channels(unseen)
        if not (blind.any() and wanted.any()):
            return cls(wanted, unseen)
        return cls(_merged(wanted & ~blind), unseen, wanted & blind)

    def crop(self, box: Box) -> "Damage":
        lost = None if self.lost is None else self.lost[box.slices]
        return Damage(self.wanted[box.slices], self.unseen[box.slices], lost)

    def planes(self, channels: slice) -> tuple[Flags, Flags]:
        """Where those channels were seen, and are wanted, with the channels first."""
        unseen, wanted = (
            np.moveaxis(flags if flags.shape[2] == 1 else flags[..., channels], -1, 0)
            for flags in (self.unseen, self.wanted)
        )
        return np.logical_not(unseen, order="C"), wanted

    def count(self) -> int:
        """How many pixels are wanted, in any channel."""
        return int(np.count_nonzero(_in_any_channel(self.wanted)))

    def guessed(self, tiles: Sequence[Tile], region: Box) -> int:
        """How many wanted pixels of a region lie so deep in a hole that they are guessed."""
        count = 0
        for inner, outer in tiles:
            if not (counted := inner.overlap(region)):
                continue
            part = self.crop(outer)
            depth = depths(
                _in_any_channel(~part.unseen), GUESS_DEPTH + 1, _in_any_channel(part.wanted)
            )
            count += int(np.count_nonzero(depth[counted.within(outer).slices] > GUESS_DEPTH))
        return count

    @cached_property  # Each block of a store asks for those of the whole frame.
    def tiles(self) -> list[Tile]:
        """Tiles whose inner boxes do not overlap, and hold all that is wanted."""
        return tiles_to_fill(_in_any_channel(self.wanted), ~np.moveaxis(self.unseen, -1, 0))


def with_damage(series: Series, masks: Sequence[Flags] | None, grow: int = 0) -> Series:
    """The series, with all that must not be read marked as no data."""

    @lru_cache(1)
    def marked(index: int) -> Frame:
        frame, mask = series.read(index), None if masks is None else masks[index]
        return Frame(frame.pixels, Damage.of(frame, mask, grow, cells=series.cells).unseen)

    return replace(series, reader=lambda index, box: marked(index).crop(box))


def nothing_to_fill_from(grow: int) -> ImageError:
    return ImageError(
        "every pixel is masked or without a value, so there is nothing to fill from",
        "Mask only the damage" + (", or lower --grow" if grow else ""),
    )


def full_channels(flags: Flags) -> Flags:
    return np.array([channel.all() for channel in np.moveaxis(flags, -1, 0)])


def _merged(flags: Flags) -> Flags:
    alike = all(np.array_equal(flags[..., 0], flags[..., c]) for c in range(1, flags.shape[2]))
    return flags[..., :1] if alike else flags


def _in_any_channel(flags: Flags) -> Flags:
    return reduce(np.logical_or, np.moveaxis(flags, -1, 0))


def _grown(mask: Flags, pixels: int) -> Flags:
    from skimage.morphology import isotropic_dilation  # Slow to import, and seldom needed.

    pixels, grown = min(pixels, sum(mask.shape)), np.zeros(mask.shape, bool)
    for _, outer in tiles_around(mask, pixels):
        # The half makes a step of one pixel include the diagonal neighbours.
        grown[outer.slices] |= isotropic_dilation(mask[outer.slices], pixels + 0.5)
    return grown
