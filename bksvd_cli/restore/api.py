"""The four functions of the package, on arrays. Their keywords are the commands' options."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, Literal, overload

from numpy.typing import ArrayLike

from bksvd_cli.errors import UsageError
from bksvd_cli.frames import Flags, Restored, Samples, Series, whole_frames
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.parallel import threads
from bksvd_cli.reports import Progress, no_progress, part_of
from bksvd_cli.restore.arrays import as_series, masks_for, noise_map_for
from bksvd_cli.restore.estimate_noise import Measurement
from bksvd_cli.restore.restorer import Restorer, refuse_without_values
from bksvd_cli.restore.train.trainer import Trained, learn
from bksvd_cli.settings import DenoiseSettings, InpaintSettings, TrainSettings

FITTING_SHARE = 0.1  # Of a call's time.


@overload
def denoise(image: ArrayLike, *, return_std: Literal[False] = False, **options: Any) -> Samples: ...
@overload
def denoise(
    image: ArrayLike, *, return_std: Literal[True], **options: Any
) -> tuple[Samples, Samples]: ...
def denoise(  # type: ignore[misc]
    image: ArrayLike,
    *,
    sigma: float | None = None,
    quality: str | None = None,
    strength: float = 1.0,
    noise: str = "auto",
    noise_model: NoiseModel | None = None,
    noise_map: ArrayLike | None = None,
    no_refine: bool = False,
    chroma: float = 1.0,
    hot_pixels: bool = False,
    keep_grain: float = 0.0,
    neighbours: int | None = None,
    stripes: str | None = None,
    bayer: str | None = None,
    method: str = "tuned",
    dictionary: ArrayLike | None = None,
    iterations: int | None = None,
    max_atoms: int | None = None,
    update_coefficients: bool = False,
    channel_axis: int | None = None,
    axes: str | None = None,
    return_std: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Samples | tuple[Samples, Samples]:
    """Remove the noise from an image, and return floats in its own units.

    The options are those of `bksvd denoise`. NaN and infinite pixels are left as they are, and a
    masked array comes back with its mask.

    Args:
        image: (height, width), or (height, width, channels) with up to four channels.
        sigma: the noise's standard deviation; measured if None. Alone, it means white noise.
        quality: "fast", "balanced" (the default) or "best".
        strength: a factor on the noise level; 0 leaves the pixels as they are.
        noise: "auto", or the kind to assume: "white", "poisson" or "correlated".
        noise_model: from `estimate_noise`, to use in place of measuring.
        noise_map: each sample's standard deviation; (height, width), or shaped like the image.
        no_refine: give the patch estimate, without the trained correction.
        keep_grain: the share of the brightness noise to leave in, from 0 to 1.
        neighbours: how many frames on each side may help; 0 restores each alone.
        stripes: remove banding too, along "rows", "columns" or "both".
        bayer: a colour mosaic's pattern, such as "RGGB", or "none"; found from the pixels if None.
        chroma: a further factor on the colour noise.
        hot_pixels: fill isolated outliers from their surroundings.
        channel_axis: for any other shape; the axes before the last two others are frames.
        axes: in its place, the name of every axis, such as "ZYX", "TCYX" or "T,C=2,Y,X".
        return_std: also return each sample's standard deviation.
    """
    settings = DenoiseSettings.chosen_in(locals())
    series, layout = as_series(image, channel_axis, axes)
    stated = None if noise_map is None else noise_map_for(noise_map, layout)
    fit = partial(
        Restorer.fit,
        series,
        settings,
        dictionary=dictionary,
        noise_model=noise_model,
        noise_map=stated,
    )
    return layout.returned(_restored(fit, return_std, jobs, progress), masked_like=image)


@overload
def inpaint(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    return_std: Literal[False] = False,
    **options: Any,
) -> Samples: ...
@overload
def inpaint(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    return_std: Literal[True],
    **options: Any,
) -> tuple[Samples, Samples]: ...
def inpaint(  # type: ignore[misc]
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    denoise: bool = False,
    grow: int = 0,
    bayer: str | None = None,
    neighbours: int | None = None,
    noise_model: NoiseModel | None = None,
    noise_map: ArrayLike | None = None,
    no_refine: bool = False,
    sigma: float | None = None,
    quality: str | None = None,
    method: str = "tuned",
    dictionary: ArrayLike | None = None,
    iterations: int | None = None,
    max_atoms: int | None = None,
    update_coefficients: bool = False,
    channel_axis: int | None = None,
    axes: str | None = None,
    return_std: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Samples | tuple[Samples, Samples]:
    """Fill the masked pixels of an image, and return floats in its own units.

    The options are those of `bksvd inpaint`. What the masked pixels hold has no effect.

    Args:
        image: (height, width), or (height, width, channels) with up to four channels.
        mask: true, or not 0, where to fill; (height, width), or shaped like the image. If None,
            what is NaN, infinite, or masked in a masked array is filled.
        denoise: restore the other pixels too. Otherwise they come back as they were.
        grow: widen the mask by this many pixels.
        bayer: a colour mosaic's pattern, such as "RGGB", or "none"; found from the pixels if None.
        neighbours: how many frames on each side may help; 0 fills each alone.
        noise_model: from `estimate_noise`, for `denoise` to use in place of measuring.
        noise_map, no_refine: for `denoise` too, as in the function of that name.
        sigma: the standard deviation of the seen pixels' noise; measured if None.
        quality: "fast", "balanced" (the default) or "best".
        channel_axis: for any other shape; the axes before the last two others are frames.
        axes: in its place, the name of every axis, such as "ZYX", "TCYX" or "T,C=2,Y,X".
        return_std: also return each sample's standard deviation, which is 0 where it was kept.
    """
    settings = InpaintSettings.chosen_in(locals())
    series, layout = as_series(image, channel_axis, axes)
    masks = None if mask is None else masks_for(mask, layout)
    stated = None if noise_map is None else noise_map_for(noise_map, layout)
    fit = partial(
        Restorer.fit,
        series,
        settings,
        masks=masks,
        dictionary=dictionary,
        noise_model=noise_model,
        noise_map=stated,
    )
    results = _restored(fit, return_std, jobs, progress)
    # Without a mask, what was masked is filled.
    return layout.returned(results, masked_like=None if masks is None else image, filled=masks)


def _restored(
    fit: Callable[..., Restorer], with_std: bool, jobs: int | None, progress: Progress
) -> list[Restored]:
    """Each frame's result, in order."""
    with threads(jobs):
        restorer = fit(progress=part_of(progress, 0, FITTING_SHARE))
        refuse_without_values([restorer])
        regions = restorer.regions(with_std=with_std, progress=part_of(progress, FITTING_SHARE, 1))
        frames = sorted(whole_frames(regions, restorer.series.box), key=attrgetter("frame"))
    return [frame.restored for frame in frames]


def estimate_noise(
    image: ArrayLike,
    *,
    noise: str = "auto",
    bayer: str | None = None,
    method: str = "tuned",
    channel_axis: int | None = None,
    axes: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> NoiseModel:
    """Measure the noise of an image, in its own units. NaN and clipped areas are left out.

    Args:
        image: (height, width), or (height, width, channels) with up to four channels.
        noise: "auto", or the kind to assume: "white", "poisson" or "correlated".
        bayer: a colour mosaic's pattern, such as "RGGB", or "none"; found from the pixels if None.
        method: "greedy", "sequential" and "variational" give the paper's estimate (eq. 53).
        channel_axis: for any other shape; the axes before the last two others are frames.
        axes: in its place, the name of every axis, such as "ZYX", "TCYX" or "T,C=2,Y,X".

    Returns:
        The model: see its `sigma`, `channel_sigmas`, `kind` and `describe()`, or pass it to
        `denoise` as `noise_model`.
    """
    settings = DenoiseSettings.chosen_in(locals())
    series, _ = as_series(image, channel_axis, axes)
    with threads(jobs):
        return Measurement(series, settings).model


def train(
    images: Samples | Iterable[ArrayLike],
    *,
    mask: Samples | Iterable[ArrayLike | None] | None = None,
    atoms: int | None = None,
    patch_size: int | None = None,
    patches: int | None = None,
    iterations: int | None = None,
    method: str = "tuned",
    sigma: float | None = None,
    dictionary: ArrayLike | None = None,
    max_atoms: int | None = None,
    update_coefficients: bool = False,
    channel_axis: int | None = None,
    axes: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Trained:
    """Learn a dictionary. Pass the result to `denoise` or `inpaint` as `dictionary`.

    The options are those of `bksvd train`. NaN, infinite and masked pixels are not read.

    Args:
        images: one array, shaped as for `denoise`, or several in a list or from a generator.
        mask: true where a pixel is damaged; one array for all images, or a list with one for each.
        atoms: how many; 256, or as many as `dictionary` has.
        patch_size: their side, from 2 to 16; 8, or that of `dictionary`.
        patches: the most to sample.
        iterations: the most rounds; learning stops earlier when it has converged.
        sigma: the images' noise; measured for each if None.
        dictionary: to start from, in place of the overcomplete DCT.
    """
    settings = TrainSettings.chosen_in(locals())
    with threads(jobs):
        sources = _sources(images, mask, channel_axis, axes)
        return learn(sources, settings, dictionary=dictionary, progress=progress)


def _sources(
    images: Any, mask: Any, channel_axis: int | None, axes: str | None
) -> Iterator[tuple[Series, list[Flags] | None]]:
    shared, finished = mask is None or hasattr(mask, "__array__"), object()
    masks = iter(() if shared else mask)
    mismatch = UsageError("Give one mask for all images, or as many masks as images.")
    for image in [images] if hasattr(images, "__array__") else images:
        own: Any = mask if shared else next(masks, finished)
        if own is finished:
            raise mismatch
        series, layout = as_series(image, channel_axis, axes)
        yield series, None if own is None else masks_for(own, layout)
    if next(masks, finished) is not finished:
        raise mismatch
