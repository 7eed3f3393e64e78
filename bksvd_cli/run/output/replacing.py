"""The one rule on which files may be replaced without --overwrite."""

from pathlib import Path

from bksvd_cli.errors import FileError
from bksvd_cli.run.output.fingerprints import content_digest
from bksvd_cli.run.output.records import Record, records_of
from bksvd_cli.run.tasks import Target, Task

FORCE = "Choose another output, or pass --overwrite to replace it"


def check_replaceable(task: Task, target: Target) -> Record | None:
    """Raise FileError if the records of the file at `target` protect it.

    Returns:
        The record that shows it to be an unedited output; None if it has no records at all.
    """
    path = target.path
    assert path
    if not (records := list(records_of(task, path))):
        return None
    digest = content_digest(path)  # An editor may have put the size and the time back.
    record = next((record for record in records if record.written.digest == digest), None)
    if record is None:
        raise FileError(path, "was edited after bksvd wrote it", FORCE)
    if record.in_place:
        raise FileError(path, "was restored in place, and may be the only copy", FORCE)
    # A file that may have been restored in place is safe to replace only if its input is here.
    if (target.derived or record.in_place is None) and not record.came_from(task.source.path, path):
        origin = record.place.absolute if record.place else "other content"
        raise FileError(path, f"was made from {origin}, not from {task.source.label}", FORCE)
    return record


def unrecorded(path: Path) -> FileError:
    return FileError(path, "exists, and no record shows that it is an unedited output", FORCE)
