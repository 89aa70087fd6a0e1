"""The options of gamepad logs."""

import codecs
import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

from epistore.schemas.errors import UsageError
from epistore.schemas.games import number_games
from epistore.schemas.options.base import Names, Options, Rule, check_distinct, option
from epistore.schemas.options.logs import CuttingOptions

_RISING: Rule = (lambda ends: -math.inf < ends[0] < ends[1] < math.inf, "LOW:HIGH")


def _range(flag: str, value: Any, centred: bool) -> Any:
    """`0:255`, or one number: a stick's is either way from 0, and a trigger's from 0 up."""
    if not isinstance(value, str | int | float):
        return value
    text = str(value).replace("−", "-").strip().removeprefix("±")
    try:
        ends = tuple(map(float, re.split(r"\.{2,3}|[:,…]", text)))
    except ValueError:
        raise UsageError(f"{flag} takes LOW:HIGH or one number, such as 0:255, but is '{value}'.") from None
    if len(ends) > 1:
        return ends
    return -ends[0] if centred else 0.0, ends[0]


def _encoding(name: Any) -> Any:
    """Python's own spelling, so that `sjis` and `Shift-JIS` are the same recipe."""
    if not isinstance(name, str):
        return name
    try:
        "".encode(name)  # which codecs such as base64 refuse
    except LookupError:
        remedy = "Give one of Python's names, such as shift_jis, gbk, cp1251 or cp1252."
        raise UsageError(f"--encoding knows no text encoding '{name}'.", remedy) from None
    return codecs.lookup(name).name


def _game_numbers(given: Any) -> dict[str, int]:
    """From a store, its manifest, the output of `inspect --json`, labels or a dict."""
    given = getattr(given, "game_mapping", given)
    if isinstance(given, Mapping) and isinstance(given.get("game_mapping"), Mapping):
        given = given["game_mapping"]
    is_labels = isinstance(given, list | tuple) and all(isinstance(label, str) for label in given)
    if not (is_labels or isinstance(given, Mapping)):
        raise UsageError("--game-mapping must hold label: number pairs, or a list of labels.")
    return number_games(given)


class GamepadOptions(Options):
    title = "Gamepad logs"

    columns: Names = option(
        (), "Name the columns of a table with no header.", "A,B", title=CuttingOptions.title
    )
    encoding: str | None = option(
        None,
        "The encoding of CSV files that are not Unicode, such as shift_jis.",
        "NAME",
        parse=_encoding,
        title=CuttingOptions.title,
    )
    stick_range: tuple[float, float] = option(
        (-1.0, 1.0),
        "The sticks' raw range, such as 32767 or 0:255. Default: -1:1.",
        "LOW:HIGH",
        parse=partial(_range, "--stick-range", centred=True),
        must=_RISING,
    )
    trigger_range: tuple[float, float] = option(
        (0.0, 1.0),
        "The triggers' raw range, such as 0:255. Default: 0:1.",
        "LOW:HIGH",
        parse=partial(_range, "--trigger-range", centred=False),
        must=_RISING,
    )
    buttons: Names = option((), "The buttons of the packed action, in order. Default: the usual 21.", "A,B")
    layout: Literal["buttons-first", "sticks-first"] = option(
        "buttons-first", "buttons-first (default) or sticks-first.", "ORDER"
    )
    gamepad_table: Literal["processed", "raw"] = option(
        "processed", "processed (default, where a chunk has one) or raw.", "TABLE"
    )
    game: str | None = option(None, "The game of every log.", "NAME")
    game_mapping: dict[str, int] | None = option(
        None,
        "Keep the game ids of this store or JSON file.",
        "PATH",
        parse=_game_numbers,
        is_document=True,
        for_any_source=True,
    )
    fps: float | None = option(
        None, "Rows a second, where no metadata says.", "N", must=(lambda fps: 0 < fps < math.inf, "above 0")
    )
    videos: str | None = option(
        None, "Take frames from the videos here, matched by video id.", "DIR", is_path=True
    )
    drop_idle: float | None = option(
        None,
        "Leave out episodes that are idle in at least this share of their steps.",
        "SHARE",
        must=(lambda share: 0 < share <= 1, "above 0 and at most 1"),
        for_any_source=True,
    )

    def __post_init__(self) -> None:
        check_distinct("columns", self.columns)
