"""The one thread pool. Chunks never depend on its size, so any size gives the same bytes."""

import ctypes
import math
import os
import platform
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from bksvd_cli.settings import check_jobs

Item = TypeVar("Item")
Answer = TypeVar("Answer")

CHUNKS_AHEAD = 3  # For each thread: enough to keep it busy, few enough to bound memory.
SCRATCH_BYTES = 31 * 2**20  # Just under the largest block that raises glibc's thresholds.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
CGROUPS = Path("/sys/fs/cgroup")

_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


def granted_cpus() -> int:
    """The CPUs that this process may use, by its affinity and its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, cpu_quota(CGROUPS) or allowed or 1)


def cpu_quota(cgroups: Path) -> int | None:
    """The limit of cgroup version 2 or 1 in whole CPUs, or None without one."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((cgroups / name).read_text() for name in names).split()
        except OSError:
            continue
        return math.ceil(int(quota) / int(period)) if quota.isdigit() else None
    return None


@cache
def _blas() -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, and NumPy's is the one that matters."""
    import numpy  # noqa: F401  Loads it; a run that only skips files never gets here.

    return ThreadpoolController().select(user_api="blas")


@cache
def _keep_freed_memory() -> None:
    """Once it has freed a large block, glibc stops returning each step's arrays to the system only
    to fault them in again, which threads cannot do side by side. The block is never touched.
    """
    bytes(SCRATCH_BYTES)


@cache
def undo_eager_trimming() -> None:
    """Dask's nanny sets MALLOC_TRIM_THRESHOLD_, which stops glibc from raising its thresholds.

    This sets them to what `_keep_freed_memory` gives any other process.
    """
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, SCRATCH_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * SCRATCH_BYTES)


class _SingleThreadedBlas:
    """Holds BLAS to one thread until the last user leaves, since its limit is process-wide."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit.enter_context(_blas().limit(limits=1))
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()


_single_threaded_blas = _SingleThreadedBlas()


@contextmanager
def threads(jobs: int | None) -> Iterator[None]:
    """Let `ordered_map`, called from this thread, use `jobs` threads (default: all granted)."""
    check_jobs(jobs)
    jobs = jobs or granted_cpus()
    _keep_freed_memory()
    with _single_threaded_blas, ThreadPoolExecutor(jobs, "bksvd") as executor:
        token = _pool.set((executor, jobs) if jobs > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def thread_count() -> int:
    """How many threads `ordered_map` would use here."""
    pool = _pool.get()
    return pool[1] if pool else 1


def ordered_map(function: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """Like `map`, on the pool. Inside a chunk, or outside `threads`, it runs serially."""
    pool = _pool.get()
    if pool is None:
        yield from map(function, items)
        return
    executor, jobs = pool
    pending: deque[Future[Answer]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > CHUNKS_AHEAD * jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
