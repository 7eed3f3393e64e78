"""Which checks a task asks for."""

from contextlib import ExitStack

from bksvd_cli.files.output_spec import OutputSpec
from bksvd_cli.files.reader import open_image
from bksvd_cli.run.diagnostics.steps import Check
from bksvd_cli.run.output.delivery import Delivery
from bksvd_cli.run.tasks import Role, Task
from bksvd_cli.settings import DenoiseSettings, InpaintSettings


def checks_for(
    settings: DenoiseSettings | InpaintSettings,
    task: Task,
    spec: OutputSpec,
    delivery: Delivery,
    max_pixels: int,
    resources: ExitStack,
) -> list[Check]:
    """The checks that `task` asks for. One that cannot be made is refused here, before the work."""
    checks: list[Check] = []
    denoises = isinstance(settings, DenoiseSettings) or settings.denoise
    if path := task.reads.get(Role.REFERENCE):
        from bksvd_cli.run.diagnostics.reference import ReferenceCheck

        reference = resources.enter_context(open_image(path, max_pixels=max_pixels))
        checks.append(ReferenceCheck(spec.picture, reference))
    if task.writes.keys() != {Role.OUTPUT}:
        from bksvd_cli.run.diagnostics.side_outputs import side_outputs

        checks += side_outputs(task, spec, delivery, resources, repaired=not denoises)
    if Role.RESIDUAL in task.writes and denoises:
        from bksvd_cli.run.diagnostics.residual import ResidualCheck

        hot_pixels = isinstance(settings, DenoiseSettings) and settings.hot_pixels
        checks.append(ResidualCheck(hot_pixels=hot_pixels))
    return checks
