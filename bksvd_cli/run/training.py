"""`train`: many images in, one dictionary out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from bksvd_cli.errors import BksvdError
from bksvd_cli.files.dictionaries import is_dictionary, write_dictionary
from bksvd_cli.files.formats import PNG
from bksvd_cli.files.writing import write_figure
from bksvd_cli.frames import Flags, Floats, Series
from bksvd_cli.parallel import granted_cpus
from bksvd_cli.reports import Findings, Progress, Watcher
from bksvd_cli.restore.train import Trained, learn
from bksvd_cli.run.attempts import attempt, explain
from bksvd_cli.run.batch import announcing, clear_drafts
from bksvd_cli.run.delivery import Delivery
from bksvd_cli.run.leases import CpuLease, Cpus
from bksvd_cli.run.opening import is_stamped, open_source, series_masks, start_dictionary
from bksvd_cli.run.stamps import stamp
from bksvd_cli.run.tasks import Fill, Lease, Role, Task
from bksvd_cli.settings import TrainSettings


def _is_ours(role: Role, path: Path) -> bool:
    return is_dictionary(path) if role is Role.OUTPUT else is_stamped(role, path)


@dataclass(frozen=True)
class TrainJob:
    """Learns from `lessons`, one image each. Those that cannot be read end up in `problems`."""

    settings: TrainSettings
    lessons: Sequence[Task]
    fill: Fill | None
    max_pixels: int
    overwrite: bool
    problems: list[str] = field(default_factory=list)

    @property
    def recipe(self) -> str:
        return stamp("train", self.settings)

    def run(self, task: Task, lease: Lease, progress: Progress) -> Findings:
        with Delivery(task, self.recipe, _is_ours, overwrite=self.overwrite) as delivery:
            start = start_dictionary(task)
            delivery.prepare()
            with lease.computing():
                sources = self._sources(progress)
                trained = learn(sources, self.settings, dictionary=start, progress=progress)
            findings = _findings(trained)
            learned = trained.summary() | {"stamp": self.recipe}
            delivery.write(Role.OUTPUT, lambda out: write_dictionary(out, trained.atoms, learned))
            delivery.write(Role.ATLAS, partial(self._write_atlas, task, trained.atoms))
            delivery.publish(findings)
        return findings

    def _sources(self, progress: Progress) -> Iterator[tuple[Series, Sequence[Flags] | None]]:
        for number, lesson in enumerate(self.lessons, 1):
            progress(f"Sampling {number} of {len(self.lessons)}: {lesson.source.label}", 0)
            try:
                if lesson.refusal:
                    raise lesson.refusal
                with open_source(lesson.source, self.max_pixels) as picture:
                    masks = series_masks(lesson, picture, self.fill)
                    # Damage must show here, where the file can be left out. A still stays decoded.
                    for plane in range(len(picture.planes)):
                        picture.read(plane)
                    yield from zip(picture.series, masks, strict=True)
            except Exception as error:
                self.problems.append(explain(error, lesson.source.label))
        if len(self.problems) == len(self.lessons):
            raise BksvdError(self.problems[-1])

    def _write_atlas(self, task: Task, atoms: Floats, stream: BinaryIO) -> None:
        from bksvd_cli.files.atlas import draw_atlas

        write_figure(stream, draw_atlas(atoms), self.recipe, task.writes[Role.ATLAS].format or PNG)


def _findings(trained: Trained) -> Findings:
    errors = trained.errors
    notes = [
        f"{len(trained.atoms)} atoms",
        f"noise {trained.sigma:.4g}",
        f"{trained.atoms_per_patch:.2f} atoms a patch",
        f"mutual coherence {trained.coherence:.3f}",
    ]
    if len(errors) > 1:
        notes.append(f"error from {errors[0]:.4g} to {errors[-1]:.4g} in {len(errors)} rounds")
    return Findings(trained.sigma, list(trained.warnings), trained.summary(), notes)


def run_training(job: TrainJob, task: Task, watcher: Watcher, *, jobs: int | None) -> None:
    """Give `watcher` the one report. An image that was left out makes it a failure too."""
    watcher.planned(1)
    clear_drafts([task])
    lease = CpuLease(Cpus(jobs or granted_cpus(), files=1))
    with announcing(watcher):
        report = attempt(job, task, lease, partial(watcher.advanced, task.source.label))
    for problem in job.problems:
        watcher.failed(problem)
    report.findings.warnings.extend(job.problems)
    report.findings.figures["files"] = len(job.lessons) - len(job.problems)
    watcher.finished(report)
