"""Sharing the CPUs: small images side by side, a large one on all of them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache

from bksvd_cli import parallel

LARGE_PIXELS = 1_000_000  # From here on an image's serial steps are too short to idle the threads.
LARGE_IN_MEMORY = 2  # One is computed while the other is read or written.


class Cpus:
    """`count` CPUs, for `files` jobs in all. `first` is called before any of them computes."""

    def __init__(self, count: int, files: int, first: Callable[[], object] = lambda: None) -> None:
        self.count, self._first = count, cache(first)
        self.small_share = max(count // files, 1)
        self.large_images = threading.Semaphore(LARGE_IN_MEMORY)
        self._free = threading.Semaphore(count)
        self._queue = threading.Lock()

    @contextmanager
    def holding(self, share: int) -> Iterator[None]:
        with self._queue:  # One job collects at a time, or two could each hold half and wait.
            self._first()
            for _ in range(share):
                self._free.acquire()
        try:
            yield
        finally:
            self._free.release(share)

    @contextmanager
    def holding_spare(self, most: int) -> Iterator[int]:
        """How many are free now, and not awaited by another job."""
        with ExitStack() as held:
            count = 0
            if self._queue.acquire(blocking=False):
                while count < most and self._free.acquire(blocking=False):
                    held.callback(self._free.release)
                    count += 1
                self._queue.release()
            yield count


class SharedCpuGrant:
    """The `CpuGrant` of one job."""

    def __init__(self, cpus: Cpus) -> None:
        self._cpus, self._share = cpus, cpus.count

    @contextmanager
    def admitted(self, pixels: int) -> Iterator[None]:
        large = pixels >= LARGE_PIXELS
        self._share = self._cpus.count if large else self._cpus.small_share
        with self._cpus.large_images if large else nullcontext():
            yield

    @contextmanager
    def computing(self) -> Iterator[None]:
        with self._cpus.holding(self._share), parallel.threads(self._share):
            yield

    @contextmanager
    def assisting(self) -> Iterator[None]:
        # The job's own thread runs anyway, so holding a single CPU would only delay another job.
        most = self._share if self._share > 1 else 0
        with self._cpus.holding_spare(most) as spare, parallel.threads(spare or 1):
            yield
