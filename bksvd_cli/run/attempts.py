"""Running a job on one file, here or on a cluster, and turning its failure into words."""

import errno
import os
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from bksvd_cli.errors import BksvdError, FileError, ImageError, UsageError
from bksvd_cli.reports import Findings, Progress, Report, Status
from bksvd_cli.run.tasks import Job, Lease, Role, Task

REMEDIES = {
    errno.ENOSPC: "Free some space and run the command again",
    errno.EDQUOT: "Free some space and run the command again",
    errno.EFBIG: "Raise the limit on file size, or write to another disk",
    errno.EACCES: "Check the permissions",
    errno.EROFS: "Write somewhere else",
}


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


def explain(error: Exception, name: str) -> str:
    """One line about a failure with the input `name`. Wrong usage or a closed pipe ends the run."""
    if isinstance(error, BrokenPipeError | UsageError):
        raise error
    if os.environ.get("BKSVD_TRACEBACK"):
        traceback.print_exception(error)
    if isinstance(error, ImageError):
        return f"{name}: {error}"
    if isinstance(error, BksvdError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"{name}: there is not enough memory. Try fewer --jobs, or a larger machine."
    cause = f"bksvd failed unexpectedly ({type(error).__name__}: {error})"
    return f"{name}: {cause}. Report it with what BKSVD_TRACEBACK=1 prints."


def report_on(
    task: Task,
    status: Status,
    *,
    seconds: float = 0.0,
    findings: Findings | None = None,
    error: str | None = None,
) -> Report:
    output = task.writes.get(Role.OUTPUT)
    label = output.label if output else None
    return Report(task.source.label, label, status, seconds, findings or Findings(), error)


def attempt(job: Job, task: Task, lease: Lease, progress: Progress) -> Report:
    """Run `job` on `task`. Whatever goes wrong with this file, the others go on."""
    start = time.perf_counter()
    try:
        if task.refusal:
            raise task.refusal
        status, findings, problem = Status.DONE, job.run(task, lease, progress), None
    except Exception as error:
        status, findings, problem = Status.FAILED, None, explain(error, task.source.label)
    seconds = time.perf_counter() - start
    return report_on(task, status, seconds=seconds, findings=findings, error=problem)
