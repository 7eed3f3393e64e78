"""Typer's help, less the "<bool>" that makes a flag look as if it took a value."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from bksvd_cli.cli.options import RUNNING


def _tidied(parameters: list[Any], default_panel: str | None) -> list[Any]:
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
            parameter.rich_help_panel = parameter.rich_help_panel or default_panel
    return parameters


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _tidied(super().get_params(ctx), RUNNING)  # So that --help needs no box of its own.


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _tidied(super().get_params(ctx), None)
