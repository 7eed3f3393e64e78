"""Measuring the noise of a series."""

from dataclasses import replace

from bksvd_cli.frames import Series
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.estimate import Sample, estimate_groups
from bksvd_cli.model.noise.model import ChannelGroup, NoiseModel
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.settings import DenoiseSettings, NoiseKind

MOST_FRAMES = 4  # Each one sampled has to be decoded.
GLANCE = 0.1  # With sigma given, this share of the sample is enough to find the clipping.
CONFIRMED = 1.25  # A given sigma this near the measured one is the noise that was clipped.


def measure(
    series: Series, kind: NoiseKind = NoiseKind.AUTO, progress: Progress = no_progress
) -> NoiseModel:
    """The noise model of a series, from a bounded sample of a few of its frames."""
    return _measured(series, kind, 1, progress)


def noise_to_remove(series: Series, settings: DenoiseSettings) -> NoiseModel:
    """The model that the settings ask for: measured, then brought to any sigma that they give."""
    sigma, kind = settings.sigma, settings.noise
    if kind is NoiseKind.AUTO and (sigma is not None or settings.follows_paper):
        kind = NoiseKind.WHITE
    if sigma is None:
        return _measured(series, kind, 1)
    model = _measured(series, kind, GLANCE if kind is NoiseKind.WHITE else 1)
    if kind is not NoiseKind.WHITE and model.sigma and sigma:
        return model.scaled([sigma / model.sigma] * len(model.groups))
    channels = []
    for channel in model.channels:
        if not sigma / CONFIRMED < channel.sigma < sigma * CONFIRMED:
            channel = replace(channel, black=None, white=None)
        channels.append(replace(channel, curve=Curve.even(sigma**2, channel.mean), sigma=sigma))
    spans = series.spans
    return NoiseModel(tuple(ChannelGroup.white(tuple(channels[span])) for span in spans))


def _measured(
    series: Series, kind: NoiseKind, effort: float, progress: Progress = no_progress
) -> NoiseModel:
    count = min(series.count, MOST_FRAMES)
    samples: dict[int, Sample] = {}
    for index in range(count):
        progress("Measuring the noise", index / count)
        frame = series.read((2 * index + 1) * series.count // (2 * count))
        for span in series.spans:
            sample = samples.setdefault(span.start, Sample(kind))
            sample.add(frame.channels(span), effort / count)
    groups = (estimate_groups(sample, series.limits) for sample in samples.values())
    return NoiseModel(tuple(group for part in groups for group in part))
