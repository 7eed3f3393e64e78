"""The files of --uncertainty, --residual and --compare."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

import numpy as np

from bksvd_cli.files.figures import comparison, maps
from bksvd_cli.files.formats import FITS, PNG, TIFF, Format
from bksvd_cli.files.pictures import Picture
from bksvd_cli.files.plans import Plan, plan_map
from bksvd_cli.files.writing import write_figure, write_picture
from bksvd_cli.frames import Floats, Frame, Samples
from bksvd_cli.reports import Findings
from bksvd_cli.run.checks.steps import Check, Step
from bksvd_cli.run.delivery import Delivery
from bksvd_cli.run.jobs import RestoreJob
from bksvd_cli.run.tasks import Role, Task
from bksvd_cli.settings import InpaintSettings

SPILL_BYTES = 2**24  # A larger map waits on disk until the restored image is written.
MAP_PLANES, COMPARED_PLANES = 16, 4  # The most planes of a stack that one figure shows.


def side_outputs(
    job: RestoreJob, task: Task, picture: Picture, resources: ExitStack
) -> list[Check]:
    checks: list[Check] = []
    for role, values, draw in (
        (Role.UNCERTAINTY, _deviation, maps.draw_deviations),
        (Role.RESIDUAL, Step.residual, maps.draw_residuals),
    ):
        if not (target := task.writes.get(role)):
            continue
        format = target.format or TIFF
        if format.module in (TIFF.module, FITS.module):
            spill = resources.enter_context(tempfile.SpooledTemporaryFile(SPILL_BYTES))  # noqa: SIM115
            checks.append(FloatMap(role, format, values, spill))
        else:
            shown = _captions(picture, MAP_PLANES)
            panel = partial(_map_panel, values, alone=len(shown) == 1)
            checks.append(Figure(role, format, shown, panel, draw))
    if target := task.writes.get(Role.COMPARE):
        shown = _captions(picture, COMPARED_PLANES)
        repaired = isinstance(job.settings, InpaintSettings) and not job.denoises
        panel = partial(_comparison_panel, repaired=repaired)
        checks.append(
            Figure(Role.COMPARE, target.format or PNG, shown, panel, comparison.draw_comparison)
        )
    return checks


def _deviation(step: Step) -> Floats:
    assert step.after.deviation is not None
    return step.after.deviation


class FloatMap:
    """One value for each restored sample, in a float TIFF or FITS with the output's axes."""

    def __init__(
        self, role: Role, format: Format, values: Callable[[Step], Floats], spill: IO[bytes]
    ) -> None:
        self._role, self._format, self._values, self._spill = role, format, values, spill
        self._offsets: dict[tuple[int, int], int] = {}

    def add(self, step: Step) -> None:
        self._offsets[step.series, step.frame] = self._spill.tell()
        np.save(self._spill, self._values(step))

    def _load(self, series: int, index: int, frame: Frame) -> Samples:
        self._spill.seek(self._offsets[series, index])
        return np.load(self._spill)

    def conclude(self, plan: Plan, stamp: str, delivery: Delivery, findings: Findings) -> None:
        planned, stamp = plan_map(plan, self._format), f"{stamp} {self._role}"
        delivery.write(self._role, lambda out: write_picture(out, planned, stamp, self._load))


class Figure:
    """A picture for people: a panel for each of the `shown` frames, put together by `draw`."""

    def __init__(
        self,
        role: Role,
        format: Format,
        shown: dict[tuple[int, int], str],
        panel: Callable[[Step], Any],
        draw: Callable[[dict[str, Any]], Samples],
    ) -> None:
        self._role, self._format, self._shown = role, format, shown
        self._panel, self._draw = panel, draw
        self._panels: dict[str, Any] = {}

    def add(self, step: Step) -> None:
        if (caption := self._shown.get((step.series, step.frame))) is not None:
            self._panels[caption] = self._panel(step)

    def conclude(self, plan: Plan, stamp: str, delivery: Delivery, findings: Findings) -> None:
        pixels = self._draw({caption: self._panels[caption] for caption in self._shown.values()})
        stamp = f"{stamp} {self._role}"
        delivery.write(self._role, lambda out: write_figure(out, pixels, stamp, self._format))


def _captions(picture: Picture, most: int) -> dict[tuple[int, int], str]:
    """The series and frame of those to show, spread evenly over the file."""
    lengths = [len(series.frames) for series in picture.series]
    frames = [(series, index) for series, length in enumerate(lengths) for index in range(length)]
    count = min(most, len(frames))
    captions = {}
    for place in range(count):
        series, index = frames[(2 * place + 1) * len(frames) // (2 * count)]
        parts = ("Channel", series, len(lengths)), ("Plane", index, lengths[series])
        captions[series, index] = "   ".join(
            f"{name} {number + 1} of {total}" for name, number, total in parts if total > 1
        )
    return captions


def _view(step: Step, values: Samples, paper: int = 0) -> Samples:
    picture = step.plan.picture
    colour = picture.series[step.series].colour
    return picture.to_upright(comparison.viewable(values, colour=colour, paper=paper))


def _map_panel(values: Callable[[Step], Floats], step: Step, *, alone: bool) -> Floats:
    plane = values(step)
    if values is Step.residual:
        return maps.for_sheet(_view(step, plane), alone=alone)
    return maps.for_sheet(step.plan.picture.to_upright(plane), alone=alone)


def _comparison_panel(step: Step, *, repaired: bool) -> Any:
    before, after = step.before.pixels, step.after.pixels
    if step.before.nodata is not None or step.before.hidden is not None:
        absent = step.before.unseen()  # Its stored value, such as -9999, would spoil the stretch.
        if absent is not None:
            after = np.where(absent & (after == before), np.float32(np.nan), after)
            before = np.where(absent, np.float32(np.nan), before)
    picture = step.plan.picture
    stored = next(
        plane.layout
        for plane, members in zip(picture.planes, picture.members, strict=True)
        if any(member.series == step.series for member in members)
    )
    return comparison.draw_plane(
        _view(step, before, stored.white),
        _view(step, after, stored.white),
        white=stored.white if stored.dtype == np.uint8 else None,
        repaired=repaired,
    )
