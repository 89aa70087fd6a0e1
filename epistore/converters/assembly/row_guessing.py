"""The best guess at `--row-layout`, from the first rows of a log whose columns have no names."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from epistore.schemas.fields import Array

Rows = Sequence[Sequence[str]]

_FLAG = re.compile(r"[01](\.0*(e\+00)?)?|true|false", re.IGNORECASE)
_MOST_BETWEEN = 64  # columns of the action, the reward and the flag
_FEWEST_ROWS = 8  # in fewer, any pattern may be chance
_MOST_CHOICES = 32  # of a discrete action

BLIND_GUESS = (
    "Any widths offered are only a guess, and a blind one unless they have next_obs: "
    "rows that hold no action at all get one too."
)


def ends_in_flag(rows: Rows) -> bool:
    return all(_FLAG.fullmatch(row[-1]) for row in rows)


def guessed_layout(rows: Rows, width: int) -> str:
    """`rows` are text, and have at least two columns. One that holds lists counts as one."""
    rows = [row for row in rows if len(row) == width]
    widths = _around_next_observation(rows, width) or _by_values(rows)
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


def _by_values(rows: Rows) -> dict[str, int]:
    """For enough rows of plain numbers, in the usual order: counters, observation, action, reward, flag."""
    try:
        numbers = np.array(rows, np.float64)
    except ValueError:
        return {}
    if len(rows) < _FEWEST_ROWS or not np.isfinite(numbers).all():
        return {}
    counters = _counters(numbers)
    numbers = numbers[:, len(counters) :]
    outcome = ["rew", "done"] if numbers.shape[1] > 3 and _is_rare_flag(numbers[:, -1]) else []
    numbers = numbers[:, : numbers.shape[1] - len(outcome)]
    observed = _observed_columns(numbers)
    widths = {"obs": observed, "act": numbers.shape[1] - observed}
    return dict.fromkeys(counters, 1) | widths | dict.fromkeys(outcome, 1)


def _counters(rows: Array) -> list[str]:
    """The names of the first columns, as far as they count episodes or steps."""
    names: list[str] = []
    for column in rows.T[:-2]:
        strides = np.diff(column)
        counts_steps = (strides == 1).mean() > 0.7 and (column[1:][strides != 1] <= 1).all()
        counts_episodes = np.isin(strides, (0, 1)).all() and 0 < strides.mean() < 0.3
        name = "step" if counts_steps else "episode"
        if name in names or not (counts_steps or counts_episodes):
            break
        names.append(name)
    return names


def _is_rare_flag(column: Array) -> bool:
    """An action of 0 or 1 is set far more often than an episode ends."""
    return bool(np.isin(column, (0, 1)).all() and column.sum() <= max(1, len(column) / 4))


def _observed_columns(rows: Array) -> int:
    """Where the columns turn most clearly into actions, which are bounded, discrete or jumpy."""
    width = rows.shape[1]
    is_bounded = np.abs(rows).max(axis=0) <= 1
    is_discrete = (rows == rows.round()).all(axis=0) & (np.ptp(rows, axis=0) < _MOST_CHOICES)
    with np.errstate(all="ignore"):
        is_jumpy = np.diff(rows, axis=0).std(axis=0) > 0.7 * rows.std(axis=0)
    traits = np.stack([is_bounded, is_discrete, is_jumpy])
    before = np.arange(1, width)
    on_left = traits.cumsum(axis=1)[:, :-1]
    on_right = traits.sum(axis=1, keepdims=True) - on_left
    contrast = np.maximum(on_right / (width - before) - on_left / before, 0)
    explained = (contrast**2).sum(axis=0) * before * (width - before) / width  # of the traits' variance
    return int(before[explained.argmax()]) if explained.max() > 0.4 else width - 1
