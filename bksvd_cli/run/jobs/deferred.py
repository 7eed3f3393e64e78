"""Jobs whose work is imported when it runs, so that planning and skipping load no NumPy."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from bksvd_cli.files.formats import is_store
from bksvd_cli.reports import Progress, Result
from bksvd_cli.run.jobs.specs import MeasureSpec, RestoreSpec
from bksvd_cli.run.output.delivery import Delivery
from bksvd_cli.run.tasks import CpuGrant, Role, Spread, Task

OVERLAP_PIXELS = 1_000_000  # Fewer are decoded too soon for a second thread to pay.


@dataclass(frozen=True)
class FileJob:
    """The `Job` of `denoise`, `inpaint` and `estimate-noise`."""

    spec: RestoreSpec | MeasureSpec
    spread: Spread | None = None

    @property
    def recipe(self) -> str:
        return self.spec.recipe

    def run(self, task: Task, grant: CpuGrant, progress: Progress) -> Result:
        from bksvd_cli.run.jobs.opening import is_measurement, is_stamped, open_source, pixel_count

        spec = self.spec
        stamped = is_measurement if isinstance(spec, MeasureSpec) else is_stamped
        with Delivery(task, spec.recipe, stamped, overwrite=spec.overwrite) as delivery:
            with (
                open_source(task.source, spec.max_pixels, spec.axes) as picture,
                grant.admitted(pixel_count(picture)),
            ):
                progress("Reading", 0)
                # While numba loads or another file has the CPUs, and before any folder is made.
                with ThreadPoolExecutor(1, "bksvd-import") as importer, grant.assisting():
                    if pixel_count(picture) >= OVERLAP_PIXELS:
                        importer.submit(self._work)
                    picture.begin_reading()
                result = self._work()(task, picture, delivery, grant, progress)
            delivery.publish(result)
        return result

    def _work(self) -> Callable[..., Result]:
        if isinstance(self.spec, MeasureSpec):
            from bksvd_cli.run.jobs.estimate_noise import measure_file

            return partial(measure_file, self.spec)
        from bksvd_cli.run.jobs.restore import restore_file

        return partial(restore_file, self.spec, spread=self.spread)

    def spreading(self, task: Task, spread: Spread) -> "FileJob | None":
        """The blocks of a store are spread, unless a side output or a check must see them all."""
        if isinstance(self.spec, MeasureSpec) or task.source.path is None or self.spec.stack:
            return None
        if task.writes.keys() != {Role.OUTPUT} or Role.REFERENCE in task.reads:
            return None
        format = task.writes[Role.OUTPUT].format
        as_store = format.store if format else is_store(task.source.path)
        return replace(self, spread=spread) if as_store else None
