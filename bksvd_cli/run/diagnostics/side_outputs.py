"""The files of --uncertainty, --residual, --compare and --map."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from bksvd_cli.files import mosaics
from bksvd_cli.files.figures import comparison, maps
from bksvd_cli.files.formats import PNG, TIFF, Format
from bksvd_cli.files.output_spec import OutputSpec, map_spec
from bksvd_cli.files.planes import Layout
from bksvd_cli.files.reader import ImageFile
from bksvd_cli.files.writer import ImageWriter, write_figure
from bksvd_cli.frames import Flags, Floats, Frame, Pixels, Samples
from bksvd_cli.run.diagnostics.gathering import Gatherer, frame_in
from bksvd_cli.run.diagnostics.steps import SideOutput, Step
from bksvd_cli.run.output.delivery import Delivery
from bksvd_cli.run.tasks import Role, Task

MAP_PLANES, COMPARED_PLANES = 16, 4  # The most planes of a stack that one figure shows.


def side_outputs(
    task: Task, spec: OutputSpec, delivery: Delivery, resources: ExitStack, *, repaired: bool
) -> dict[Role, SideOutput]:
    """`repaired` says that only the masked pixels change."""
    sides: dict[Role, SideOutput] = {}
    picture = spec.picture
    for role, values, draw in (
        (Role.UNCERTAINTY, _std, maps.draw_deviations),
        (Role.MAP, _std, maps.draw_deviations),
        (Role.RESIDUAL, Step.residual, maps.draw_residuals),
    ):
        if not (target := task.writes.get(role)):
            continue
        format, folder = target.format or TIFF, partial(delivery.folder, role)
        if format.maps:
            sides[role] = FloatMap(map_spec(spec, format), values, folder, resources)
        else:
            shown = _captions(picture, MAP_PLANES)
            values = _viewable_residual if role is Role.RESIDUAL else values
            panel = partial(_map_panel, alone=len(shown) == 1)
            sides[role] = Figure(format, shown, values, Gatherer(folder, resources), panel, draw)
    if target := task.writes.get(Role.COMPARE):
        sides[Role.COMPARE] = Figure(
            target.format or PNG,
            _captions(picture, COMPARED_PLANES),
            _viewable_result,
            Gatherer(partial(delivery.folder, Role.COMPARE), resources),
            partial(_comparison_panel, repaired=repaired),
            comparison.draw_comparison,
        )
    return sides


def _std(step: Step) -> Floats:
    assert step.after.std is not None
    return step.after.std


class FloatMap:
    """One value for each restored sample, in a float TIFF or FITS with the output's axes."""

    def __init__(
        self,
        spec: OutputSpec,
        values: Callable[[Step], Floats],
        folder: Callable[[], Path | None],
        resources: ExitStack,
    ) -> None:
        self.format, self._values = spec.format, values
        self._writer = cache(lambda: resources.enter_context(ImageWriter(spec, folder())))

    def add(self, step: Step) -> None:
        self._writer().put(step.series, step.frame, step.box, self._values(step))

    def writer(self, stamp: str) -> Callable[[BinaryIO], None]:
        return partial(self._writer().write, stamp=stamp)


@dataclass
class Figure:
    """A picture for people, put together by `draw`.

    It has a `panel` for each of the `shown` frames, which is made from the gathered `values`.
    """

    format: Format
    shown: dict[tuple[int, int], str]
    values: Callable[[Step], Samples]
    gatherer: Gatherer
    panel: Callable[[Step, Pixels], Any]
    draw: Callable[[dict[str, Any]], Pixels]
    _panels: dict[str, Any] = field(default_factory=dict)

    def add(self, step: Step) -> None:
        if (caption := self.shown.get((step.series, step.frame))) is None:
            return
        if (plane := self.gatherer.add(step, self.values(step))) is not None:
            self._panels[caption] = self.panel(step, plane)

    def writer(self, stamp: str) -> Callable[[BinaryIO], None]:
        pixels = self.draw({caption: self._panels[caption] for caption in self.shown.values()})
        return lambda stream: write_figure(stream, pixels, stamp, self.format)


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


def _stored(step: Step) -> Layout:
    picture = step.spec.picture
    return picture.planes[picture.planes_of[step.series][0]].layout


def _viewable(step: Step, values: Samples, paper: int) -> Samples:
    colour = step.spec.picture.series[step.series].colour
    return comparison.viewable(values, colour=colour, paper=paper)


def _absent(frame: Frame) -> Flags | None:
    """Where the stored value, such as -9999, would spoil the stretch."""
    return None if frame.nodata is None and frame.hidden is None else frame.unseen()


def _viewable_residual(step: Step) -> Samples:
    return _viewable(step, step.residual(), 0)


def _viewable_result(step: Step) -> Samples:
    after = step.after.pixels
    if (absent := _absent(step.before)) is not None:
        after = np.where(absent & (after == step.before.pixels), np.float32(np.nan), after)
    return _viewable(step, after, _stored(step).white)


def _map_panel(step: Step, plane: Pixels, *, alone: bool) -> Pixels:
    return maps.for_sheet(plane, alone=alone)


def _comparison_panel(step: Step, after: Pixels, *, repaired: bool) -> Any:
    stored = _stored(step)

    def viewable(frame: Frame) -> Samples:
        absent, pixels = _absent(frame), frame.pixels
        pixels = pixels if absent is None else np.where(absent, np.float32(np.nan), pixels)
        return _viewable(step, pixels, stored.white)

    white = stored.white if stored.dtype == np.uint8 else None
    before = frame_in(step.spec.picture, step, viewable)
    mosaic = _upright_pattern(step)
    return comparison.draw_plane(before, after, white=white, repaired=repaired, mosaic=mosaic)


def _upright_pattern(step: Step) -> str | None:
    """The colour filter over the gathered frame, if there is one."""
    if not (step.restorer and (pattern := step.restorer.series.mosaic)):
        return None
    region = step.spec.region(step.series)
    pattern = mosaics.shifted(pattern, region.top, region.left)
    return mosaics.turned(pattern, region.shape, step.spec.picture.to_upright)
