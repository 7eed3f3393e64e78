"""Jobs whose work is imported when it runs, so that planning and skipping load no NumPy."""

from dataclasses import dataclass, replace

from bksvd_cli.files.formats import is_store
from bksvd_cli.reports import Progress, Result
from bksvd_cli.run.jobs.specs import MeasureSpec, RestoreSpec
from bksvd_cli.run.tasks import CpuGrant, Role, Spread, Task


@dataclass(frozen=True)
class FileJob:
    """The `Job` of `denoise`, `inpaint` and `estimate-noise`."""

    spec: RestoreSpec | MeasureSpec
    spread: Spread | None = None

    @property
    def recipe(self) -> str:
        return self.spec.recipe

    def run(self, task: Task, grant: CpuGrant, progress: Progress) -> Result:
        if isinstance(self.spec, MeasureSpec):
            from bksvd_cli.run.jobs.estimate_noise import measure_file

            return measure_file(self.spec, task, grant, progress)
        from bksvd_cli.run.jobs.restore import restore_file

        return restore_file(self.spec, task, grant, progress, self.spread)

    def spreading(self, task: Task, spread: Spread) -> "FileJob | None":
        """The blocks of a store are spread, unless a side output or a check must see them all."""
        if isinstance(self.spec, MeasureSpec) or task.source.path is None or self.spec.stack:
            return None
        if task.writes.keys() != {Role.OUTPUT} or Role.REFERENCE in task.reads:
            return None
        format = task.writes[Role.OUTPUT].format
        as_store = format.store if format else is_store(task.source.path)
        return replace(self, spread=spread) if as_store else None
