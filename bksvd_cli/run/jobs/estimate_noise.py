"""One open file through `estimate-noise`."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import BinaryIO

from bksvd_cli.files.formats import PNG
from bksvd_cli.files.noise_models import write_noise_models
from bksvd_cli.files.output_spec import output_spec
from bksvd_cli.files.reader import ImageFile
from bksvd_cli.files.writer import write_figure
from bksvd_cli.frames import Frame, Restored
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.reports import Progress, Result
from bksvd_cli.restore.estimate_noise import Measurement
from bksvd_cli.run.diagnostics.steps import Step
from bksvd_cli.run.jobs.opening import pooled_sigma
from bksvd_cli.run.jobs.specs import MeasureSpec
from bksvd_cli.run.output.delivery import Delivery
from bksvd_cli.run.tasks import CpuGrant, Role, Task


def measure_file(
    job: MeasureSpec,
    task: Task,
    picture: ImageFile,
    delivery: Delivery,
    grant: CpuGrant,
    progress: Progress,
) -> Result:
    settings, models = job.settings, list[NoiseModel]()

    def plot(stream: BinaryIO) -> None:
        from bksvd_cli.files.figures.noise_plot import draw_noise

        write_figure(stream, draw_noise(models), job.recipe, task.writes[Role.PLOT].format or PNG)

    with ExitStack() as resources:
        mapper = _Mapper(task, picture, delivery, resources) if Role.MAP in task.writes else None
        delivery.prepare()
        with grant.computing():
            for number, series in enumerate(picture.series):
                progress("Measuring the noise", len(models) / len(picture.series))
                measurement = Measurement(series, settings)
                models.append(measurement.model)
                if mapper:
                    mapper.add(number, measurement)
        if mapper:
            with grant.assisting():
                mapper.conclude(job.recipe)
    delivery.write(Role.OUTPUT, lambda stream: write_noise_models(stream, models))
    delivery.write(Role.PLOT, plot)
    return _result(pooled_sigma(picture, [model.sigma for model in models]), models)


class _Mapper:
    """--map, which is written as --uncertainty is."""

    def __init__(
        self, task: Task, picture: ImageFile, delivery: Delivery, resources: ExitStack
    ) -> None:
        from bksvd_cli.run.diagnostics.side_outputs import side_outputs

        self._spec, self._delivery = output_spec(picture), delivery
        self._output = side_outputs(task, self._spec, delivery, resources, repaired=False)[Role.MAP]

    def add(self, number: int, measurement: Measurement) -> None:
        for frame, box, stds in measurement.regions():
            restored = Restored(stds.pixels, stds.pixels)
            self._output.add(Step(self._spec, number, frame, box, Frame(stds.pixels), restored))

    def conclude(self, stamp: str) -> None:
        self._delivery.write(Role.MAP, self._output.writer(f"{stamp} {Role.MAP}"))


def _result(sigma: float, models: Sequence[NoiseModel]) -> Result:
    figures = {
        "channel_sigmas": [float(level) for model in models for level in model.channel_sigmas],
        "noise_kind": str(max(models, key=lambda model: model.sigma).kind),
        "noise": [model.summary() for model in models],
    }
    notes = [
        f"{', '.join(model.names) or f'Series {number}'}: {line}" if len(models) > 1 else line
        for number, model in enumerate(models, 1)
        for line in model.describe()
    ]
    return Result(sigma, figures=figures, notes=notes)
