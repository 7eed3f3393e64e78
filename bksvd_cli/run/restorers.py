"""Denoising and inpainting behind one face, so that a file goes one way through both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from bksvd_cli.errors import FileError
from bksvd_cli.files.pictures import Picture
from bksvd_cli.frames import Flags, Floats, Restored, Series
from bksvd_cli.model.noise.record import NoiseModel
from bksvd_cli.reports import Progress
from bksvd_cli.run.jobs import RestoreJob
from bksvd_cli.run.opening import series_masks, start_dictionary
from bksvd_cli.run.tasks import Role, Task
from bksvd_cli.settings import DenoiseSettings, InpaintSettings


@dataclass(frozen=True)
class Restorer:
    """What was learned from one series.

    Attributes:
        few_counts: rounding to integers would undo the work.
        restore: takes a frame, and the keywords `region`, `with_deviation` and `progress`.
        seen: the series, with the pixels to be filled marked as having no data.
    """

    sigma: float
    few_counts: bool
    warnings: Sequence[str]
    restore: Callable[..., Restored]
    seen: Series


Fit = Callable[[Progress], Restorer]


def prepare_fits(job: RestoreJob, task: Task, picture: Picture) -> list[Fit]:
    """Read the dictionary, the noise model and the mask. Return the work to do for each series."""
    dictionary, models = start_dictionary(task), _noise_models(task, picture)
    if isinstance(job.settings, InpaintSettings):
        masks = series_masks(task, picture, job.fill)
        return [
            partial(_fit_inpainter, series, its_masks, job.settings, dictionary, model)
            for series, its_masks, model in zip(picture.series, masks, models, strict=True)
        ]
    return [
        partial(_fit_denoiser, series, job.settings, dictionary, model)
        for series, model in zip(picture.series, models, strict=True)
    ]


def _noise_models(task: Task, picture: Picture) -> Sequence[NoiseModel | None]:
    """One for each series."""
    path = task.reads.get(Role.NOISE_MODEL)
    if path is None:
        return [None] * len(picture.series)
    from bksvd_cli.files.noise_models import read_noise_models

    models = read_noise_models(path)
    if len(models) != len(picture.series):
        cause = f"it has {len(picture.series)} series of planes, but {path} has {len(models)}"
        raise FileError(picture.name, cause, "Estimate the model from a file of the same kind")
    return models


def _fit_denoiser(
    series: Series,
    settings: DenoiseSettings,
    dictionary: Floats | None,
    model: NoiseModel | None,
    progress: Progress,
) -> Restorer:
    from bksvd_cli.restore import denoise

    denoiser = denoise.fit(
        series, settings, dictionary=dictionary, noise_model=model, progress=progress
    )
    few_counts = denoiser.noise.few_counts and settings.strength > 0
    return Restorer(denoiser.sigma, few_counts, denoiser.warnings, denoiser.restore, series)


def _fit_inpainter(
    series: Series,
    masks: list[Flags] | None,
    settings: InpaintSettings,
    dictionary: Floats | None,
    model: NoiseModel | None,
    progress: Progress,
) -> Restorer:
    from bksvd_cli.restore import inpaint
    from bksvd_cli.restore.damage import with_damage

    inpainter = inpaint.fit(
        series, masks, settings, dictionary=dictionary, noise_model=model, progress=progress
    )
    restore = partial(inpainter.restore, mask=masks[0] if masks else None)
    seen = with_damage(series, masks, settings.grow)
    return Restorer(inpainter.sigma, inpainter.few_counts, inpainter.warnings, restore, seen)
