"""Which checks a task asks for."""

from contextlib import ExitStack
from functools import partial

from bksvd_cli.files.output_spec import OutputSpec
from bksvd_cli.files.reader import open_image
from bksvd_cli.run.diagnostics.steps import Measure, SideOutput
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
) -> tuple[list[Measure], dict[Role, SideOutput]]:
    """The checks that `task` asks for. One that cannot be made is refused here, before the work."""
    measures: list[Measure] = []
    sides: dict[Role, SideOutput] = {}
    denoises = isinstance(settings, DenoiseSettings) or settings.denoise
    if path := task.reads.get(Role.REFERENCE):
        from bksvd_cli.run.diagnostics.gathering import Gatherer
        from bksvd_cli.run.diagnostics.reference import ReferenceCheck

        reference = resources.enter_context(open_image(path, max_pixels=max_pixels))
        gatherer = Gatherer(partial(delivery.folder, Role.OUTPUT), resources)
        measures.append(ReferenceCheck(spec.picture, reference, gatherer))
    if task.writes.keys() != {Role.OUTPUT}:
        from bksvd_cli.run.diagnostics.side_outputs import side_outputs

        sides = side_outputs(task, spec, delivery, resources, repaired=not denoises)
    if Role.RESIDUAL in task.writes and denoises:
        from bksvd_cli.run.diagnostics.residual import ResidualCheck

        hot_pixels = isinstance(settings, DenoiseSettings) and settings.hot_pixels
        measures.append(ResidualCheck(hot_pixels=hot_pixels))
    return measures, sides
