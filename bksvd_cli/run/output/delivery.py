"""Writing a task's outputs together, and the rule on which files may be replaced."""

import io
import stat
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from bksvd_cli.errors import FileError, blaming
from bksvd_cli.reports import Result
from bksvd_cli.run.output.atomic import AtomicFile
from bksvd_cli.run.output.records import (
    Fingerprint,
    Record,
    content_digest,
    load_record,
    save_record,
)
from bksvd_cli.run.tasks import STANDARD_OUTPUT, Role, Target, Task

FORCE = "Choose another output, or pass --overwrite to replace it"


class Delivery(ExitStack):
    """Entering refuses what cannot be written; nothing takes its name until `publish`.

    `is_ours` tells whether a file in the place of an output carries this program's stamp.
    """

    def __init__(
        self, task: Task, recipe: str, is_ours: Callable[[Role, Path], bool], *, overwrite: bool
    ) -> None:
        super().__init__()
        self._task, self._recipe = task, recipe
        self._is_ours, self._overwrite = is_ours, overwrite
        self._files: dict[Role, AtomicFile] = {}
        self._buffers: dict[Role, io.BytesIO] = {}  # For pipes and devices, which cannot seek.
        self._reads: dict[str, Fingerprint] = {}
        if task.records:  # Before they are read, so that a change meanwhile is noticed next time.
            for role, path in task.reads.items():
                with blaming(path, "read"):
                    if path.is_file():
                        self._reads[role] = Fingerprint.of(path)

    def prepare(self) -> None:
        """Check and open every output. Call it once the input is known to be good."""
        for role, target in self._task.writes.items():
            with blaming(target.label, "written"):
                if target.path is None or is_device(target.path):
                    self._buffers[role] = io.BytesIO()
                    continue
                self._check_replaceable(role, target.path)
                _provide_folder(target, target.path.parent)
                self._files[role] = self.enter_context(AtomicFile(target.path))

    def folder(self, role: Role) -> Path | None:
        """Where an output is being made, which has room for it; None for a pipe."""
        return self._files[role].path.parent if role in self._files else None

    def write(self, role: Role, writer: Callable[[BinaryIO], object]) -> None:
        """Have `writer` fill the output of this role, if the task has one."""
        if target := self._task.writes.get(role):
            stream = self._files[role].stream if role in self._files else self._buffers[role]
            with blaming(target.label, "written"):
                writer(stream)

    def publish(self, result: Result) -> None:
        for role, atomic in self._files.items():
            self._record(role, atomic, result)
        for role, target in reversed(self._task.writes.items()):  # The main output comes last.
            with blaming(target.label, "written"):
                if role in self._files:
                    self._files[role].publish()
                    continue
                # Not sys.stdout.buffer: under PYTHONUNBUFFERED it may take only part of a write.
                with open(target.path or STANDARD_OUTPUT, "wb", closefd=bool(target.path)) as pipe:
                    pipe.write(self._buffers[role].getbuffer())

    def _record(self, role: Role, atomic: AtomicFile, result: Result) -> None:
        target = self._task.writes[role]
        assert target.path
        with blaming(target.label, "written"):
            atomic.sync()
            replaces = self._check_replaceable(role, target.path)  # Again: the work took time.
            if self._task.records:
                written = Fingerprint.of(atomic.path, atomic=True)
                record = Record(
                    self._recipe, target.extension, self._reads, written, replaces, result
                )
                save_record(self._task.records, target.path, record)

    def _check_replaceable(self, role: Role, path: Path) -> str | None:
        """Raise FileError to protect the file at `path`. Return its digest if it has a record."""
        if path.is_dir():
            raise FileError(path, "is a folder", "Choose another output")
        if self._overwrite or not path.exists() or path.stat().st_size == 0:
            return None
        record = self._task.records and load_record(self._task.records, path)
        if record:
            digest = content_digest(path)
            if digest not in (record.written.digest, record.replaces):
                raise FileError(path, "was edited after bksvd wrote it", FORCE)
            return digest
        if not self._is_ours(role, path):
            raise FileError(path, "exists, and was not written by bksvd", FORCE)
        return None


def is_device(path: Path) -> bool:
    """Such as /dev/null or a named pipe, which renaming would destroy."""
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode)


def _provide_folder(target: Target, folder: Path) -> None:
    if target.mirrored:
        folder.mkdir(parents=True, exist_ok=True)
    elif not folder.is_dir():
        raise FileError(target.label, f"there is no folder {folder}", "Create it first")
