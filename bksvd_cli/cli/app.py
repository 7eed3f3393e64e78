"""The commands, and the one place where exceptions become exit statuses."""

from typing import Annotated

import typer

from bksvd_cli import __version__
from bksvd_cli.cli import messages, status
from bksvd_cli.cli.console import print_result
from bksvd_cli.cli.denoise import denoise
from bksvd_cli.cli.estimate_noise import estimate_noise
from bksvd_cli.cli.help import Command, Group
from bksvd_cli.cli.inpaint import inpaint
from bksvd_cli.cli.option_groups import with_groups
from bksvd_cli.cli.train import train
from bksvd_cli.errors import BksvdError, UsageError

app = typer.Typer(
    cls=Group, context_settings={"help_option_names": ["-h", "--help"]}, no_args_is_help=True
)
for command in (denoise, inpaint, train, estimate_noise):
    app.command(command.__name__.replace("_", "-"), cls=Command)(with_groups(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print_result(f"bksvd {__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Restore images with Bayesian K-SVD. There is nothing to tune.

    bksvd denoise noisy.png -o clean.png
    bksvd denoise scans/ -o clean/ --recursive
    bksvd inpaint damaged.png --mask mask.png -o repaired.png
    bksvd denoise --help
    """


def run() -> int:
    """Run the command line, and return its exit status."""
    try:
        return typer.main.get_command(app)(prog_name="bksvd", standalone_mode=False) or status.DONE
    except SystemExit as leaving:  # Shell completion ends so.
        return int(leaving.code or 0)
    except typer.TyperException as error:
        if complaint := " ".join(error.format_message().split()):  # Empty once help is shown.
            sentence = complaint.replace("Value error, ", "")
            stop = "" if sentence.endswith((".", "?")) else "."
            messages.complain(f"{sentence}{stop} See --help.")
        return status.USAGE
    except BksvdError as error:
        messages.complain(str(error))
        return status.USAGE if isinstance(error, UsageError) else status.FAILED
