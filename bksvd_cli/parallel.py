"""The one thread pool. No result depends on its size, so any size gives the same bytes."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from threading import Lock, RLock, Thread
from typing import Any, TypeVar

from bksvd_cli.process import tuned_process
from bksvd_cli.settings import check_jobs

Item = TypeVar("Item")
Answer = TypeVar("Answer")

CHUNKS_AHEAD = 3  # For each thread: enough to keep it busy, few enough to bound memory.
CGROUPS = Path("/sys/fs/cgroup")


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


class _Chunk:
    """One item's work. `waiter` is the thread that sleeps until it is done."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.work: Callable[[], Any] | None = work
        self.answer: Any = None
        self.error: BaseException | None = None
        self.waiter: Lock | None = None


class _Pool:
    """Threads that share the chunks of nested maps. A map's depth is 1 more than its caller's.

    A free thread takes the shallowest chunk, such as a whole tile, which needs no waiting on
    others. When none is left it helps inside those that are running.
    """

    def __init__(self, jobs: int) -> None:
        self.jobs, self.closed = jobs, False
        self._lock = RLock()  # The garbage collector may close an abandoned map while it is held.
        self._queues: list[tuple[int, deque[_Chunk]]] = []
        self._sleepers: dict[Lock, int] = {}  # Each with the depth that it waits at.
        self._workers: list[Thread] = []

    def free(self) -> int:
        """How many threads have nothing to do."""
        return len(self._sleepers) + self.jobs - 1 - len(self._workers)

    def close(self) -> None:
        with self._lock:
            self.closed = True
            for sleeper in list(self._sleepers):
                self._wake(sleeper)
        for worker in self._workers:
            worker.join()

    def map(
        self, depth: int, works: Iterator[Callable[[], Answer]], ahead: int
    ) -> Iterator[Answer]:
        pending, queue = deque[_Chunk](), deque[_Chunk]()
        with self._lock:
            self._queues.append((depth, queue))
        try:
            while True:
                fresh = list(map(_Chunk, islice(works, ahead * self.jobs + 1 - len(pending))))
                pending.extend(fresh)
                if not pending:
                    return
                self._offer(fresh, queue, depth)
                del fresh  # Answers must not outlive their turn.
                self._work_until(pending[0], depth, queue)
                if self.closed:
                    raise CancelledError
                if pending[0].error:
                    raise pending[0].error
                yield pending.popleft().answer
        finally:
            with self._lock:
                self._queues = [entry for entry in self._queues if entry[1] is not queue]

    def _offer(self, chunks: list[_Chunk], queue: deque[_Chunk], depth: int) -> None:
        with self._lock:
            queue.extend(chunks)
            wanted = min(len(chunks), len(queue) - 1)  # The caller takes one itself.
            for sleeper in [each for each, at in self._sleepers.items() if at < depth][:wanted]:
                self._wake(sleeper)
                wanted -= 1
            for _ in range(0 if self.closed else min(wanted, self.jobs - 1 - len(self._workers))):
                endless = _Chunk(bool), 0, deque[_Chunk]()
                self._workers.append(Thread(target=self._work_until, args=endless, name="bksvd"))
                self._workers[-1].start()

    def _wake(self, sleeper: "Lock | None") -> None:
        if sleeper in self._sleepers:
            del self._sleepers[sleeper]
            sleeper.release()

    def _work_until(self, awaited: _Chunk, depth: int, own: deque[_Chunk]) -> None:
        """On the map's own chunks, then on deeper ones; a shallower one would take too long."""
        while True:
            with self._lock:
                if self.closed or awaited.work is None:
                    return
                deeper = (entry for entry in self._queues if entry[0] > depth and entry[1])
                at, queue = (
                    (depth, own) if own else min(deeper, key=itemgetter(0), default=(0, own))
                )
                chunk = queue.popleft() if queue else None
                if chunk is None:
                    awaited.waiter = sleeper = Lock()
                    sleeper.acquire()
                    self._sleepers[sleeper] = depth
            if chunk is None:
                sleeper.acquire()
            else:
                self._run(chunk, at)

    def _run(self, chunk: _Chunk, depth: int) -> None:
        assert chunk.work
        token = _place.set((self, depth))
        try:
            chunk.answer = chunk.work()
        except BaseException as error:
            chunk.error = error
            if not isinstance(error, Exception):  # Ctrl-C must not wait for its turn.
                raise
        finally:
            _place.reset(token)
            with self._lock:
                chunk.work = None
                self._wake(chunk.waiter)


_place: ContextVar[tuple[_Pool, int] | None] = ContextVar("place", default=None)


@contextmanager
def threads(jobs: int | None) -> Iterator[None]:
    """Let `ordered_map`, called from this thread, use `jobs` threads (default: all granted)."""
    check_jobs(jobs)
    with tuned_process, closing(_Pool(int(jobs or granted_cpus()))) as pool:
        token = _place.set((pool, 0) if pool.jobs > 1 else None)
        try:
            yield
        finally:
            _place.reset(token)


def thread_count() -> int:
    """How many threads the pool has."""
    place = _place.get()
    return place[0].jobs if place else 1


def free_threads() -> int:
    """How many would take part in an `ordered_map` now. Nothing but speed may depend on it."""
    place = _place.get()
    return 1 + place[0].free() if place else 1


def ordered_map(
    function: Callable[[Item], Answer], items: Iterable[Item], ahead: int = CHUNKS_AHEAD
) -> Iterator[Answer]:
    """Like `map`, on the pool and the calling thread. Outside `threads` it runs serially.

    It takes `ahead` items for each thread before their turn. The caller may be given other chunks
    while it waits, so it must hold no lock.
    """
    if (place := _place.get()) is None:
        yield from map(function, items)
        return
    pool, depth = place
    yield from pool.map(depth + 1, (partial(function, item) for item in items), ahead)
