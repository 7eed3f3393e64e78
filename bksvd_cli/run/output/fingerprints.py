"""Telling whether a file is the one that was seen before."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from bksvd_cli.errors import blaming
from bksvd_cli.run.tasks import STANDARD_INPUT, Role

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


def fingerprints_of(reads: Mapping[Role, Path]) -> dict[str, Fingerprint]:
    """Pipes are left out, since they can be read only once."""
    fingerprints: dict[str, Fingerprint] = {}
    for role, path in reads.items():
        with blaming(path, "read"):
            if path.is_file():
                fingerprints[role] = Fingerprint.of(path)
    return fingerprints
