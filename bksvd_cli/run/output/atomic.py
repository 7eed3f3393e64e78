"""Files that appear under their name whole or not at all, and the leftovers of killed runs."""

import hashlib
import os
import secrets
import shutil
import stat
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from bksvd_cli.run.output.fingerprints import real_path

PREFIX, SUFFIX = ".bksvd-", ".part"

_open_files: set["AtomicFile"] = set()
_open_files_lock = threading.Lock()


def name_digest(name: str) -> str:
    """A short stand-in for a file's name, which may already be as long as a name can be."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


def is_device(path: Path) -> bool:
    """Such as /dev/null or a named pipe, which renaming would destroy."""
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode)


def lock(stream: IO[bytes], *, wait: bool = False) -> bool:
    """Mark a file as in use until it is closed or its process dies. False if it already is."""
    if sys.platform != "win32":  # Windows refuses to delete an open file anyway.
        import fcntl

        try:
            fcntl.flock(stream, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:  # Some network file systems have no locks.
            return not isinstance(error, BlockingIOError)
    return True


class AtomicFile:
    """A hidden file beside `target`. Leaving the context without `publish` removes it."""

    def __init__(self, target: Path) -> None:
        self.target = real_path(target)
        self.path = self.target.with_name(
            f"{PREFIX}{name_digest(self.target.name)}-{secrets.token_hex(4)}{SUFFIX}"
        )
        with _open_files_lock:
            self.stream = self.path.open("wb")
            _open_files.add(self)
        lock(self.stream)

    def __enter__(self) -> "AtomicFile":
        return self

    def __exit__(self, *exception: object) -> None:
        self.discard()
        with _open_files_lock:
            _open_files.discard(self)

    def discard(self) -> None:
        with suppress(OSError):  # Closing flushes, and the disk may be full.
            self.stream.close()  # First, since Windows neither deletes nor renames an open file.
        self.path.unlink(missing_ok=True)

    def sync(self) -> None:
        """Get the bytes onto the disk, so that a power cut cannot publish an empty file."""
        self.stream.flush()
        os.fsync(self.stream.fileno())

    def publish(self) -> None:
        """Take the target's name, and the permissions of a file that had it."""
        with suppress(OSError):
            shutil.copymode(self.target, self.path)
        self.stream.close()
        self.path.replace(self.target)


def abandon_all() -> None:
    """Remove the partial files, and let no thread start another. The process must exit next."""
    _open_files_lock.acquire()
    for file in _open_files:
        with suppress(OSError):
            file.discard()


def clear_leftovers(targets: Iterable[Path]) -> None:
    """Remove the partial files of `targets` that no process holds.

    Others stay: they may belong to a shard on a machine whose locks are not seen here.
    """
    digests = defaultdict(set)
    for target in map(real_path, targets):
        digests[target.parent].add(name_digest(target.name))
    for folder, ours in digests.items():
        found = []
        with suppress(OSError):  # Writing there will fail, and say why.
            found = list(folder.glob(f"{PREFIX}*{SUFFIX}"))
        for path in found:
            if path.name.removeprefix(PREFIX).partition("-")[0] in ours:
                with suppress(OSError):
                    with path.open("r+b") as stream:
                        abandoned = lock(stream)
                    if abandoned:
                        path.unlink()
