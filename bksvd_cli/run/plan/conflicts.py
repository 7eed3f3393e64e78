"""Outputs that would get in the way of one another, or of the inputs."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bksvd_cli.errors import FileError, UsageError, blaming
from bksvd_cli.files.formats import is_store
from bksvd_cli.run.output.atomic import is_device
from bksvd_cli.run.output.fingerprints import identity, real_path
from bksvd_cli.run.output.records import records_of
from bksvd_cli.run.output.replacing import FORCE
from bksvd_cli.run.tasks import Role, Task

CASE_BLIND = sys.platform in ("darwin", "win32")  # By default, a.PNG is a.png there.


def without_own_outputs(tasks: list[Task]) -> list[Task]:
    """Where outputs lie among the inputs, leave out those that an earlier run wrote."""
    writers = {
        identity(path): task
        for task in tasks
        for path in task.files
        if identity(path) not in (None, identity(task.source.path))
    }

    def is_own(task: Task) -> bool:
        path = task.source.path
        if not (task.source.found and path and (writer := writers.get(identity(path)))):
            return False
        with blaming(writer.source.label, "read"):
            return any(r.came_from(writer.source.path, path) for r in records_of(writer, path))

    return [task for task in tasks if not is_own(task)]


def refuse_collisions(tasks: Sequence[Task]) -> None:
    """Raise UsageError if two outputs would be one file, or an image would go to a terminal."""
    taken: dict[str, tuple[Task, Role]] = {}
    for task in tasks:
        for role, target in task.writes.items():
            if target.path is None and sys.stdout.isatty():
                raise UsageError("Standard output is a terminal. Redirect it, or name a file.")
            key = str(real_path(target.path or Path("/dev/stdout")))
            if key == os.devnull:
                continue
            other, its_role = taken.setdefault(key.casefold() if CASE_BLIND else key, (task, role))
            if other is not task:
                raise UsageError(
                    f"{other.source.label} and {task.source.label} would both be written to "
                    f"{target.label}. Rename one, or give them separate output folders."
                )
            if its_role is not role:
                raise UsageError(f"--{its_role} and --{role} both name {target.label}.")


def refuse_nesting(tasks: Sequence[Task]) -> None:
    """Replacing a store would take what lies in it along, and writing into one would change it."""
    paths = {real_path(path) for task in tasks for path in (*task.reads.values(), *task.files)}
    stores = set(filter(is_store, paths))
    for path in sorted(paths) if stores else ():
        if store := next((parent for parent in path.parents if parent in stores), None):
            raise UsageError(f"{path} lies inside the store {store}. Choose another output.")


def protecting_inputs(tasks: Sequence[Task], readers: Sequence[Task]) -> list[Task]:
    """`tasks`, each refused if it would replace a file that one of `readers` needs."""
    paths = {path for task in readers for path in (task.source.path, *task.reads.values())}
    needed = set(map(identity, paths)) - {None}

    def checked(task: Task) -> Task:
        for target in task.writes.values():
            if target.path and identity(target.path) in needed and not is_device(target.path):
                cause = "is an input of this run"
                return replace(task, refusal=FileError(target.path, cause, FORCE))
        return task

    return list(map(checked, tasks))
