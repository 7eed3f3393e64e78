"""What each output was made from, kept in `.bksvd/` to resume a run and to notice edits.

Every output has a record of its own, so that shards and workers never write to one file.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bksvd_cli.errors import FileError
from bksvd_cli.reports import Result
from bksvd_cli.run.output.atomic import AtomicFile, name_digest
from bksvd_cli.run.tasks import Role, Target, Task

FOLDER = ".bksvd"
VERSION = 1


def content_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Fingerprint(NamedTuple):
    """A file's content, and the signs that spare reading it again.

    `changed` is the inode's time, which an editor cannot put back. It is None for an output, whose
    record is written before the renaming that moves it.
    """

    size: int
    modified: int
    changed: int | None
    digest: str

    @classmethod
    def of(cls, path: Path, *, atomic: bool = False) -> "Fingerprint":
        status = path.stat()
        changed = None if atomic else status.st_ctime_ns
        return cls(status.st_size, status.st_mtime_ns, changed, content_digest(path))

    def matches(self, path: Path) -> bool:
        status = path.stat()
        untouched = status.st_mtime_ns == self.modified
        untouched &= self.changed in (None, status.st_ctime_ns)
        return status.st_size == self.size and (untouched or content_digest(path) == self.digest)


@dataclass(frozen=True)
class Record:
    """The origin of one output. It is saved just before the output takes its name.

    Attributes:
        replaces: the digest of the file that had the name, which is still there if the run was
            killed between the two steps.
    """

    recipe: str
    extension: str | None
    reads: dict[str, Fingerprint]
    written: Fingerprint
    replaces: str | None
    result: Result


def record_path(folder: Path, output: Path) -> Path:
    """Named relative to the output folder, so that the folder can be moved."""
    return folder / f"{name_digest(os.path.relpath(output, folder))}.json"


def save_record(folder: Path, output: Path, record: Record) -> None:
    result = record.result
    stored = {
        "version": VERSION,
        "recipe": record.recipe,
        "extension": record.extension,
        "reads": {role: _stored(fingerprint) for role, fingerprint in record.reads.items()},
        "written": _stored(record.written),
        "replaces": record.replaces,
        "findings": {
            "sigma": result.sigma,
            "warnings": result.warnings,
            "figures": result.figures,
            "notes": result.notes,
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    with AtomicFile(record_path(folder, output)) as atomic:
        atomic.stream.write(json.dumps(stored).encode())
        atomic.publish()


def _stored(fingerprint: Fingerprint) -> list[object]:
    return [fingerprint.size, fingerprint.modified, fingerprint.changed, fingerprint.digest]


def load_record(folder: Path, output: Path) -> Record | None:
    """The record of `output`; None if it has none that can be read."""
    path = record_path(folder, output)
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > VERSION:
            cause = f"its record, {path}, was written by a newer bksvd"
            raise FileError(output, cause, "Upgrade bksvd, or use another output folder")
        found = stored["findings"]
        return Record(
            stored["recipe"],
            stored["extension"],
            {role: Fingerprint(*values) for role, values in dict(stored["reads"]).items()},
            Fingerprint(*stored["written"]),
            stored["replaces"],
            Result(found["sigma"], found["warnings"], found["figures"], found["notes"]),
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None


def earlier_result(task: Task, recipe: str) -> Result | None:
    """What an earlier run reported, if it finished this very task of a folder run."""
    output = task.writes.get(Role.OUTPUT)
    if task.refusal or output is None or not output.mirrored:
        return None
    try:
        records = [_valid_record(task, recipe, target) for target in task.writes.values()]
    except (OSError, FileError):
        return None  # Running the task will name the cause.
    return records[0].result if records[0] and all(records) else None


def _valid_record(task: Task, recipe: str, target: Target) -> Record | None:
    if task.records is None or target.path is None:
        return None
    record = load_record(task.records, target.path)
    if record is None or (record.recipe, record.extension) != (recipe, target.extension):
        return None
    if record.reads.keys() != task.reads.keys() or not record.written.matches(target.path):
        return None
    # An input that was restored in place is now the output, and must not be restored again.
    output = task.writes[Role.OUTPUT].path
    same = (
        record.reads[role].matches(path) or (output is not None and path.samefile(output))
        for role, path in task.reads.items()
    )
    return record if all(same) else None
