"""Jobs whose work is imported when it runs, so that planning and skipping load no NumPy."""

from dataclasses import dataclass

from bksvd_cli.reports import Progress, Result
from bksvd_cli.run.jobs.specs import MeasureSpec, RestoreSpec
from bksvd_cli.run.tasks import CpuGrant, Task


@dataclass(frozen=True)
class FileJob:
    """The `Job` of `denoise`, `inpaint` and `estimate-noise`."""

    spec: RestoreSpec | MeasureSpec

    @property
    def recipe(self) -> str:
        return self.spec.recipe

    def run(self, task: Task, grant: CpuGrant, progress: Progress) -> Result:
        if isinstance(self.spec, MeasureSpec):
            from bksvd_cli.run.jobs.estimate_noise import measure_file

            return measure_file(self.spec, task, grant, progress)
        from bksvd_cli.run.jobs.restore import restore_file

        return restore_file(self.spec, task, grant, progress)
