"""The best guess at `--row-layout`, from the first rows of a log whose columns have no names."""

import re
from collections.abc import Sequence
from itertools import pairwise

Rows = Sequence[Sequence[str]]

_FLAG = re.compile(r"[01](\.0*(e\+00)?)?|true|false", re.IGNORECASE)
_MOST_BETWEEN = 64  # columns of the action, the reward and the flag


def ends_in_flag(rows: Rows) -> bool:
    return all(_FLAG.fullmatch(row[-1]) for row in rows)


def guessed_layout(rows: Rows, width: int) -> str:
    """`rows` are text, and have at least two columns. One that holds lists counts as one."""
    rows = [row for row in rows if len(row) == width]
    widths = _around_next_observation(rows, width)
    if not widths:
        has_list = any(row[0].startswith(("[", "(")) for row in rows[:1])
        if ends_in_flag(rows) and width > 3:
            widths = {"obs": width - 3, "act": 1, "rew": 1, "done": 1}
        elif has_list and width == 3 and not rows[0][1].startswith(("[", "(")):
            widths = {"obs": 1, "act": 1, "rew": 1}
        else:
            widths = {"obs": width - 1, "act": 1}
    return ",".join(f"{name}:{count}" for name, count in widths.items())


def _around_next_observation(rows: Rows, width: int) -> dict[str, int]:
    """The layout of transitions, which shows where each row has the start of the row after it."""
    for after in (0, 1, 2):  # the columns that follow the next observation
        for between in range(1, min(_MOST_BETWEEN, width - after - 1)):
            count, odd = divmod(width - after - between, 2)
            if not odd and _repeats(rows, count, count + between):
                return _transition(rows, count, between, after)
    return {}


def _repeats(rows: Rows, count: int, place: int) -> bool:
    """Whether the cells at a place mostly start the next row. Rows that stand still show nothing."""
    moves = [(row, following) for row, following in pairwise(rows) if row[:count] != following[:count]]
    agreeing = sum(row[place : place + count] == following[:count] for row, following in moves)
    return agreeing > max(2, 0.7 * len(moves))


def _transition(rows: Rows, count: int, between: int, after: int) -> dict[str, int]:
    """The reward and the flag stand in this order, before or after the next observation."""
    last = {0: [], 1: ["done" if ends_in_flag(rows) else "rew"], 2: ["rew", "done"]}[after]
    middle = []
    if not last and between > 2 and ends_in_flag([row[: count + between] for row in rows]):
        middle = ["rew", "done"]
    elif "rew" not in last and between > 1:
        middle = ["rew"]
    widths = {"obs": count, "act": between - len(middle)} | dict.fromkeys(middle, 1)
    return widths | {"next_obs": count} | dict.fromkeys(last, 1)
