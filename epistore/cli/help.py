"""--help, grouped by panel.

Typer's own takes twice as long to lay out this many flags, and shows switches as if they took a value.
"""

import shutil
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

Panels = dict[str, list[tuple[str, str]]]


class Commands(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        listed = [(name, command.help or "") for name, command in self.commands.items()]
        _write(self, ctx, formatter, "COMMAND", {"Commands": listed})


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        shown = [p for p in _shown(self, ctx) if p.required or p.param_type_name == "argument"]
        _write(self, ctx, formatter, " ".join(_spelling(param, 1) for param in shown), {})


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
