"""Whole upright frames, for the checks that need them, without holding them in memory."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from bksvd_cli.files.reader import ImageFile
from bksvd_cli.files.spool import Spool
from bksvd_cli.frames import Box, Frame, LazyArray, Pixels, Samples
from bksvd_cli.run.diagnostics.steps import Step


class Gatherer:
    """Joins the regions of frames, which may come in any order."""

    def __init__(self, folder: Callable[[], Path | None], resources: ExitStack) -> None:
        """`folder` is asked once the work has begun."""
        self._folder, self._spool = folder, Spool(None)
        self._missing: dict[tuple[int, int], int] = {}
        resources.callback(lambda: self._spool.close())

    def add(self, step: Step, values: Samples) -> Pixels | None:
        """Take `values` for the step's box. Its frame, once complete, lasts until the next call."""
        picture, whole = step.spec.picture, step.spec.region(step.series)
        values, key = picture.to_upright(values), (step.series, step.frame)
        if step.box == whole:
            return values
        if not self._missing:
            self._spool.close()
            self._spool = Spool(self._folder())
        spool = self._spool
        spool.put(key, picture.turn.upright_box(step.box.within(whole), *whole.shape), values)
        if missing := self._missing.pop(key, whole.area) - step.box.area:
            self._missing[key] = missing
            return None
        return LazyArray(picture.turn.shape(*whole.shape), lambda box: spool.get(key, box))


def frame_in(file: ImageFile, step: Step, values: Callable[[Frame], Samples]) -> LazyArray:
    """What lies where the step's gathered frame does, in the input or in a twin of it."""
    picture = step.spec.picture
    plane = picture.planes_of[step.series][step.frame]
    window = picture.turn.upright_box(
        step.spec.region(step.series), *picture.planes[plane].layout.shape
    )

    def read(box: Box) -> Samples:
        stored = file.turn.stored_box(box.placed_in(window), *file.planes[plane].layout.shape)
        return file.to_upright(values(file.region(plane, stored)))

    return LazyArray(window.shape, read)
