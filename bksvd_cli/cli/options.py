"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from bksvd_cli.axes import Axes
from bksvd_cli.errors import UsageError
from bksvd_cli.run.plan.planner import is_standard_output
from bksvd_cli.settings import MAX_PIXELS, Bayer, Fill, Method, check_jobs

FILES, RESTORING, CHECKING, RESEARCH, RUNNING = (
    "Files",
    "Restoring",
    "Checking the result",
    "Method",
    "Running",
)


def option(panel: str, *names: str, metavar: str | None = None, help: str, **more: Any) -> Any:
    """Defaults are given in the help's own words, which keeps it narrow."""
    return typer.Option(
        *names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False, **more
    )


def _not_empty(name: str) -> str:
    if not name:  # As a Path, it would be the current folder.
        raise typer.BadParameter("it is empty. Is a shell variable unset?")
    return name


def name_option(panel: str, *names: str, metavar: str, help: str) -> Any:
    """It names an output or an address."""
    return option(panel, *names, metavar=metavar, help=help, parser=_not_empty)


def output_option(metavar: str, help: str) -> Any:
    return name_option(FILES, "--output", "-o", metavar=metavar, help=help)


# Inputs and outputs are strings, since a Path forgets a trailing "/" and takes "./-" for "-".
Inputs = Annotated[list[str] | None, typer.Argument(metavar="INPUTS", hidden=True)]


def input_option(panel: str, name: str, metavar: str, help: str) -> Any:
    """A file to read. It is checked when it is read, so that a failure is reported as any other."""
    return option(panel, name, metavar=metavar, help=help, parser=lambda s: Path(_not_empty(s)))


@dataclass(frozen=True, kw_only=True)
class Reading:
    inputs: Inputs = None
    recursive: Annotated[
        bool, option(FILES, "--recursive", "-r", help="Search the subfolders as well.")
    ] = False
    overwrite: Annotated[
        bool,
        option(
            FILES,
            "--overwrite",
            help="Also replace inputs, edited or foreign files, and other inputs' results.",
        ),
    ] = False
    axes: Annotated[
        str | None,
        option(
            FILES,
            metavar="ORDER",
            help="The axes, in place of the file's tags: TZCYX, or T,C=2,Y,X.",
        ),
    ] = None
    max_pixels: Annotated[
        int,
        option(
            FILES,
            metavar="N",
            help="Refuse a file with more pixels, over all its planes. Default: a billion.",
        ),
    ] = MAX_PIXELS

    def __post_init__(self) -> None:
        if self.max_pixels < 1:
            raise UsageError(f"--max-pixels must be 1 or more, not {self.max_pixels}.")

    @property
    def order(self) -> Axes | None:
        return None if self.axes is None else Axes.parse(self.axes)

    @property
    def names(self) -> list[str]:
        return self.inputs or []


@dataclass(frozen=True, kw_only=True)
class Running:
    jobs: Annotated[
        int | None,
        option(
            RUNNING,
            "--jobs",
            "-j",
            metavar="N",
            help="CPUs to use; the result is the same. Default: all that are granted.",
        ),
    ] = None
    seed: Annotated[
        int, option(RUNNING, metavar="N", help="Seed for sampling patches. Default: 0.")
    ] = 0
    json: Annotated[
        bool, option(RUNNING, "--json", help="Print reports as JSON, one object a line.")
    ] = False
    quiet: Annotated[
        bool, option(RUNNING, "--quiet", "-q", help="Show only warnings and errors.")
    ] = False

    def __post_init__(self) -> None:
        check_jobs(self.jobs)

    def check_standard_output(self, *outputs: str | None) -> None:
        if self.json and any(map(is_standard_output, outputs)):
            raise UsageError(
                "--json cannot share standard output with a file. Name an output file instead."
            )


@dataclass(frozen=True, kw_only=True)
class Coding:
    method: Annotated[
        Method,
        option(
            RESEARCH,
            metavar="NAME",
            help="tuned (default), or one of the paper's: greedy, sequential, variational, ksvd.",
        ),
    ] = Method.TUNED
    dictionary: Annotated[
        Path | None,
        input_option(RESEARCH, "--dictionary", "FILE", "A dictionary from bksvd train."),
    ] = None
    iterations: Annotated[
        int | None, option(RESEARCH, metavar="N", help="Rounds of dictionary learning.")
    ] = None
    max_atoms: Annotated[
        int | None, option(RESEARCH, metavar="S", help="The most atoms that a patch may use.")
    ] = None
    update_coefficients: Annotated[
        bool,
        option(
            RESEARCH,
            "--update-coefficients",
            help="Refit an atom's coefficients after its update (the paper's Bayesian methods).",
        ),
    ] = False


def check_fill(fill: Fill | None, mask: Path | None) -> None:
    if fill and not mask:
        raise UsageError("--fill names a colour of the mask, so it needs --mask.")


Sigma = Annotated[
    float | None,
    option(
        RESTORING,
        metavar="S",
        help="The noise's standard deviation, in the file's units. Default: estimated.",
    ),
]
BayerOption = Annotated[
    Bayer | None,
    option(
        RESTORING,
        metavar="PATTERN",
        help="A colour mosaic: RGGB, BGGR, GRBG, GBRG or none. Default: from its tags or pixels.",
        case_sensitive=False,
    ),
]
