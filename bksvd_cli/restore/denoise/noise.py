"""Measuring the noise of a series, on a bounded sample of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Box, Frame, Series
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.estimate import estimate_groups
from bksvd_cli.model.noise.hot import impulse_values, impulses
from bksvd_cli.model.noise.model import ChannelGroup, NoiseModel
from bksvd_cli.restore.sampling import median_and_contrast, read_part, sample_boxes
from bksvd_cli.settings import NoiseKind

PART_SIDE = 256  # The gauge sees about this far.
CONFIRMED = 1.25  # A given sigma this near the measured one is the noise that was clipped.


class Sample(NamedTuple):
    """Parts of a series, each with its frame's index and its box.

    Attributes:
        impulses: the values of any salt and pepper, which is marked in the parts as no data.
    """

    series: Series
    places: Sequence[tuple[int, Box]]
    parts: Sequence[Frame]
    impulses: Sequence[float] = ()

    @classmethod
    def of(cls, series: Series, seed: int = 0, *, hot_pixels: bool = False) -> "Sample":
        places = list(sample_boxes(series, seed, PART_SIDE))
        parts = [read_part(series, *place) for place in places]
        values = impulse_values(parts) if hot_pixels else []
        if values:
            parts = [part.without(impulses(part, values)) for part in parts]
        return cls(series, places, parts, values)

    @property
    def is_whole(self) -> bool:
        """Whether it is all of a still."""
        return self.series.count == 1 and self.places[0][1] == self.series.box

    def contrast(self) -> float:
        """The range that most of its values lie in."""
        values = np.concatenate([part.seen_values() for part in self.parts])
        return median_and_contrast(values)[1] if len(values) else 0.0

    def measure(self, kind: NoiseKind = NoiseKind.AUTO, *, glance: bool = False) -> NoiseModel:
        groups: list[ChannelGroup] = []
        for span in self.series.spans:
            parts = [part.channels(span) for part in self.parts]
            groups += estimate_groups(parts, self.series.limits, kind, glance=glance)
        return NoiseModel(tuple(groups), self.series.channel_names)


def measure(series: Series, kind: NoiseKind = NoiseKind.AUTO) -> NoiseModel:
    return Sample.of(series).measure(kind)


def white_at(sigma: float, glance: NoiseModel, spans: Sequence[slice]) -> NoiseModel:
    """White noise of a given level, which is clipped if the image bears that level out."""
    channels = []
    for channel in glance.channels:
        if not sigma / CONFIRMED < channel.sigma < sigma * CONFIRMED:
            channel = replace(channel, black=None, white=None)
        channels.append(replace(channel, curve=Curve.even(sigma**2, channel.mean), sigma=sigma))
    return NoiseModel(
        tuple(ChannelGroup.white(tuple(channels[span])) for span in spans), glance.names
    )
