"""Running a plan: skip what is finished, and do the rest here or on a cluster."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import partial

from bksvd_cli.parallel import granted_cpus
from bksvd_cli.reports import Report, Watcher
from bksvd_cli.run.execute.attempts import attempt, report_skipped
from bksvd_cli.run.execute.cpus import Cpus, SharedCpuGrant
from bksvd_cli.run.output.atomic import clear_leftovers
from bksvd_cli.run.output.records import record_path
from bksvd_cli.run.output.resuming import finished_earlier
from bksvd_cli.run.tasks import BatchJob, Job, Task

COMPILING = "Compiling for this machine. This takes a few seconds, once for each kind of work."
READ_AHEAD = 1  # Jobs beyond the CPUs, which read or write while the others compute.


def announcing(watcher: Watcher) -> AbstractContextManager[None]:
    """Tell `watcher` if kernels have to be compiled. This loads numba."""
    from bksvd_cli.kernels.compiler import announcing_compilation

    return announcing_compilation(partial(watcher.notice, COMPILING))


def clear_partial_files(tasks: Sequence[Task]) -> None:
    """Remove what killed runs left of these tasks' outputs and records."""
    outputs = [path for task in tasks for path in task.files]
    clear_leftovers([*outputs, *map(record_path, outputs)])


def run_batch(
    job: BatchJob,
    tasks: Sequence[Task],
    watcher: Watcher,
    *,
    jobs: int | None,
    cluster: str | None,
    in_turn: bool = False,
) -> None:
    """Give `watcher` one report for each task. `in_turn`, one at a time has all the CPUs."""
    watcher.planned(len(tasks))
    clear_partial_files(tasks)
    recipe, remaining = job.recipe, []
    for task in tasks:
        if skipped := finished_earlier(task, recipe):
            watcher.finished(report_skipped(task, skipped))
        else:
            remaining.append(task)
    if not remaining:
        return
    if cluster is None:
        reports = _run_here(job, remaining, watcher, jobs or granted_cpus(), in_turn)
    else:
        from bksvd_cli.run.execute.cluster import run_on_cluster

        reports = run_on_cluster(job, remaining, watcher, cluster, jobs or 1)
    for report in reports:
        watcher.finished(report)
    if cluster is not None:
        clear_partial_files(remaining)  # Those of lost workers.


def _run_here(
    job: Job, tasks: Sequence[Task], watcher: Watcher, jobs: int, in_turn: bool
) -> Iterator[Report]:
    """The reports, in the order of `tasks`."""
    listening = ExitStack()  # Not begun at once: the first file is decoded while numba loads.
    cpus = Cpus(
        jobs, 1 if in_turn else len(tasks), lambda: listening.enter_context(announcing(watcher))
    )

    def run(task: Task) -> Report:
        report = attempt(
            job, task, SharedCpuGrant(cpus), partial(watcher.advanced, task.source.label)
        )
        watcher.ended(report.input)
        return report

    executor = ThreadPoolExecutor((1 if in_turn else jobs) + READ_AHEAD, "bksvd-file")
    try:
        with listening:
            yield from executor.map(run, tasks)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
