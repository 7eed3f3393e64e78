"""Recognising the tasks that an earlier run finished, without loading any numerical code."""

from contextlib import suppress
from dataclasses import replace

from bksvd_cli.errors import FileError
from bksvd_cli.reports import Skipped
from bksvd_cli.run.output.fingerprints import fingerprints_of
from bksvd_cli.run.output.in_place import current_record, earlier_steps, file_in_place
from bksvd_cli.run.output.records import Place, Record, exclusively, save_record
from bksvd_cli.run.tasks import Role, Target, Task


def finished_earlier(task: Task, recipe: str) -> Skipped | None:
    """What to report, if the records show this task of a folder run, or in place, as finished."""
    output = task.writes.get(Role.OUTPUT)
    if task.refusal or output is None:
        return None
    try:
        if path := file_in_place(task):
            if current_record(task, path):
                masks = {role: path for role, path in task.reads.items() if role == Role.MASK}
                earlier_steps(task, path, recipe, fingerprints_of(masks))
        elif output.mirrored:
            records = [_valid_record(task, recipe, target) for target in task.writes.values()]
            if records[0] and all(records):
                return Skipped(records[0].result, [])
    except Skipped as skipped:
        return skipped
    except (OSError, FileError):
        pass  # Running the task will name the cause.
    return None


def _valid_record(task: Task, recipe: str, target: Target) -> Record | None:
    path = target.path
    if path is None or not path.exists() or not (record := current_record(task, path)):
        return None
    if (record.recipe, record.extension) != (recipe, target.extension):
        return None
    if record.reads.keys() != task.reads.keys():
        return None
    if not all(record.reads[role].matches(file) for role, file in task.reads.items()):
        return None
    # Follow an input that has moved, so that it is still known once it has changed as well.
    place = Place.of(task.reads[Role.INPUT], path)
    if place != record.place:
        with suppress(OSError), exclusively([path]):
            if record.written.matches(path):
                save_record(path, replace(record, place=place, in_place=bool(record.in_place)))
    return record
