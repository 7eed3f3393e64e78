"""One file through `estimate-noise`."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from bksvd_cli.files.formats import PNG
from bksvd_cli.files.noise_models import is_noise_model, write_noise_models
from bksvd_cli.files.writing import write_figure
from bksvd_cli.reports import Findings, Progress
from bksvd_cli.restore.estimate_noise import NoiseModel, measure
from bksvd_cli.run.delivery import Delivery
from bksvd_cli.run.jobs import MeasureJob
from bksvd_cli.run.opening import is_stamped, open_source, pixel_count, pooled_sigma
from bksvd_cli.run.tasks import Lease, Role, Task


def _is_ours(role: Role, path: Path) -> bool:
    return is_noise_model(path) if role is Role.OUTPUT else is_stamped(role, path)


def measure_file(job: MeasureJob, task: Task, lease: Lease, progress: Progress) -> Findings:
    settings, models = job.settings, list[NoiseModel]()

    def plot(stream: BinaryIO) -> None:
        from bksvd_cli.files.noise_plot import draw_noise

        write_figure(stream, draw_noise(models), job.recipe, task.writes[Role.PLOT].format or PNG)

    with (
        Delivery(task, job.recipe, _is_ours, overwrite=job.overwrite) as delivery,
        open_source(task.source, job.max_pixels) as picture,
        lease.admitted(pixel_count(picture)),
    ):
        picture.read(0)
        delivery.prepare()
        with lease.computing():
            for series in picture.series:
                progress("Measuring the noise", len(models) / len(picture.series))
                models.append(
                    measure(series, kind=settings.noise, method=settings.method, seed=settings.seed)
                )
        findings = _findings(pooled_sigma(picture, [model.sigma for model in models]), models)
        delivery.write(Role.OUTPUT, lambda stream: write_noise_models(stream, models))
        delivery.write(Role.PLOT, plot)
        delivery.publish(findings)
    return findings


def _findings(sigma: float, models: Sequence[NoiseModel]) -> Findings:
    figures = {
        "channel_sigmas": [float(level) for model in models for level in model.channel_sigmas],
        "noise": [model.summary() for model in models],
    }
    notes = [
        f"Series {number}: {line}" if len(models) > 1 else line
        for number, model in enumerate(models, 1)
        for line in model.describe()
    ]
    return Findings(sigma, figures=figures, notes=notes)
