"""What shows the user how a restoration went. None of it touches the restored pixels."""

from contextlib import ExitStack

from bksvd_cli.files.pictures import Picture, open_picture
from bksvd_cli.run.checks.steps import Check, Step
from bksvd_cli.run.jobs import RestoreJob
from bksvd_cli.run.tasks import Role, Task
from bksvd_cli.settings import DenoiseSettings

__all__ = ["Check", "Step", "checks_for"]


def checks_for(job: RestoreJob, task: Task, picture: Picture, resources: ExitStack) -> list[Check]:
    """The checks that `task` asks for. One that cannot be made is refused here, before the work."""
    checks: list[Check] = []
    if path := task.reads.get(Role.REFERENCE):
        from bksvd_cli.run.checks.reference import ReferenceCheck

        reference = resources.enter_context(open_picture(path, max_pixels=job.max_pixels))
        checks.append(ReferenceCheck(picture, reference))
    if task.writes.keys() != {Role.OUTPUT}:
        from bksvd_cli.run.checks.side_outputs import side_outputs

        checks += side_outputs(job, task, picture, resources)
    if Role.RESIDUAL in task.writes and job.denoises:
        from bksvd_cli.run.checks.residual import ResidualCheck

        hot_pixels = isinstance(job.settings, DenoiseSettings) and job.settings.hot_pixels
        checks.append(ResidualCheck(hot_pixels=hot_pixels))
    return checks
