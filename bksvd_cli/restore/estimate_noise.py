"""Measuring the noise of a series."""

from itertools import pairwise

from numpy.typing import ArrayLike

from bksvd_cli.errors import UsageError
from bksvd_cli.frames import Series
from bksvd_cli.model.noise.estimate import Sample, channels_of, estimate_bundles
from bksvd_cli.model.noise.record import NoiseModel
from bksvd_cli.parallel import threads
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.restore.arrays import COLOUR_CHANNELS, as_series, choose
from bksvd_cli.settings import DenoiseSettings, Method, NoiseKind

MOST_FRAMES = 4  # Each one sampled has to be decoded.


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
    count = min(len(series.frames), MOST_FRAMES)
    samples: dict[tuple[int, int], Sample] = {}
    for index in range(count):
        frame = series.frames[(2 * index + 1) * len(series.frames) // (2 * count)]
        channels = frame.pixels.shape[2]
        together = min(COLOUR_CHANNELS, channels) if series.colour else 1
        for span in pairwise([0, *range(together, channels + 1)]):
            samples.setdefault(span, Sample(kind)).add(channels_of(frame, *span), 1 / count)
        progress("Measuring the noise", index / count)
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
