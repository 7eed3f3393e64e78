"""The files of --uncertainty, --residual, --compare and --map."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy as np

from bksvd_cli.files.figures import comparison, maps
from bksvd_cli.files.formats import PNG, TIFF, Format
from bksvd_cli.files.output_spec import OutputSpec, map_spec
from bksvd_cli.files.reader import ImageFile
from bksvd_cli.files.writer import ImageWriter, write_figure
from bksvd_cli.frames import Floats, Samples
from bksvd_cli.reports import Result
from bksvd_cli.run.diagnostics.steps import Check, Step
from bksvd_cli.run.output.delivery import Delivery
from bksvd_cli.run.tasks import Role, Task

MAP_PLANES, COMPARED_PLANES = 16, 4  # The most planes of a stack that one figure shows.


def side_outputs(
    task: Task, spec: OutputSpec, delivery: Delivery, resources: ExitStack, *, repaired: bool
) -> list[Check]:
    """`repaired` says that only the masked pixels change."""
    checks: list[Check] = []
    picture = spec.picture
    for role, values, draw in (
        (Role.UNCERTAINTY, _std, maps.draw_deviations),
        (Role.MAP, _std, maps.draw_deviations),
        (Role.RESIDUAL, Step.residual, maps.draw_residuals),
    ):
        if not (target := task.writes.get(role)):
            continue
        format = target.format or TIFF
        if format.maps:
            checks.append(FloatMap(role, map_spec(spec, format), values, delivery, resources))
        else:
            shown = _captions(picture, MAP_PLANES)
            panel = partial(_map_panel, values, alone=len(shown) == 1)
            checks.append(Figure(role, format, shown, panel, draw, delivery))
    if target := task.writes.get(Role.COMPARE):
        shown = _captions(picture, COMPARED_PLANES)
        panel = partial(_comparison_panel, repaired=repaired)
        checks.append(
            Figure(
                Role.COMPARE,
                target.format or PNG,
                shown,
                panel,
                comparison.draw_comparison,
                delivery,
            )
        )
    return checks


def _std(step: Step) -> Floats:
    assert step.after.std is not None
    return step.after.std


class FloatMap:
    """One value for each restored sample, in a float TIFF or FITS with the output's axes."""

    def __init__(
        self,
        role: Role,
        spec: OutputSpec,
        values: Callable[[Step], Floats],
        delivery: Delivery,
        resources: ExitStack,
    ) -> None:
        self._role, self._values, self._delivery = role, values, delivery
        self._writer = cache(
            lambda: resources.enter_context(ImageWriter(spec, delivery.folder(role)))
        )

    def add(self, step: Step) -> None:
        box = step.spec.region(step.series)
        self._writer().put(step.series, step.frame, box, self._values(step))

    def conclude(self, stamp: str, result: Result) -> None:
        self._delivery.write(
            self._role, partial(self._writer().write, stamp=f"{stamp} {self._role}")
        )


class Figure:
    """A picture for people: a panel for each of the `shown` frames, put together by `draw`."""

    def __init__(
        self,
        role: Role,
        format: Format,
        shown: dict[tuple[int, int], str],
        panel: Callable[[Step], Any],
        draw: Callable[[dict[str, Any]], Samples],
        delivery: Delivery,
    ) -> None:
        self._role, self._format, self._shown = role, format, shown
        self._panel, self._draw, self._delivery = panel, draw, delivery
        self._panels: dict[str, Any] = {}

    def add(self, step: Step) -> None:
        if (caption := self._shown.get((step.series, step.frame))) is not None:
            self._panels[caption] = self._panel(step)

    def conclude(self, stamp: str, result: Result) -> None:
        pixels = self._draw({caption: self._panels[caption] for caption in self._shown.values()})
        stamp = f"{stamp} {self._role}"
        self._delivery.write(self._role, lambda out: write_figure(out, pixels, stamp, self._format))


def _captions(picture: ImageFile, most: int) -> dict[tuple[int, int], str]:
    """The series and frame of those to show, spread evenly over the file."""
    lengths = [series.count for series in picture.series]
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
    picture = step.spec.picture
    colour = picture.series[step.series].colour
    return picture.to_upright(comparison.viewable(values, colour=colour, paper=paper))


def _map_panel(values: Callable[[Step], Floats], step: Step, *, alone: bool) -> Floats:
    plane = values(step)
    if values is Step.residual:
        return maps.for_sheet(_view(step, plane), alone=alone)
    return maps.for_sheet(step.spec.picture.to_upright(plane), alone=alone)


def _comparison_panel(step: Step, *, repaired: bool) -> Any:
    before, after = step.before.pixels, step.after.pixels
    if step.before.nodata is not None or step.before.hidden is not None:
        absent = step.before.unseen()  # Its stored value, such as -9999, would spoil the stretch.
        if absent is not None:
            after = np.where(absent & (after == before), np.float32(np.nan), after)
            before = np.where(absent, np.float32(np.nan), before)
    picture = step.spec.picture
    stored = picture.planes[picture.planes_of[step.series][0]].layout
    return comparison.draw_plane(
        _view(step, before, stored.white),
        _view(step, after, stored.white),
        white=stored.white if stored.dtype == np.uint8 else None,
        repaired=repaired,
    )
