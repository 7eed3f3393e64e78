"""Showing a run: messages on standard error, and one JSON object an input on standard output."""

import json
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import typer

from bksvd_cli.cli import messages, status
from bksvd_cli.cli.options import Running
from bksvd_cli.errors import blaming
from bksvd_cli.reports import Report, Status
from bksvd_cli.run.plan.passed_over import PassedOver
from bksvd_cli.settings import Method

if TYPE_CHECKING:
    from bksvd_cli.cli.bars import Bars

SLOW_METHOD = (
    "--method variational is slow by nature: expect about a minute for every 256x256 pixels. "
    "--method greedy is far quicker."
)


def print_result(line: str) -> None:
    """Put one line on standard output, in one write, so that parallel commands do not mix."""
    if sys.stdout.isatty() and sys.stderr.isatty():
        messages.say(line)  # The same screen: the line must go above the bars.
        return
    with blaming("standard output", "written"):
        os.write(sys.stdout.fileno(), os.fsencode(f"{line}\n"))  # Names go out as they came in.


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_line(report: Report) -> str:
    fields = {
        "input": report.input,
        "output": report.output,
        "status": report.status,
        "sigma": report.result.sigma,
        "seconds": round(report.seconds, 3),
        "warnings": [*report.result.warnings, *report.warnings],
    }
    if report.error is not None:
        fields["error"] = report.error
    return json.dumps(_finite(fields | report.result.figures))


class Console:
    """The `Watcher` of every command."""

    def __init__(self, running: Running, method: Method, passed_over: PassedOver) -> None:
        self._as_json, self._quiet = running.json, running.quiet
        self._bars: Bars | None = None
        self._files = 0
        self._counts: Counter[Status] = Counter()
        self._errors: set[str] = set()
        for line in passed_over.lines():
            self.notice(line)
        if method is Method.VARIATIONAL:
            self.notice(SLOW_METHOD)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Show progress, then a summary, and end the command with its exit status."""
        start = time.perf_counter()
        try:
            with ExitStack() as display:
                if sys.stderr.isatty() and not self._quiet:
                    from bksvd_cli.cli.bars import Bars  # Loading rich costs a script 40 ms.

                    self._bars = Bars()
                    display.enter_context(self._bars.shown())
                yield
            self.conclude(time.perf_counter() - start)
        except BrokenPipeError:
            raise typer.Exit(status.CLOSED_PIPE) from None
        raise typer.Exit(status.FAILED if self._errors else status.DONE)

    def conclude(self, seconds: float) -> None:
        if self._files != 1:
            counts = ", ".join(f"{self._counts[outcome]} {outcome}" for outcome in Status)
            self.notice(f"{self._files} files: {counts}, in {seconds:.1f} s")

    def planned(self, files: int) -> None:
        self._files = files
        if self._bars:
            self._bars.planned(files)

    def advanced(self, name: str, stage: str, done: float) -> None:
        if self._bars:
            self._bars.advanced(name, stage, done)

    def ended(self, name: str) -> None:
        if self._bars:
            self._bars.ended(name, skipped=False)

    def notice(self, text: str) -> None:
        if not self._quiet:
            messages.say(text)

    def failed(self, error: str) -> None:
        if error not in self._errors:  # One bad dictionary fails every input alike.
            self._errors.add(error)
            messages.complain(error)

    def finished(self, report: Report) -> None:
        self._counts[report.status] += 1
        if self._bars:
            self._bars.ended(report.input, skipped=report.status is Status.SKIPPED)
        if report.error is not None:
            self.failed(report.error)
        elif report.status is Status.DONE:
            for warning in report.result.warnings:
                if warning not in self._errors:
                    messages.warn(f"{report.input}: {warning}")
            self.announce(report)
        elif report.warnings:
            for warning in report.warnings:
                messages.warn(f"{report.input}: {warning}")
        elif self._files == 1:
            self.notice(f"{report.input} -> {report.output}: finished by an earlier run")
        if self._as_json:
            print_result(json_line(report))

    def announce(self, report: Report) -> None:
        """Say what became of an input that went well."""
        count = f"[{self._counts.total()}/{self._files}] " if self._files > 1 else ""
        facts = ", ".join([*report.result.notes, f"{report.seconds:.1f} s"])
        self.notice(f"{count}{report.input} -> {report.output}: {facts}")
