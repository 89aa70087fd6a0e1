"""How `--help` is laid out: the order of its panels, and their lines.

Typer's own help takes twice as long to lay out this many flags, and shows switches as if they took a value.
"""

import shutil
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import typer

# The panels of `convert`: first those for any data, and then those of each format.
_SHARED_PANELS = (
    "Format and fields",
    "Choosing episodes",
    "Observations, actions and splits",
    "Edits",
    "Cameras",
    "Windows",
    "Storing",
    "Checking before writing",
    "Clusters",
    "Step logs and tables (pickle, JSON, npz, CSV, parquet, D4RL)",
    "Timed streams (bags, and files with their own times)",
    "ROS bags and MCAP",
    "Gamepad logs",
    "Conversations",
)
_LEAST_WIDTH, _MOST_WIDTH = 60, 120


class Row(NamedTuple):
    """A command, an argument or a flag with its value, and what it is for."""

    name: str
    text: str


def usage_of(params: Iterable[Any]) -> str:
    """The arguments, and the flags that must be given."""
    needed = [param for param in params if param.required or _is_argument(param)]
    return " ".join(_spelling(param, most_names=1) for param in needed)


def help_text(
    usage: str, command: Any, params: Iterable[Any], commands: Sequence[Row] = (), in_full: bool = True
) -> str:
    """A command's whole help. Unless it is `in_full`, the flags that `convert` explains are only named."""
    width = max(_LEAST_WIDTH, min(_MOST_WIDTH, shutil.get_terminal_size().columns - 1))
    panels = _by_panel(params)
    shared = {title: panels.pop(title) for title in _SHARED_PANELS if title in panels}
    common = {title: panels.pop(title) for title in ("Arguments", "Options") if title in panels}
    sections = [f"Usage: {usage}", textwrap.fill(command.help or "", width)]
    if command.epilog:
        sections.append(f"{_heading('Examples')}\n{textwrap.indent(command.epilog, '  ')}")
    if commands:
        sections.append(_panel("Commands", commands, width))
    explained = common | shared | panels if in_full else common | panels
    for title, own in explained.items():
        sections.append(_panel(title, [Row(_spelling(param), param.help or "") for param in own], width))
    if shared and not in_full:
        sections.append(_names_only(shared, width))
    return "\n\n".join(sections)


def _by_panel(params: Iterable[Any]) -> dict[str, list[Any]]:
    panels: dict[str, list[Any]] = {}
    for param in params:
        usual = "Arguments" if _is_argument(param) else "Options"
        panels.setdefault(getattr(param, "rich_help_panel", None) or usual, []).append(param)
    return panels


def _names_only(panels: dict[str, list[Any]], width: int) -> str:
    rows = []
    for title, params in panels.items():
        flags = [name for param in params for name in (*param.opts, *param.secondary_opts)]
        first_words = title.partition(" (")[0].partition(",")[0]
        rows.append(Row(first_words, " ".join(flags)))
    return _panel("Also these flags, which `epistore convert --help` explains", rows, width)


def _panel(title: str, rows: Sequence[Row], width: int) -> str:
    """Lines never break at a hyphen, so that a flag or a value in the text can be copied."""
    name_width = max(len(row.name) for row in rows)
    indent = " " * (name_width + 4)
    lines = [_heading(title)]
    for name, text in rows:
        first, *rest = textwrap.wrap(text, max(20, width - len(indent)), break_on_hyphens=False) or [""]
        lines.append(f"  {typer.style(name.ljust(name_width), fg='cyan')}  {first}")
        lines += [indent + line for line in rest]
    return "\n".join(lines)


def _heading(title: str) -> str:
    return typer.style(f"{title}:", bold=True)


def _is_argument(param: Any) -> bool:
    return bool(param.param_type_name == "argument")


def _spelling(param: Any, most_names: int | None = None) -> str:
    if _is_argument(param):
        return str(param.metavar)
    names = " / ".join([", ".join(sorted(param.opts, key=len)[:most_names]), *param.secondary_opts])
    return f"{names} {param.metavar}" if param.metavar else names
