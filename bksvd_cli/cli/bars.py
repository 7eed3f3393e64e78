"""Progress bars for a terminal: the files done, and the stage of the current one."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console
from rich.table import Column

from bksvd_cli.cli import messages


class Bars:
    """Any thread may call it."""

    def __init__(self) -> None:
        label = Column(no_wrap=True, overflow="ellipsis", ratio=3)
        self._display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False, table_column=label),
            progress.BarColumn(bar_width=None, table_column=Column(ratio=2)),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(compact=True),
            console=Console(stderr=True),
            speed_estimate_period=math.inf,  # Files differ too much to judge by the last few.
            transient=True,
            redirect_stdout=False,
            expand=True,
        )
        self._overall = self._display.add_task("", visible=False)
        self._current = self._display.add_task("Starting", total=1)
        self._lock = threading.Lock()
        self._running: dict[str, float] = {}  # The share done of each.
        self._on_show: str | None = None
        self._ended: set[str] = set()
        self._files = self._skipped = 0

    @contextmanager
    def shown(self) -> Iterator[None]:
        with self._display, messages.printed_by(self._print):
            yield

    def _print(self, text: str, style: str) -> None:
        self._display.console.out(text, style=style or None, highlight=False)

    def planned(self, files: int) -> None:
        self._files = files
        self._update_overall()

    def advanced(self, name: str, stage: str, done: float) -> None:
        """Of the files that run side by side, show the one that is nearest its end."""
        with self._lock:
            self._running[name] = done
            if done >= max(self._running.values()):
                if self._on_show not in (None, name):
                    self._display.reset(self._current)
                self._on_show = name
                text = messages.one_line(f"{stage}: {name}" if self._files > 1 else stage)
                self._display.update(self._current, description=text, completed=done)
            self._update_overall()

    def ended(self, name: str, *, skipped: bool) -> None:
        with self._lock:
            self._running.pop(name, None)
            self._ended.add(name)
            self._skipped += skipped
            self._update_overall()

    def _update_overall(self) -> None:
        """Skipped files take no time, so they count in the text but not towards the time left."""
        self._display.update(
            self._overall,
            description=f"{len(self._ended)} of {self._files} files",
            total=self._files - self._skipped,
            completed=len(self._ended) - self._skipped + sum(self._running.values()),
            visible=self._files > 1,
        )
