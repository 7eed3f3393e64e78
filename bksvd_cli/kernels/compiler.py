"""The compiler's flags and its cache, for every kernel."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching, event

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, which are atomic and slow.
FLAGS = {
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def _cache_folder() -> Path:
    """Named by a digest of all kernels, because numba misses a change in a callee's file."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("NUMBA_CACHE_DIR") or home, "bksvd", digest.hexdigest()[:16])


CACHE_FOLDER = _cache_folder()


class _OptionalCache(caching.FunctionCache):
    """A full disk or a damaged entry costs a compilation, never the run."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Not `load_overload`, which first imports all that compiling needs, and SciPy.
            return self._load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile, on first use, a serial loop that Python calls and that releases the GIL."""
    dispatcher = numba.njit(nogil=True, **FLAGS)(function)
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE_FOLDER)
    with suppress(RuntimeError):  # Raised when no folder at all can be written.
        dispatcher._cache = _OptionalCache(function)
    numba.config.CACHE_DIR = users_folder
    return dispatcher


def step(function: Function) -> Function:
    """Compile a part of a kernel. Only compiled code can call it."""
    dispatcher = numba.njit(no_cpython_wrapper=True, **FLAGS)(function)
    template_for = dispatcher.get_call_template
    # Left alone, numba compiles it again for each constant argument that it meets.
    dispatcher.get_call_template = lambda arguments, keywords: template_for(
        tuple(map(numba.types.unliteral, arguments)), keywords
    )
    return dispatcher


@contextmanager
def announcing_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once, from any thread, if a kernel has to be compiled."""

    class FirstCompilation(event.Listener):
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                announce()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", FirstCompilation()):
        yield
