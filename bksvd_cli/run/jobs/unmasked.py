"""`inpaint` on a folder without --mask, which is most often a forgotten option."""

from collections.abc import Sequence

from bksvd_cli.errors import FileError, UsageError
from bksvd_cli.run.jobs.specs import RestoreSpec
from bksvd_cli.run.output.atomic import is_device
from bksvd_cli.run.output.resuming import finished_earlier
from bksvd_cli.run.tasks import Task


def refuse_mere_copying(job: RestoreSpec, tasks: Sequence[Task]) -> None:
    """Raise UsageError if no input has anything to fill. It stops at the first that has."""
    if any(finished_earlier(task, job.recipe) for task in tasks):  # In place, the NaN are gone.
        return
    read = 0
    for task in tasks:
        try:
            if _lacks_values(task, job.max_pixels):
                return
        except FileError:
            continue  # The run will name it.
        read += 1
    if read:
        raise UsageError(
            "There is nothing to fill: no input has a pixel that is NaN or marked as no data. "
            "Mark the damage with --mask."
        )


def _lacks_values(task: Task, max_pixels: int) -> bool:
    from bksvd_cli.frames import Frame
    from bksvd_cli.run.jobs.opening import open_source

    if task.source.path is None or is_device(task.source.path):
        return True  # It may, and a pipe can be read only once.
    with open_source(task.source, max_pixels) as picture:
        layouts = [plane.layout for plane in picture.planes]
        if all(layout.dtype.kind != "f" and layout.nodata is None for layout in layouts):
            return False  # Known from the headers alone.
        frames = (frame for series in picture.series for frame in series.frames())
        return any(Frame(frame.pixels, frame.nodata).unseen() is not None for frame in frames)
