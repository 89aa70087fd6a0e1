"""The parser's classes: --help grouped by panel, and usage errors as JSON.

Typer's own help takes twice as long to lay out this many flags, and shows switches as if they took a value.
"""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from epistore.cli.bare_flags import with_values
from epistore.cli.console import print_error_json
from epistore.cli.offers import Invocation, invocation
from epistore.schemas.errors import UsageError

Panels = dict[str, list[tuple[str, str]]]


class Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        ctx.meta["as_json"] = "--json" in itertools.takewhile(lambda word: word != "--", args)
        with _usage_errors_as_json(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _usage_errors_as_json(ctx):
            return super().invoke(ctx)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        listed = [(name, command.help or "") for name, command in self.commands.items()]
        _write(self, ctx, formatter, "COMMAND", {"Commands": listed})


class Command(TyperCommand):
    """The flags of `recipe_flags` are made on first use, so that a run pays only for its own command's."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._own = vars(self).pop("params")

    @cached_property
    def params(self) -> list[Any]:  # type: ignore[override]
        more_flags = getattr(self.callback, "more_flags", list)
        return [*self._own, *more_flags()]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, with_values(args))

    def invoke(self, ctx: Any) -> Any:
        """A flag that was not given stays out of `ctx.obj`, so that a recipe file can set it."""
        own = {param.name for param in self._own}
        values = {name: ctx.params.pop(name) for name in list(ctx.params) if name not in own}
        ctx.obj = {name: value for name, value in values.items() if value not in (None, [], ())}
        known_flags = {spelling for param in self.params for spelling in param.opts}
        invocation.set(Invocation(ctx.meta["words"], known_flags))
        return super().invoke(ctx)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        shown = [p for p in _shown(self, ctx) if p.required or p.param_type_name == "argument"]
        _write(self, ctx, formatter, " ".join(_spelling(param, 1) for param in shown), {})


@contextlib.contextmanager
def _usage_errors_as_json(ctx: Any) -> Iterator[None]:
    """With --json, what the parser refuses is a document on stdout too. Typer prints it on stderr."""
    try:
        yield
    except Exception as error:
        # Typer does not export the class of these errors, whose home depends on its version.
        if ctx.meta["as_json"] and hasattr(error, "format_message"):
            print_error_json(UsageError(error.format_message()))
        raise


def _write(command: Any, ctx: Any, formatter: Any, needed: str, panels: Panels) -> None:
    for param in _shown(command, ctx):
        own = "Arguments" if param.param_type_name == "argument" else "Options"
        panel = getattr(param, "rich_help_panel", None) or own
        panels.setdefault(panel, []).append((_spelling(param), param.help or ""))
    formatter.width = max(60, min(120, shutil.get_terminal_size().columns - 1))
    formatter.write_usage(ctx.command_path, f"{needed} [OPTIONS]")
    formatter.write_paragraph()
    formatter.write_text(command.help or "")
    for panel, rows in panels.items():
        with formatter.section(typer.style(panel, bold=True)):
            formatter.write_dl([(typer.style(name, fg="cyan"), text) for name, text in rows])


def _shown(command: Any, ctx: Any) -> list[Any]:
    return [param for param in command.get_params(ctx) if not getattr(param, "hidden", False)]


def _spelling(param: Any, most: int | None = None) -> str:
    if param.param_type_name == "argument":
        return str(param.metavar)
    names = " / ".join([", ".join(sorted(param.opts, key=len)[:most]), *param.secondary_opts])
    return f"{names} {param.metavar}" if param.metavar else names
