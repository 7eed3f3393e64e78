"""`bksvd estimate-noise`."""

import sys
from typing import Annotated

from bksvd_cli.cli import messages
from bksvd_cli.cli.console import Console, print_result
from bksvd_cli.cli.options import (
    FILES,
    RESEARCH,
    BayerOption,
    Reading,
    Running,
    name_option,
    option,
    output_option,
)
from bksvd_cli.errors import UsageError
from bksvd_cli.reports import Report, Status
from bksvd_cli.run.execute.batch import run_batch
from bksvd_cli.run.jobs.deferred import FileJob
from bksvd_cli.run.jobs.specs import MeasureSpec
from bksvd_cli.run.plan import naming
from bksvd_cli.run.plan.passed_over import PassedOver
from bksvd_cli.run.plan.planner import is_standard_output, plan
from bksvd_cli.settings import DenoiseSettings, Method, NoiseKind


class NoiseConsole(Console):
    """Adds the result: a table on a terminal, and otherwise "sigma<TAB>path"."""

    def __init__(
        self, running: Running, method: Method, passed_over: PassedOver, *, stdout_taken: bool
    ) -> None:
        super().__init__(running, method, passed_over)
        self._prints_result = not (running.json or stdout_taken)
        self._rows: list[tuple[str, str, str]] = []

    def finished(self, report: Report) -> None:
        super().finished(report)
        if report.status is Status.SKIPPED:  # Its record has the result.
            self.announce(report)

    def announce(self, report: Report) -> None:
        name, sigma = messages.one_line(report.input), f"{report.result.sigma:.6g}"
        if self._prints_result and sys.stdout.isatty():
            self._rows.append((name, sigma, "\n".join(report.result.notes)))
            return
        for note in report.result.notes:
            self.notice(f"{name}: {note}")
        if self._prints_result:
            print_result(f"{sigma}\t{name}")

    def conclude(self, seconds: float) -> None:
        if self._rows:
            import rich
            from rich.table import Column, Table
            from rich.text import Text

            columns = Column("File", overflow="fold"), Column("Sigma", justify="right"), "Noise"
            table = Table(*columns, show_lines=True)
            for row in self._rows:
                table.add_row(*(Text(cell.encode(errors="replace").decode()) for cell in row))
            rich.print(table)
        super().conclude(seconds)


def estimate_noise(
    *,
    output: Annotated[
        str | None,
        output_option("FILE", "Save the noise model (.json), for denoise --noise-model."),
    ] = None,
    plot: Annotated[
        str | None,
        name_option(FILES, metavar="PNG", help="Draw the noise against brightness and frequency."),
    ] = None,
    map: Annotated[
        str | None,
        name_option(
            FILES, metavar="FILE", help="Save each pixel's standard deviation (TIFF, FITS or PNG)."
        ),
    ] = None,
    reading: Reading,
    bayer: BayerOption = None,
    noise: Annotated[
        NoiseKind,
        option(RESEARCH, metavar="KIND", help="auto (default), white, poisson or correlated."),
    ] = NoiseKind.AUTO,
    method: Annotated[
        Method,
        option(
            RESEARCH,
            metavar="NAME",
            help="tuned (default), or one of the paper's: greedy, sequential, variational.",
        ),
    ] = Method.TUNED,
    running: Running,
) -> None:
    """Measure the noise in images, in each file's own units, and say what it is.

    bksvd estimate-noise photo.jpg --plot noise.png
    bksvd estimate-noise *.tif --json
    bksvd estimate-noise first.tif -o camera.json

    INPUTS are image files, folders, or - for standard input.
    With several, -o, --plot and --map name folders.
    """
    settings = DenoiseSettings.chosen_in(locals() | vars(running))
    if method is Method.KSVD:
        raise UsageError("--method ksvd has no estimate of the noise. Use greedy, or leave it out.")
    running.check_standard_output(output, plot, map)
    tasks, passed_over = plan(
        reading.names,
        {},
        naming.of_measuring(output, plot, map),
        recursive=reading.recursive,
        overwrite=reading.overwrite,
    )
    job = MeasureSpec(
        settings=settings,
        axes=reading.order,
        max_pixels=reading.max_pixels,
        overwrite=reading.overwrite,
    )
    console = NoiseConsole(
        running,
        method,
        passed_over,
        stdout_taken=any(is_standard_output(name) for name in (output, plot, map)),
    )
    with console.watching():
        run_batch(FileJob(job), tasks, console, jobs=running.jobs, cluster=None)
