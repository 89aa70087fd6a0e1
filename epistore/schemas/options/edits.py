"""The options that change episodes, steps, columns and frames."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal

from epistore.schemas.edits import EditsFile
from epistore.schemas.errors import UsageError
from epistore.schemas.options.base import Names, Options, as_texts, option
from epistore.schemas.options.general import FIELDS, CameraOptions, SelectionOptions


def _entries(value: Any) -> Any:
    """A dict as `FIELD=VALUE` texts."""
    if not isinstance(value, Mapping):
        return value
    lists = {name: as_texts(given) for name, given in value.items()}
    return [f"{name}={own if isinstance(own, str) else ','.join(own)}" for name, own in lists.items()]


def _degrees(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.strip().isdecimal() else value


def _function_name(value: Any) -> str:
    """A function has become its name by now."""
    if not isinstance(value, str):
        raise UsageError(f"transform= must be a function, but is of type {type(value).__name__}.")
    return value


def field_shifts(entries: Names) -> dict[str, int]:
    """`--shift`, from each field to its number of steps."""
    parts = [re.fullmatch(r"([^=]+?)\s*=\s*([+-]?\d{1,9})", entry) for entry in entries]
    shifts = {part[1]: int(part[2]) for part in parts if part}
    if len(shifts) < len(entries):
        raise UsageError(
            f"--shift takes FIELD=N, such as action=1, each field once, but is '{','.join(entries)}'."
        )
    return shifts


def field_selections(entries: Names) -> dict[str, Names]:
    """`--select`, from each field to its columns. Lists are cut at commas, so `=` starts the next field."""
    lists: list[tuple[str, list[str]]] = []
    for entry in entries:
        name, equals, column = entry.partition("=")
        if equals:
            lists.append((name.strip(), [column.strip()]))
        elif lists:
            lists[-1][1].append(entry)
        else:
            lists.append(("", [entry]))
    selections = {name: tuple(columns) for name, columns in lists if name and all(columns)}
    if len(selections) < len(lists):
        raise UsageError(
            f"--select takes FIELD=LIST, such as action=0-5,7, each field once, but is '{','.join(entries)}'."
        )
    return selections


class EditOptions(Options):
    title = "Edits"

    exclude: Names = option(
        (), "Leave these episodes out.", "LIST", parse=as_texts, repeatable=True, title=SelectionOptions.title
    )
    drop_findings: Names = option(
        (),
        "Leave out episodes with these findings of inspect, such as duplicate,jump.",
        "KIND,...",
        title=SelectionOptions.title,
    )
    edits: str | EditsFile | None = option(
        None,
        "A CSV or JSON file with a row for each episode to change: episode, drop, start, stop, task, split.",
        "FILE",
        is_path=True,
        beside_recipe=True,
    )
    task: str | None = option(
        None,
        "The task of the episodes that have none.",
        "TEXT",
        must=(lambda text: bool(text.strip()), "some words"),
    )
    shift: Names = option(
        (),
        "Give step t a field's value of step t + N, such as action=1.",
        "FIELD=N",
        parse=_entries,
        repeatable=True,
    )
    trim_idle: bool = option(False, "Cut the idle steps at both ends of each episode.")
    resample: float | None = option(
        None,
        "Lower the rate to this many steps a second.",
        "HZ",
        must=(lambda hz: 0 < hz < math.inf, "above 0"),
    )
    sum_actions: Names = option(
        (),
        "With --resample, sum these dimensions of a relative action, such as 0-5 or all.",
        "DIMS",
        parse=as_texts,
    )
    select: Names = option(
        (),
        "Keep and order a field's columns, by number, range, name or group, such as action=0-5,7.",
        "FIELD=LIST",
        title=FIELDS,
        parse=_entries,
        repeatable=True,
    )
    fit: Literal["stretch", "pad", "crop"] = option(
        "stretch",
        "How --resize meets another shape: stretch (default), pad or crop.",
        "WAY",
        title=CameraOptions.title,
    )
    rotate: Literal[90, 180, 270] | None = option(
        None,
        "Turn every camera clockwise by 90, 180 or 270.",
        "DEGREES",
        parse=_degrees,
        title=CameraOptions.title,
    )
    flip: Literal["vertical", "horizontal"] | None = option(
        None, "Mirror every camera: vertical (upside down) or horizontal.", "WAY", title=CameraOptions.title
    )
    transform: str | None = option(
        None,
        "In Python, a function from an episode to one, several or None. A store keeps its name.",
        parse=_function_name,
        takes_function=True,
        has_flag=False,
    )

    def __post_init__(self) -> None:
        field_shifts(self.shift)
        field_selections(self.select)
        if self.sum_actions and self.resample is None:
            raise UsageError("--sum-actions applies only to --resample.", "Add that, or leave it out.")
