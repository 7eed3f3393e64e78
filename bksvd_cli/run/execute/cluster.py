"""Running a plan on Dask distributed. Only paths and reports travel; the files are shared."""

import asyncio
import logging
import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from bksvd_cli import __version__, parallel
from bksvd_cli.errors import FileError, UsageError
from bksvd_cli.reports import Report, Status, Watcher, no_progress
from bksvd_cli.run.execute.attempts import attempt, report_on
from bksvd_cli.run.execute.cpus import Cpus, SharedCpuGrant
from bksvd_cli.run.tasks import BatchJob, Job, Task

CONNECT_SECONDS = 10  # Long enough for a scheduler that was started on the line before.
CONNECT_VARIABLE = "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"  # Dask's own way to change that.
IDLE_SECONDS = 120  # For a first or a new worker to arrive. Giving up loses nothing finished.
POLL_SECONDS = 0.2
DASK_LOGGERS = ("distributed", "tornado", "asyncio")
LOST = "Start it again and rerun the command, which will skip the finished files"
SAME_VERSION = f"Install bksvd {__version__} on the scheduler and on every worker"


def installed_version() -> str:
    return __version__


def work(version: str, job: Job, threads: int, task: Task) -> Report:
    """What a worker runs. It checks the version again, since workers may join at any time."""
    if version != __version__:
        cause = f"its worker has bksvd {__version__}, but the command has {version}"
        refusal = FileError(task.source.label, cause, "Install one version everywhere")
        task = replace(task, refusal=refusal)
    return attempt(job, task, SharedCpuGrant(Cpus(threads, files=1)), no_progress)


def work_on_part(version: str, threads: int, function: Callable[[Any], object], item: Any) -> Any:
    if version != __version__:
        raise FileError("a worker", f"it has bksvd {__version__}, not {version}", SAME_VERSION)
    with parallel.threads(threads):
        return function(item)


def run_on_cluster(
    job: BatchJob, tasks: Sequence[Task], watcher: Watcher, address: str, threads: int
) -> Iterator[Report]:
    """The reports, as the tasks end. Dask gives a lost worker's tasks to the others."""
    try:
        import distributed
    except ImportError:
        remedy = 'Install it from the source folder with: pip install ".[cluster]"'
        raise FileError(address, "--cluster needs Dask, which is not installed", remedy) from None
    _silence_dask_loggers()
    warnings.filterwarnings("ignore", category=distributed.versions.VersionMismatchWarning)
    timeout = os.environ.get(CONNECT_VARIABLE, CONNECT_SECONDS)
    try:
        _check_platform(address, "the scheduler", asyncio.run(_versions_at(address, timeout)))
        client = distributed.Client(address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError) as error:
        cause = f"no Dask scheduler can be reached there ({error})"
        raise FileError(address, cause, "Check the address that `dask scheduler` prints") from None
    with client:
        try:
            _await_workers(client, watcher, address)
            for worker, versions in client.get_versions()["workers"].items():
                _check_platform(address, worker, versions)
            _check_versions(client, address)
            ending = partial(_ending, client, watcher, address)
            spread = partial(_spread, client, ending, threads)
            local = [job.spreading(task, spread) for task in tasks]
            whole = [task for task, here in zip(tasks, local, strict=True) if here is None]
            run = partial(work, __version__, job, threads)
            futures = client.map(run, [task.absolute() for task in whole], pure=False)
            waiting = dict(zip(futures, whole, strict=True))
            for future in ending(futures):
                report = _report(future, waiting.pop(future))
                future.release()  # Or Dask would compute it again if its worker died.
                yield report
            for task, here in zip(tasks, local, strict=True):
                if here:
                    progress = partial(watcher.advanced, task.source.label)
                    yield attempt(here, task, SharedCpuGrant(Cpus(threads, files=1)), progress)
        except (OSError, CancelledError):
            raise FileError(address, "the scheduler was lost", LOST) from None


def _ending(client: Any, watcher: Watcher, address: str, futures: Sequence[Any]) -> Iterator[Any]:
    """The futures, as they end."""
    import distributed

    ended = distributed.as_completed(futures, loop=client.loop)
    for _ in futures:
        while not ended.has_ready():
            time.sleep(POLL_SECONDS)
            _await_workers(client, watcher, address)
        yield next(ended)


def _spread(
    client: Any,
    ending: Callable[[Sequence[Any]], Iterator[Any]],
    threads: int,
    function: Callable[[Any], object],
    items: Sequence[Any],
) -> Iterator[object]:
    futures = client.map(partial(work_on_part, __version__, threads, function), items, pure=False)
    try:
        yield from (future.result() for future in ending(futures))
    except (ConnectionError, CancelledError):
        raise FileError("--cluster", "the scheduler was lost", LOST) from None
    finally:
        with suppress(Exception):  # No worker may go on writing to a store that has failed.
            client.cancel(futures)


def _silence_dask_loggers() -> None:
    """They log tracebacks of what is reported here in one line."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in DASK_LOGGERS:
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [logging.NullHandler()], False


def _await_workers(client: Any, watcher: Watcher, address: str) -> None:
    if client.status != "running":
        raise ConnectionError(client.status)
    if not client.nthreads():
        watcher.notice(f"Waiting for a worker to join {address}.")
        try:
            client.wait_for_workers(1, timeout=IDLE_SECONDS)
        except TimeoutError:
            cause = f"no worker has joined in {IDLE_SECONDS} s"
            raise FileError(address, cause, "Start one with `dask worker`, and rerun") from None


async def _versions_at(address: str, timeout: str | int) -> dict[str, Any]:
    """Asked without a Client, which cannot even connect to the scheduler of another Dask."""
    from distributed import Security, rpc

    security = Security().get_connection_args("client")
    async with rpc(address, timeout=timeout, connection_args=security) as scheduler:
        return await scheduler.versions()


def _check_platform(address: str, machine: str, versions: dict[str, Any]) -> None:
    """Python and Dask must agree before anything is pickled."""
    from distributed.versions import get_versions

    for name, package, parts in (("Python", "python", 2), ("Dask", "distributed", 3)):
        theirs, ours = (
            ".".join(str(each["packages"][package]).split(".")[:parts])
            for each in (versions, get_versions())
        )
        if theirs != ours:
            cause = f"{machine} has {name} {theirs}, but the command has {ours}"
            raise FileError(address, cause, f"Use one version of {name} everywhere")


def _check_versions(client: Any, address: str) -> None:
    try:
        versions = client.run(installed_version, on_error="return")
        versions["the scheduler"] = client.run_on_scheduler(installed_version)
    except ImportError:
        raise FileError(address, "the scheduler has no bksvd", SAME_VERSION) from None
    for machine, version in versions.items():
        if version != __version__ and not isinstance(version, OSError):  # Else it is just lost.
            has = f"bksvd {version}" if isinstance(version, str) else "no bksvd"
            raise FileError(address, f"{machine} has {has}, not {__version__}", SAME_VERSION)


def _report(future: Any, task: Task) -> Report:
    """The worker's report, with the files named as the user named them."""
    try:
        sent = future.result()
    except (CancelledError, UsageError):
        raise
    except Exception as error:  # Such as a file that took down every worker that tried it.
        cause = f"the cluster gave up on it ({type(error).__name__}: {error})"
        problem = FileError(task.source.label, cause, "See the workers' logs")
        return report_on(task, Status.FAILED, error=str(problem))
    named = report_on(task, sent.status)
    return replace(sent, input=named.input, output=named.output)
