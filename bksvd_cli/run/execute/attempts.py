"""Running a job on one file, here or on a cluster, and turning its failure into words."""

import os
import time
import traceback
from dataclasses import replace

from bksvd_cli.errors import BksvdError, ImageError, UsageError
from bksvd_cli.reports import Progress, Report, Result, Skipped, Status
from bksvd_cli.run.tasks import CpuGrant, Job, Role, Task


def explain(error: Exception, task: Task) -> str:
    """One line about the failure of `task`. Wrong usage or a closed pipe ends the run."""
    line = _line(error, task.source.label)
    for copy, pipe in task.pipes.items():
        line = line.replace(str(copy), str(pipe))
    return line


def _line(error: Exception, name: str) -> str:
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
    result: Result | None = None,
    error: str | None = None,
) -> Report:
    output = task.writes.get(Role.OUTPUT)
    label = output.label if output else None
    return Report(task.source.label, label, status, seconds, result or Result(), error)


def report_skipped(task: Task, skipped: Skipped) -> Report:
    report = report_on(task, Status.SKIPPED, result=skipped.result)
    return replace(report, warnings=skipped.warnings)


def attempt(job: Job, task: Task, grant: CpuGrant, progress: Progress) -> Report:
    """Run `job` on `task`. Whatever goes wrong with this file, the others go on."""
    start = time.perf_counter()
    try:
        if task.refusal:
            raise task.refusal
        status, result, problem = Status.DONE, job.run(task, grant, progress), None
    except Skipped as skipped:
        return report_skipped(task, skipped)
    except Exception as error:
        status, result, problem = Status.FAILED, None, explain(error, task)
    seconds = time.perf_counter() - start
    return report_on(task, status, seconds=seconds, result=result, error=problem)
