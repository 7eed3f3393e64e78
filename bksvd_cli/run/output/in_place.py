"""A file restored in place is the only copy, so each step is done to it exactly once.

No lock is held during the work. Runs that overlap each start from the original, and only one that
still finds the original when it has finished may replace it.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from bksvd_cli.errors import FileError
from bksvd_cli.files.formats import is_store
from bksvd_cli.reports import Result, Skipped
from bksvd_cli.run.output.fingerprints import Fingerprint, identity, real_path
from bksvd_cli.run.output.records import Record, records_of, steps_of
from bksvd_cli.run.tasks import Role, Task

ELSEWHERE = "To restore it once more, write to another file"


def file_in_place(task: Task) -> Path | None:
    """The task's output, if that is its input."""
    source, target = task.source.path, task.writes.get(Role.OUTPUT)
    if target is None or target.path is None:
        return None
    if not (os.path.isfile(target.path) or is_store(target.path)):  # noqa: PTH113
        return None
    # The names come first: another run may replace the file between two looks at it.
    same_name = source is not None and real_path(source) == real_path(target.path)
    return target.path if same_name or identity(source) == identity(target.path) else None


def current_record(task: Task, path: Path) -> Record | None:
    return next((record for record in records_of(task, path) if record.written.matches(path)), None)


def earlier_steps(
    task: Task, path: Path, recipe: str, reads: Mapping[str, Fingerprint]
) -> list[str]:
    """The steps that the file has been through. Raises if `recipe` would repeat one.

    Raises:
        Skipped: it would repeat them all.
    """
    if record := current_record(task, path):
        done, origin, result = record.steps, record.recipe, record.result
    else:  # The stamp stays with the pixels when a file is renamed, or its records are lost.
        from bksvd_cli.files.reader import read_stamp

        origin, result = read_stamp(path) or "", Result()
        done = steps_of(origin, reads)
    repeated = [step in done for step in steps_of(recipe, reads)]
    if not any(repeated):
        return done
    if not all(repeated):
        raise FileError(path, f"part of this was already done to it, by {origin}", ELSEWHERE)
    warnings = []
    if origin.split()[2:] != recipe.split()[2:]:  # All but the version.
        warnings.append(f"Left as it is: it was already restored, by {origin}. {ELSEWHERE}.")
    if lacking := [str(file) for file in task.files if not file.exists()]:
        warnings.append(f"{' and '.join(lacking)} cannot be made, since the original is gone.")
    raise Skipped(result, warnings)
