"""One file through `estimate-noise`."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from bksvd_cli.files.formats import PNG
from bksvd_cli.files.noise_models import is_noise_model, write_noise_models
from bksvd_cli.files.writer import write_figure
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.reports import Progress, Result
from bksvd_cli.restore.estimate_noise import noise_of
from bksvd_cli.run.jobs.opening import is_stamped, open_source, pixel_count, pooled_sigma
from bksvd_cli.run.jobs.specs import MeasureSpec
from bksvd_cli.run.output.delivery import Delivery
from bksvd_cli.run.tasks import CpuGrant, Role, Task


def _is_stamped(role: Role, path: Path) -> bool:
    return is_noise_model(path) if role is Role.OUTPUT else is_stamped(role, path)


def measure_file(job: MeasureSpec, task: Task, grant: CpuGrant, progress: Progress) -> Result:
    settings, models = job.settings, list[NoiseModel]()

    def plot(stream: BinaryIO) -> None:
        from bksvd_cli.files.figures.noise_plot import draw_noise

        write_figure(stream, draw_noise(models), job.recipe, task.writes[Role.PLOT].format or PNG)

    with Delivery(task, job.recipe, _is_stamped, overwrite=job.overwrite) as delivery:
        with (
            open_source(task.source, job.max_pixels) as picture,
            grant.admitted(pixel_count(picture)),
        ):
            picture.read(0)
            delivery.prepare()
            with grant.computing():
                for series in picture.series:
                    progress("Measuring the noise", len(models) / len(picture.series))
                    models.append(noise_of(series, settings))
        result = _result(pooled_sigma(picture, [model.sigma for model in models]), models)
        delivery.write(Role.OUTPUT, lambda stream: write_noise_models(stream, models))
        delivery.write(Role.PLOT, plot)
        delivery.publish(result)
    return result


def _result(sigma: float, models: Sequence[NoiseModel]) -> Result:
    figures = {
        "channel_sigmas": [float(level) for model in models for level in model.channel_sigmas],
        "noise": [model.summary() for model in models],
    }
    notes = [
        f"Series {number}: {line}" if len(models) > 1 else line
        for number, model in enumerate(models, 1)
        for line in model.describe()
    ]
    return Result(sigma, figures=figures, notes=notes)
