"""Measuring the noise of a series."""

from dataclasses import replace

from numpy.typing import ArrayLike

from bksvd_cli.errors import UsageError
from bksvd_cli.frames import Series, channel_spans
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.estimate import Sample, channels_of, estimate_bundles
from bksvd_cli.model.noise.record import Bundle, NoiseModel
from bksvd_cli.parallel import threads
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.restore.arrays import as_series, choose
from bksvd_cli.settings import DenoiseSettings, Method, NoiseKind

MOST_FRAMES = 4  # Each one sampled has to be decoded.
GLANCE = 0.1  # With sigma given, this share of the sample is enough to find the clipping.
CONFIRMED = 1.25  # A given sigma this near the measured one is the noise that was clipped.


def measure(
    series: Series,
    *,
    kind: NoiseKind = NoiseKind.AUTO,
    method: Method = Method.TUNED,
    seed: int = 0,
    progress: Progress = no_progress,
) -> NoiseModel:
    """The noise model of a series, from a bounded sample of a few of its frames.

    A method of the paper gives white noise at the level that it learns by eq. 53.
    """
    if method is Method.KSVD:
        raise UsageError("--method ksvd has no noise estimate. Leave it out, or choose another.")
    if method is not Method.TUNED:
        # Imported here because the default estimator needs no compiled code.
        from bksvd_cli.restore.denoise import fit

        settings = DenoiseSettings(method=method, noise=kind, seed=seed)
        return fit(series, settings, progress=progress).noise
    return _measured(series, kind, 1, progress)


def noise_to_remove(series: Series, settings: DenoiseSettings) -> NoiseModel:
    """The model that the settings ask for: measured, then brought to any sigma that they give."""
    sigma, kind = settings.sigma, settings.noise
    if kind is NoiseKind.AUTO and (sigma is not None or settings.method is not Method.TUNED):
        kind = NoiseKind.WHITE
    if sigma is None:
        return _measured(series, kind, 1)
    model = _measured(series, kind, GLANCE if kind is NoiseKind.WHITE else 1)
    if kind is not NoiseKind.WHITE and model.sigma and sigma:
        return model.scaled([sigma / model.sigma] * len(model.bundles))
    channels = []
    for channel in model.channels:
        if not sigma / CONFIRMED < channel.sigma < sigma * CONFIRMED:
            channel = replace(channel, black=None, white=None)
        channels.append(replace(channel, curve=Curve.even(sigma**2, channel.mean), sigma=sigma))
    spans = channel_spans(len(channels), colour=series.colour)
    return NoiseModel(tuple(Bundle.white(tuple(channels[span])) for span in spans))


def _measured(
    series: Series, kind: NoiseKind, effort: float, progress: Progress = no_progress
) -> NoiseModel:
    count = min(len(series.frames), MOST_FRAMES)
    samples: dict[int, Sample] = {}
    for index in range(count):
        progress("Measuring the noise", index / count)
        frame = series.frames[(2 * index + 1) * len(series.frames) // (2 * count)]
        for span in channel_spans(frame.pixels.shape[2], colour=series.colour):
            sample = samples.setdefault(span.start, Sample(kind))
            sample.add(channels_of(frame, span), effort / count)
    bundles = (estimate_bundles(sample, series.limits) for sample in samples.values())
    return NoiseModel(tuple(bundle for part in bundles for bundle in part))


def estimate_noise(
    image: ArrayLike,
    *,
    noise: str = "auto",
    method: str = "tuned",
    channel_axis: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> NoiseModel:
    """Measure the noise of an image, in its own units. NaN and clipped areas are left out.

    Args:
        image: (height, width), or (height, width, channels) with up to four channels.
        noise: "auto", or the kind to assume: "white", "poisson" or "correlated".
        method: "greedy", "sequential" and "variational" give the paper's estimate (eq. 53).
        channel_axis: needed for any other shape; the axes before the last two others are frames.

    Returns:
        The model: see its `sigma`, `channel_sigmas`, `kind` and `describe()`, or pass it to
        `denoise` as `noise_model`.
    """
    series, _ = as_series(image, channel_axis)
    with threads(jobs):
        return measure(
            series, kind=choose(NoiseKind, noise), method=choose(Method, method), seed=seed
        )
