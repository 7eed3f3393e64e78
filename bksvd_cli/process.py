"""Settings of the whole process, which hold for as long as any pool of threads is at work."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

MEGABYTE = 2**20
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # From glibc's malloc.h.
LARGEST_KEPT = 32 * MEGABYTE  # The highest threshold that glibc takes.
# A thread's heaps have 64 MB each, and are given up when empty unless the pad is as large.
AT_WORK = {
    M_MMAP_THRESHOLD: LARGEST_KEPT,
    M_TRIM_THRESHOLD: 256 * MEGABYTE,
    M_TOP_PAD: 64 * MEGABYTE,
}
AT_REST = {M_TRIM_THRESHOLD: 2 * LARGEST_KEPT, M_TOP_PAD: MEGABYTE // 8}  # As glibc would settle.


@cache
def _blas() -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, and NumPy's is the one that matters."""
    import numpy  # noqa: F401  Loads it; a run that only skips files never gets here.

    return ThreadpoolController().select(user_api="blas")


def _set_malloc(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option in options.items():
            ctypes.CDLL(None).mallopt(*option)


@contextmanager
def _keeping_freed_memory() -> Iterator[None]:
    """glibc would return each step's arrays to the system, only to fault them in again."""
    _set_malloc(AT_WORK)
    try:
        yield
    finally:
        _set_malloc(AT_REST)


class _Tuning:
    """Holds BLAS to one thread and keeps freed memory, until the last user leaves."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._undo.enter_context(_blas().limit(limits=1))
                self._undo.enter_context(_keeping_freed_memory())
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()


tuned_process = _Tuning()
