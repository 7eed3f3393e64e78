"""Writing a task's outputs together, with their records."""

import io
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from bksvd_cli.errors import FileError, blaming
from bksvd_cli.files.formats import is_store
from bksvd_cli.reports import Result
from bksvd_cli.run.output.atomic import AtomicFile, is_device
from bksvd_cli.run.output.fingerprints import Fingerprint, content_digest, fingerprints_of
from bksvd_cli.run.output.in_place import current_record, earlier_steps, file_in_place
from bksvd_cli.run.output.records import (
    Place,
    Record,
    exclusively,
    record_path,
    save_record,
    steps_of,
)
from bksvd_cli.run.output.replacing import check_replaceable, unrecorded
from bksvd_cli.run.output.stores import AtomicStore
from bksvd_cli.run.tasks import STANDARD_OUTPUT, Role, Target, Task


class Delivery(ExitStack):
    """Nothing takes its name until `publish`. Make it before any of the task's files is read.

    `is_stamped` tells whether a file in the place of an output says that this program wrote it.

    Raises:
        Skipped: here or in `publish`, if the input has been restored in place already.
    """

    def __init__(
        self, task: Task, recipe: str, is_stamped: Callable[[Role, Path], bool], *, overwrite: bool
    ) -> None:
        super().__init__()
        self._task, self._recipe = task, recipe
        self._is_stamped, self._overwrite = is_stamped, overwrite
        self._as_store = False
        self._files: dict[Role, AtomicFile | AtomicStore] = {}
        self._buffers: dict[Role, io.BytesIO] = {}  # For pipes and devices, which cannot seek.
        with blaming(task.source.label, "read"):
            self._in_place = file_in_place(task)
            reads = task.reads | ({Role.INPUT: self._in_place} if self._in_place else {})
            self._reads = fingerprints_of(reads) if task.files else {}
            self._steps = [*self._earlier_steps(), *steps_of(recipe, self._reads)]

    def prepare(self, *, as_store: bool = False) -> None:
        """Check and open every output. Call it once the input is known to be good."""
        self._as_store = as_store
        for role, target in self._task.writes.items():
            with self._blaming(role):
                if as_store and role is Role.OUTPUT:
                    self._files[role] = self.store = self._open_store(target)
                    continue
                if target.path is None or is_device(target.path):
                    self._buffers[role] = io.BytesIO()
                    continue
                self._check_replaceable(role)
                _provide_folder(target, target.path.parent)
                self._files[role] = self.enter_context(AtomicFile(target.path))

    def _open_store(self, target: Target) -> AtomicStore:
        if target.path is None or is_device(target.path):
            cause = "cannot take a store, which is a folder"
            raise FileError(target.label, cause, "Name a folder, or add --format ome.tif")
        self._check_replaceable(Role.OUTPUT)
        _provide_folder(target, target.path.parent)
        # What came through a pipe has no fingerprint, so nothing shows that it is the same again.
        known = Role.INPUT in self._reads and self._reads.keys() == self._task.reads.keys()
        digests = {role: fingerprint.digest for role, fingerprint in self._reads.items()}
        origin = [self._recipe, digests, known or secrets.token_hex()]
        return self.enter_context(AtomicStore(target.path, origin))

    def folder(self, role: Role) -> Path | None:
        """Where an output is being made, which has room for it; None for a pipe."""
        return self._files[role].path.parent if role in self._files else None

    def write(self, role: Role, writer: Callable[[BinaryIO], object]) -> None:
        """Have `writer` fill the output of this role, if the task has one."""
        if role in self._task.writes:
            file = self._files.get(role)
            stream = file.stream if isinstance(file, AtomicFile) else self._buffers[role]
            with self._blaming(role):
                writer(stream)

    def publish(self, result: Result) -> None:
        """Call it with the task's inputs closed, since Windows replaces no file that is open."""
        written, replaced = {}, {}
        for role, atomic in self._files.items():
            with self._blaming(role):
                atomic.sync()
                written[role] = Fingerprint.of(atomic.path, atomic=True)
        for role, buffer in reversed(self._buffers.items()):
            path = self._task.writes[role].path
            # Not sys.stdout.buffer: under PYTHONUNBUFFERED it may take only part of a write.
            with (
                self._blaming(role),
                open(path or STANDARD_OUTPUT, "wb", closefd=bool(path)) as pipe,
            ):
                pipe.write(buffer.getbuffer())
        with exclusively(atomic.target for atomic in self._files.values()):
            self._check_original()
            for role in self._files:  # Again: the work took time.
                with self._blaming(role):
                    replaced[role] = self._check_replaceable(role, written[role])
            for role in self._files:
                with self._blaming(role):
                    self._record(role, written[role], replaced[role], result)
            for role, atomic in reversed(self._files.items()):  # The main output comes last.
                with self._blaming(role):
                    atomic.publish()

    def _blaming(self, role: Role) -> AbstractContextManager[None]:
        return blaming(self._task.writes[role].label, "written")

    def _earlier_steps(self) -> list[str]:
        if not self._in_place:
            return []
        return earlier_steps(self._task, self._in_place, self._recipe, self._reads)

    def _check_original(self) -> None:
        """In place, the file must still be the one that was restored."""
        with blaming(self._in_place, "read"):
            if self._in_place and not self._reads[Role.INPUT].matches(self._in_place):
                self._earlier_steps()  # Most often another run was quicker.
                cause = "changed while it was being restored"
                raise FileError(self._in_place, cause, "Run the command again")

    def _check_replaceable(self, role: Role, new: Fingerprint | None = None) -> Record | None:
        """Raise FileError to protect the file in an output's place. Return its record, if any."""
        target = self._task.writes[role]
        path = target.path
        assert path
        if path.is_dir() and not (self._as_store and role is Role.OUTPUT and is_store(path)):
            raise FileError(path, "is a folder", "Choose another output")
        if not path.exists() or (path.is_file() and path.stat().st_size == 0):
            return None
        if self._overwrite:
            with suppress(OSError, FileError):
                return current_record(self._task, path)
            return None
        if record := check_replaceable(self._task, target):
            return record
        # A file that was parted from its record can still prove itself, by coming out the same.
        if not self._is_stamped(role, path) or (new and new.digest != content_digest(path)):
            raise unrecorded(path)
        return None

    def _record(
        self, role: Role, written: Fingerprint, replaced: Record | None, result: Result
    ) -> None:
        output, source = self._files[role].target, self._task.reads.get(Role.INPUT)
        record = Record(
            self._recipe,
            self._task.writes[role].extension,
            self._reads,
            written,
            result,
            self._steps,
            Place.of(source, output) if source else None,
            in_place=bool(self._in_place) and role is Role.OUTPUT,
        )
        try:
            save_record(output, record, replaced)
        except PermissionError:  # Another user's folder of records must not stop the work.
            result.warnings.append(
                f"No record can be kept in {record_path(output).parent}, so replacing "
                f"{self._task.writes[role].label} will need --overwrite. Check the permissions."
            )


def _provide_folder(target: Target, folder: Path) -> None:
    if target.mirrored:
        folder.mkdir(parents=True, exist_ok=True)
    elif not folder.is_dir():
        raise FileError(target.label, f"there is no folder {folder}", "Create it first")
