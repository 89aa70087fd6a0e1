"""The parser's classes: flags made when they are needed, our own --help, and usage errors as JSON."""

import contextlib
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from typer.core import TyperCommand, TyperGroup

from epistore.cli.bare_flags import with_values
from epistore.cli.console import print_error_json
from epistore.cli.help_layout import Row, help_text, usage_of
from epistore.cli.offers import Invocation, invocation
from epistore.schemas.errors import UsageError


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
        commands = [Row(name, command.help or "") for name, command in self.commands.items()]
        formatter.write(help_text(f"{ctx.command_path} COMMAND [OPTIONS]", self, _shown(self, ctx), commands))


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
        params = _shown(self, ctx)
        usage = f"{ctx.command_path} {usage_of(params)} [OPTIONS]"
        formatter.write(help_text(usage, self, params, in_full=self.name == "convert"))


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


def _shown(command: Any, ctx: Any) -> list[Any]:
    return [param for param in command.get_params(ctx) if not getattr(param, "hidden", False)]
