"""`train`: many images in, one dictionary out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from bksvd_cli.axes import Axes
from bksvd_cli.errors import BksvdError
from bksvd_cli.files.dictionaries import is_dictionary, write_dictionary
from bksvd_cli.files.formats import PNG
from bksvd_cli.files.writer import write_figure
from bksvd_cli.frames import Flags, Floats, Series
from bksvd_cli.parallel import granted_cpus
from bksvd_cli.reports import Progress, Result, Watcher
from bksvd_cli.restore.train.trainer import Trained, learn
from bksvd_cli.run.execute.attempts import attempt, explain
from bksvd_cli.run.execute.batch import announcing, clear_partial_files
from bksvd_cli.run.execute.cpus import Cpus, SharedCpuGrant
from bksvd_cli.run.jobs.opening import is_stamped, open_source, series_masks, start_dictionary
from bksvd_cli.run.output.delivery import Delivery
from bksvd_cli.run.output.stamps import stamp
from bksvd_cli.run.tasks import CpuGrant, Role, Task
from bksvd_cli.settings import Fill, TrainSettings


def _is_stamped(role: Role, path: Path) -> bool:
    return is_dictionary(path) if role is Role.OUTPUT else is_stamped(role, path)


@dataclass(frozen=True)
class TrainJob:
    """Learns from `inputs`, one image each. Those that cannot be read end up in `problems`."""

    settings: TrainSettings
    inputs: Sequence[Task]
    fill: Fill | None
    axes: Axes | None
    max_pixels: int
    overwrite: bool
    problems: list[str] = field(default_factory=list)

    @property
    def recipe(self) -> str:
        return stamp("train", self.settings, axes=self.axes)

    def run(self, task: Task, grant: CpuGrant, progress: Progress) -> Result:
        with Delivery(task, self.recipe, _is_stamped, overwrite=self.overwrite) as delivery:
            start = start_dictionary(task)
            delivery.prepare()
            with grant.computing():
                sources = self._sources(progress)
                trained = learn(sources, self.settings, dictionary=start, progress=progress)
            result = _result(trained)
            learned = trained.summary() | {"stamp": self.recipe}
            delivery.write(Role.OUTPUT, lambda out: write_dictionary(out, trained.atoms, learned))
            delivery.write(Role.ATLAS, partial(self._write_atlas, task, trained.atoms))
            delivery.publish(result)
        return result

    def _sources(self, progress: Progress) -> Iterator[tuple[Series, Sequence[Flags] | None]]:
        for number, image in enumerate(self.inputs, 1):
            progress(f"Sampling {number} of {len(self.inputs)}: {image.source.label}", 0)
            try:
                if image.refusal:
                    raise image.refusal
                with open_source(image.source, self.max_pixels, self.axes) as picture:
                    masks = series_masks(image, picture, self.fill)
                    # Damage must show here, where the file can be left out. A still stays decoded.
                    for plane in range(len(picture.planes)):
                        picture.read(plane)
                    yield from zip(picture.series, masks, strict=True)
            except Exception as error:
                self.problems.append(explain(error, image))
        if len(self.problems) == len(self.inputs):
            raise BksvdError(self.problems[-1])

    def _write_atlas(self, task: Task, atoms: Floats, stream: BinaryIO) -> None:
        from bksvd_cli.files.figures.atlas import draw_atlas

        write_figure(stream, draw_atlas(atoms), self.recipe, task.writes[Role.ATLAS].format or PNG)


def _result(trained: Trained) -> Result:
    errors = trained.errors
    notes = [
        f"{len(trained.atoms)} atoms",
        f"noise {trained.sigma:.4g}",
        f"{trained.atoms_per_patch:.2f} atoms a patch",
        f"mutual coherence {trained.coherence:.3f}",
    ]
    if len(errors) > 1:
        notes.append(f"error from {errors[0]:.4g} to {errors[-1]:.4g} in {len(errors)} rounds")
    return Result(trained.sigma, list(trained.warnings), trained.summary(), notes)


def run_training(job: TrainJob, task: Task, watcher: Watcher, *, jobs: int | None) -> None:
    """Give `watcher` the one report. An image that was left out makes it a failure too."""
    watcher.planned(1)
    clear_partial_files([task])
    grant = SharedCpuGrant(Cpus(jobs or granted_cpus(), files=1))
    with announcing(watcher):
        report = attempt(job, task, grant, partial(watcher.advanced, task.source.label))
    for problem in job.problems:
        watcher.failed(problem)
    report.result.warnings.extend(job.problems)
    report.result.figures["files"] = len(job.inputs) - len(job.problems)
    watcher.finished(report)
