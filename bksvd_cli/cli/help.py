"""Typer's help, less the "<bool>" that makes a flag look as if it took a value."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from bksvd_cli.cli.options import RUNNING
from bksvd_cli.errors import FileError, blaming


def _tidied(parameters: list[Any], default_panel: str | None) -> list[Any]:
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
            parameter.rich_help_panel = parameter.rich_help_panel or default_panel
    return parameters


@contextmanager
def _printing() -> Iterator[None]:
    try:
        with blaming("standard output", "written"):
            yield
    except FileError:
        with suppress(OSError):
            sys.stdout.close()  # Or Python would try again on its way out, and complain.
        raise


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _tidied(super().get_params(ctx), RUNNING)  # So that --help needs no box of its own.

    def format_help(self, ctx: Any, formatter: Any) -> None:
        with _printing():
            super().format_help(ctx, formatter)


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _tidied(super().get_params(ctx), None)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        with _printing():
            super().format_help(ctx, formatter)
