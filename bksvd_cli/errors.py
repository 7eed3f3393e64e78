"""Failures that the user can fix. The command prints them as one line, with no traceback."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

REMEDIES = {
    errno.ENOSPC: "Free some space and run the command again",
    errno.EDQUOT: "Free some space and run the command again",
    errno.EFBIG: "Raise the limit on file size, or write to another disk",
    errno.EACCES: "Check the permissions",
    errno.EROFS: "Write somewhere else",
}


class BksvdError(Exception):
    """Base of every failure that is not a bug."""


class UsageError(BksvdError, ValueError):
    """Options that are out of range, or that cannot apply together."""


class ImageError(BksvdError, ValueError):
    """An array that cannot be restored as asked. A caller that knows the file adds its name."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}."


class FileError(BksvdError):
    """A file that cannot be read, used or written."""

    def __init__(self, path: object, cause: str, remedy: str) -> None:
        super().__init__(str(path), cause, remedy)  # All three, or it cannot be unpickled.
        self.path, self.cause, self.remedy = str(path), cause, remedy

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}. {self.remedy}."


@contextmanager
def blaming(path: object, action: str) -> Iterator[None]:
    """Turn the system's complaint into one line about `path`. `action` is "read" or "written"."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = os.strerror(error.errno).lower() if error.errno else str(error)
        remedy = REMEDIES.get(error.errno or 0, "Check the path and the disk")
        raise FileError(path, f"cannot be {action}: {reason}", remedy) from error
