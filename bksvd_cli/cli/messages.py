"""Lines for a person, on standard error. They are plain text wherever they go."""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
SHOW_CURSOR_ON_A_NEW_LINE = "\x1b[?25h\n"

_lock = threading.Lock()
_above_the_bars: list[Callable[[str, str], None]] = []


def one_line(text: str) -> str:
    """A file's name may hold a newline, a tab or an escape code; show those as Python would."""
    return CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str, style: str = "") -> None:
    """Print one line. `style` is a colour for rich, used while progress bars are on show."""
    with _lock:
        if _above_the_bars:
            _above_the_bars[-1](one_line(text), style)
        else:
            sys.stderr.write(f"{one_line(text)}\n")  # One write, so parallel commands do not mix.


def warn(text: str) -> None:
    say(f"warning: {text}", "yellow")


def complain(text: str) -> None:
    say(f"error: {text}", "red")


@contextmanager
def printed_by(printer: Callable[[str, str], None]) -> Iterator[None]:
    """Send lines through a display that owns the terminal."""
    _above_the_bars.append(printer)
    try:
        yield
    finally:
        _above_the_bars.pop()


def last_words(text: str) -> None:
    """Give the terminal back and print `text`, without a lock that another thread may hold."""
    prefix = SHOW_CURSOR_ON_A_NEW_LINE if _above_the_bars else ""
    with suppress(OSError):
        os.write(sys.stderr.fileno(), f"{prefix}{text}\n".encode())
