"""One input with every file that goes with it, and the job that is run on it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol

from bksvd_cli.errors import FileError
from bksvd_cli.files.formats import Format, format_named
from bksvd_cli.reports import Progress, Result

STREAM = "-"
STANDARD_INPUT, STANDARD_OUTPUT = 0, 1


class Role(StrEnum):
    """What a file is to a task. Each but the input is named like its option."""

    INPUT = "input"
    MASK = "mask"
    DICTIONARY = "dictionary"
    NOISE_MODEL = "noise-model"
    NOISE_MAP = "noise-map"
    REFERENCE = "reference"
    OUTPUT = "output"
    UNCERTAINTY = "uncertainty"
    RESIDUAL = "residual"
    COMPARE = "compare"
    ATLAS = "atlas"
    PLOT = "plot"
    MAP = "map"


@dataclass(frozen=True)
class Source:
    """An input.

    Attributes:
        path: None for standard input.
        name: its place in a mirrored tree.
        found: it was found in a folder, not named by the user.
    """

    path: Path | None
    name: Path
    found: bool = False

    @property
    def label(self) -> str:
        return STREAM if self.path is None else str(self.path)


@dataclass(frozen=True)
class Target:
    """An output.

    Attributes:
        path: None for standard output.
        extension: names the format; None for the input's. Formats are compared by identity, so
            one cannot travel to a cluster itself.
        mirrored: it lies in an output folder, whose subfolders are made as needed.
        derived: bksvd chose its name, from the input's.
    """

    path: Path | None
    extension: str | None = None
    mirrored: bool = False
    derived: bool = False

    @classmethod
    def of(cls, path: Path | None, format: Format | None, **kind: bool) -> "Target":
        return cls(path, format.suffixes[0] if format else None, **kind)

    @property
    def format(self) -> Format | None:
        return format_named(self.extension) if self.extension else None

    @property
    def label(self) -> str:
        return STREAM if self.path is None else str(self.path)


@dataclass(frozen=True)
class Task:
    """One line of the plan.

    Attributes:
        reads: the files that the result depends on, the input among them, by role. Those
            of the other frames of a --stack have their distance too, as in "input-2".
        refusal: why this task must fail, if planning already showed it.
        pipes: for each temporary copy among `reads`, the pipe that the user named.
    """

    source: Source
    reads: dict[str, Path] = field(default_factory=dict)
    writes: dict[Role, Target] = field(default_factory=dict)
    refusal: FileError | None = None
    pipes: dict[Path, Path] = field(default_factory=dict)

    @property
    def files(self) -> list[Path]:
        """The paths of the outputs, less standard output."""
        return [target.path for target in self.writes.values() if target.path]

    def absolute(self) -> "Task":
        """The same task, for a process with another working folder."""

        def anchored(path: Path | None) -> Path | None:
            return path and path.absolute()

        return replace(
            self,
            source=replace(self.source, path=anchored(self.source.path)),
            reads={role: path.absolute() for role, path in self.reads.items()},
            writes={role: replace(to, path=anchored(to.path)) for role, to in self.writes.items()},
        )


class CpuGrant(Protocol):
    """One job's claim on the CPUs that jobs share."""

    def admitted(self, pixels: int) -> AbstractContextManager[None]:
        """Wait until there is room in memory for an image of this size."""

    def computing(self) -> AbstractContextManager[None]:
        """Wait for this image's share of the CPUs, and give `parallel` as many threads."""

    def assisting(self) -> AbstractContextManager[None]:
        """For reading and writing, which never wait: as much of the share as no job wants."""


Spread = Callable[[Callable[[Any], object], Sequence[Any]], Iterable[object]]
"""Has a cluster call a function on each item, and gives something back as each call ends."""


class Job(Protocol):
    """The work on one file. It can be pickled, and loads the numerical code only when it runs."""

    @property
    def recipe(self) -> str:
        """The version and every setting that the outputs depend on."""

    def run(self, task: Task, grant: CpuGrant, progress: Progress) -> Result:
        """Read, compute and write."""


class BatchJob(Job, Protocol):
    """A job that a cluster can run."""

    def spreading(self, task: Task, spread: Spread) -> "Job | None":
        """A job that runs here and has the parts of this task done elsewhere, if it has parts."""
