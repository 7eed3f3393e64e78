"""Telling whether a file is the one that was seen before."""

import hashlib
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from bksvd_cli.errors import blaming
from bksvd_cli.files.formats import UNFINISHED, is_store
from bksvd_cli.run.tasks import STANDARD_INPUT

DIGESTS_HELD = 1024  # Above the files of the longest part of a --stack, with their noise maps.

Identity = tuple[int, int]
Signs = tuple[int, int, int]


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


def signs_of(path: Path) -> Signs:
    """The size, and the times of the last write and the last change; a store's over its files."""
    found = [file.stat() for file in (_files_in(path) if path.is_dir() else [path])]
    return (
        sum(status.st_size for status in found),
        sum(status.st_mtime_ns for status in found),
        sum(status.st_ctime_ns for status in found),
    )


@lru_cache(DIGESTS_HELD)
def _digest_while(path: Path, signs: Signs) -> str:
    """Every task of a batch reads the one mask, and each of a --stack all the files around it."""
    return content_digest(path)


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
        size, modified, changed = signs = signs_of(path)
        return cls(size, modified, None if atomic else changed, _digest_while(path, signs))

    def matches(self, path: Path) -> bool:
        size, modified, changed = signs = signs_of(path)
        untouched = modified == self.modified and self.changed in (None, changed)
        return size == self.size and (untouched or _digest_while(path, signs) == self.digest)


def fingerprints_of(reads: Mapping[str, Path]) -> dict[str, Fingerprint]:
    """Pipes are left out, since they can be read only once."""
    fingerprints: dict[str, Fingerprint] = {}
    for role, path in reads.items():
        with blaming(path, "read"):
            if path.is_file() or is_store(path):
                fingerprints[role] = Fingerprint.of(path)
    return fingerprints
