"""From frames to a noise model: no more than the evidence supports."""

import math
from dataclasses import dataclass, field

import numpy as np

from bksvd_cli.frames import Frame, Samples
from bksvd_cli.model.noise import flat, grain, rings, white
from bksvd_cli.model.noise.blocks import cut_blocks, join_blocks
from bksvd_cli.model.noise.brightness import fit_curve
from bksvd_cli.model.noise.correlation import with_grain
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.model import Channel, ChannelGroup
from bksvd_cli.model.noise.white import Limits, Survey
from bksvd_cli.settings import NoiseKind

COARSE_QUANTUM = 1.5  # Noise under this many steps of the stored values is not Gaussian at a limit.
MOST_UNEQUAL = 30.0  # Colours whose noise differs more would gain nothing from each other.
USUAL_RANGE = (0.005, 0.999)  # Quantiles of brightness; bright things are rare in a micrograph.


@dataclass
class Sample:
    """Blocks of some channels, gathered frame by frame so that only one frame is held at a time."""

    kind: NoiseKind
    small: list[Samples] = field(default_factory=list)
    large: list[Samples] = field(default_factory=list)
    scraps: list[Frame] = field(default_factory=list)  # Frames with too few pixels for a block.

    def add(self, frame: Frame, share: float) -> None:
        self.small.append(cut_blocks(frame, flat.SIDE, int(share * white.MOST_BLOCKS)))
        if self.kind in (NoiseKind.AUTO, NoiseKind.CORRELATED):
            self.large.append(cut_blocks(frame, rings.SIDE, int(share * grain.MOST_BLOCKS)))
        if not self.small[-1].size and not self.scraps:
            self.scraps.append(frame)

    def of_channel(self, index: int) -> "Sample":
        if not any(part.size for part in self.small):
            # No pixel was seen in all the channels, which does not mean that none was in each.
            alone = Sample(self.kind)
            alone.add(self.scraps[0].channels(slice(index, index + 1)), 1)
            return alone
        small, large = ([p[index : index + 1] for p in parts] for parts in (self.small, self.large))
        return Sample(self.kind, small, large)


def estimate_groups(sample: Sample, limits: Limits) -> list[ChannelGroup]:
    """One group for all the sample's channels, or one each if some have next to no noise."""
    blocks, count = join_blocks(sample.small), len(sample.small[0])
    if blocks is not None:
        surveys = [white.survey(blocks, index, limits) for index in range(count)]
        group = ChannelGroup.white(tuple(_channel(survey, sample.kind) for survey in surveys))
        sigmas = [channel.sigma for channel in group.channels]
        if min(sigmas) * MOST_UNEQUAL > max(sigmas) and sample.kind is not NoiseKind.WHITE:
            forced = sample.kind is NoiseKind.CORRELATED
            return [with_grain(group, blocks, surveys, sample.large, forced=forced)]
        if min(sigmas) * MOST_UNEQUAL > max(sigmas) or count == 1:
            return [group]
    elif count == 1:
        return [_too_small(sample.scraps[0])]
    return [b for index in range(count) for b in estimate_groups(sample.of_channel(index), limits)]


def _too_small(frame: Frame) -> ChannelGroup:
    """So few pixels cannot tell noise from the picture, and are left alone."""
    unseen = frame.unseen()
    values = (frame.pixels if unseen is None else frame.pixels[~unseen]).astype(np.float64)
    darkest, mean, brightest = np.quantile(values if values.size else 0, [0, 0.5, 1]).tolist()
    return ChannelGroup.white((Channel(Curve.even(0, mean), 0.0, darkest, mean, brightest),))


def _channel(survey: Survey, kind: NoiseKind) -> Channel:
    means = survey.means[survey.usable] if survey.usable.any() else survey.means
    if kind is NoiseKind.WHITE:
        curve = Curve.even(survey.unclipped.variance(), survey.middle)
    else:
        curve = fit_curve(survey, photons=kind is NoiseKind.POISSON)
    coarse = max(COARSE_QUANTUM * survey.quantum, curve.gain) ** 2
    black, white = (
        limit if limit is not None and curve.variance(np.array(limit)) > coarse else None
        for limit in (survey.black, survey.white)
    )
    # Zeros among photon counts are true values.
    clipped = survey.at_white + (0 if curve.gain and black is None else survey.at_black)
    sigma = math.sqrt(curve.variance(means).mean())
    darkest, brightest = np.quantile(means, USUAL_RANGE).tolist()
    return Channel(
        curve, sigma, darkest, float(means.mean()), brightest, black, white, float(clipped.mean())
    )
