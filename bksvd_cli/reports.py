"""What travels up to the user: progress while work runs, and a record when it ends."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

Progress = Callable[[str, float], None]
"""Called with the stage's name and the share of the whole call that is done, from 0 to 1."""


def no_progress(stage: str, done: float) -> None:
    """The callback of a caller that shows nothing."""


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    """A callback for a step that covers `start` to `stop` of the whole."""
    return lambda stage, done: progress(stage, start + done * (stop - start))


def share_of(progress: Progress, index: int, count: int) -> Progress:
    """A callback for one of `count` equal steps."""
    return part_of(progress, index / count, (index + 1) / count)


class Status(StrEnum):
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class Result:
    """What a job has to say about its input.

    Attributes:
        sigma: the root mean square noise over all samples, in the file's units.
        figures: further keys of the JSON report.
        notes: the same for a person, in plain words.
    """

    sigma: float | None = None
    warnings: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Skipped(Exception):
    """An earlier run did the work, and reported `result`. `warnings` say what it left undone."""

    def __init__(self, result: Result, warnings: list[str]) -> None:
        super().__init__(result, warnings)
        self.result, self.warnings = result, warnings


@dataclass(frozen=True)
class Report:
    """How one input ended. Standard input and output are named "-".

    Attributes:
        warnings: those of this run, for an input that was skipped. `result` has the earlier run's.
    """

    input: str
    output: str | None
    status: Status
    seconds: float = 0.0
    result: Result = field(default_factory=Result)
    error: str | None = None
    warnings: list[str] = field(default_factory=list)


class Watcher(Protocol):
    """Follows a run. Any thread may call it."""

    def planned(self, files: int) -> None:
        """The run has this many inputs."""

    def advanced(self, name: str, stage: str, done: float) -> None:
        """The `Progress` of one input."""

    def ended(self, name: str) -> None:
        """One input is no longer at work. Its report may wait for those of earlier inputs."""

    def notice(self, text: str) -> None:
        """Something that explains a wait."""

    def failed(self, error: str) -> None:
        """Something went wrong, and the run goes on."""

    def finished(self, report: Report) -> None:
        """How one input went, well or badly."""
