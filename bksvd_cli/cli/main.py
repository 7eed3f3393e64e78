"""The process: the command runs on a thread of its own, so that a signal is heard at once.

Python handles signals on the main thread, between bytecodes. Kernels and the compiler can go
seconds without one, and the compiler's callbacks swallow KeyboardInterrupt.
"""

import gc
import os
import queue
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from bksvd_cli.cli import status

POLL_SECONDS = 0.1  # A signal that another thread receives does not wake this one.
COLLECT_AFTER = 100_000  # Objects. At Python's 700, importing numba is a third garbage collection.
BLAS_THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def main() -> NoReturn:
    """Run `bksvd` with the process's arguments, and exit."""
    ending: queue.SimpleQueue[int] = queue.SimpleQueue()
    stopping = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Not nohup.
        stopping.append(signal.SIGHUP)
    for number in stopping:
        signal.signal(number, lambda number, _: ending.put(status.SIGNALLED + number))
    # BLAS is held to one thread anyway. Saying so early spares starting a pool that only spins.
    os.environ.update(dict.fromkeys(BLAS_THREAD_LIMITS, "1"))
    gc.set_threshold(COLLECT_AFTER)
    _replace_closed_streams()

    def command() -> None:
        code = status.FAILED
        try:
            from bksvd_cli.cli.app import run

            code = run()
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            ending.put(code)

    threading.Thread(target=command, name="bksvd-command", daemon=True).start()
    while True:
        with suppress(queue.Empty):
            _leave(ending.get(timeout=POLL_SECONDS))


def _replace_closed_streams() -> None:
    """After >&-, writing must fail, and not reach whichever file is next given that number."""
    if sys.stdout is None:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 1)
        sys.stdout = os.fdopen(1, "w")
    sys.stderr = sys.stderr or Path(os.devnull).open("w", errors="replace")  # noqa: SIM115


def _leave(code: int) -> NoReturn:
    if code < status.SIGNALLED:
        gc.freeze()  # Nothing is gained by collecting numba's objects on the way out.
        sys.exit(code)
    from bksvd_cli.cli import messages
    from bksvd_cli.run.output.atomic import abandon_all

    abandon_all()
    if code != status.CLOSED_PIPE:
        messages.last_words("Interrupted.")
    os._exit(code)  # Threads in compiled code cannot be stopped, and must not be waited for.
