"""Telling whether a file is the one that was seen before."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from bksvd_cli.errors import blaming
from bksvd_cli.files.formats import UNFINISHED, is_store
from bksvd_cli.run.tasks import STANDARD_INPUT

Identity = tuple[int, int]


def identity(path: Path | None) -> Identity | None:
    """The same for every name of one file; None if there is none. No path is standard input."""
    try:
        status = os.fstat(STANDARD_INPUT) if path is None else path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def real_path(path: Path) -> Path:
    """Like `Path.resolve`, which raises for a loop of links."""
    return Path(os.path.realpath(path))


def _files_in(store: Path) -> list[Path]:
    files = (path for path in store.rglob("*") if path.is_file())
    return sorted(path for path in files if path.relative_to(store).parts[0] != UNFINISHED)


def content_digest(path: Path) -> str:
    """A store's is that of its files' names and contents."""
    if path.is_dir():
        listing = [(f.relative_to(path).as_posix(), content_digest(f)) for f in _files_in(path)]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _signs(path: Path) -> tuple[int, int, int]:
    """The size, and the times of the last write and the last change; a store's over its files."""
    found = [file.stat() for file in (_files_in(path) if path.is_dir() else [path])]
    return (
        sum(status.st_size for status in found),
        sum(status.st_mtime_ns for status in found),
        sum(status.st_ctime_ns for status in found),
    )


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
        size, modified, changed = _signs(path)
        return cls(size, modified, None if atomic else changed, content_digest(path))

    def matches(self, path: Path) -> bool:
        size, modified, changed = _signs(path)
        untouched = modified == self.modified and self.changed in (None, changed)
        return size == self.size and (untouched or content_digest(path) == self.digest)


def fingerprints_of(reads: Mapping[str, Path]) -> dict[str, Fingerprint]:
    """Pipes are left out, since they can be read only once."""
    fingerprints: dict[str, Fingerprint] = {}
    for role, path in reads.items():
        with blaming(path, "read"):
            if path.is_file() or is_store(path):
                fingerprints[role] = Fingerprint.of(path)
    return fingerprints
