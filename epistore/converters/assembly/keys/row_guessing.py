"""The best guess at `--row-layout`, from the first rows of a log whose columns have no names."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from epistore.schemas.fields import Array
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account

Rows = Sequence[Sequence[str]]

_FLAG = re.compile(r"[01](\.0*(e\+00)?)?|true|false", re.IGNORECASE)
_MOST_BETWEEN = 64  # columns of the action, the reward and the flag
GUESSED_ROWS = 200
_GUESSED_CELLS = 100_000  # so that rows of flattened frames are quick too
_FEWEST_ROWS = 8  # in fewer, any pattern may be chance
_MOST_CHOICES = 32  # of a discrete action

BLIND_GUESS = (
    "Check any widths that are offered. Unless they have next_obs they are a blind guess, "
    "which finds an action even in rows that have none."
)


class _Guess(NamedTuple):
    """It is blind if nothing in the values shows where the action begins."""

    widths: dict[str, int]
    is_blind: bool


def ends_in_flag(rows: Rows) -> bool:
    return all(_FLAG.fullmatch(row[-1]) for row in rows)


def guessed_layout(rows: Rows, width: int) -> str:
    """`rows` are text, and have at least two columns. One that holds lists counts as one."""
    rows = [row for row in rows if len(row) == width]
    return ",".join(f"{name}:{count}" for name, count in _guess(rows, width).widths.items())


def warn_if_blind(rows: Rows, recipe: Recipe, account: Account) -> None:
    """An offered command is often run unread, so the doubt about its layout has to reach the store."""
    given = recipe.row_widths
    width = sum(given.values())
    rows = [row for row in rows if len(row) == width]
    if "row_layout" not in recipe.changed() or width < 3 or not rows:
        return
    guess = _guess(rows, width)
    if guess.is_blind and list(guess.widths.items()) == list(given.items()):
        account.warn(
            "ambiguous",
            f"--row-layout {recipe.row_layout} is the blind guess for {width} columns: nothing in the values "
            "shows where the action begins. Check it against the code that wrote the rows before you train.",
        )


def as_text(values: Array) -> Rows:
    """The first rows of a matrix, as the guess takes them."""
    count = min(GUESSED_ROWS, max(_FEWEST_ROWS, _GUESSED_CELLS // values.shape[1]))
    rows: Rows = values[:count].astype(str).tolist()
    return rows


def _guess(rows: Rows, width: int) -> _Guess:
    if widths := _around_next_observation(rows, width):
        return _Guess(widths, is_blind=False)
    if guess := _by_values(rows):
        return guess
    has_list = any(row[0].startswith(("[", "(")) for row in rows[:1])
    if ends_in_flag(rows) and width > 3:
        return _Guess({"obs": width - 3, "act": 1, "rew": 1, "done": 1}, is_blind=width > 4)
    if has_list and width == 3 and not rows[0][1].startswith(("[", "(")):
        return _Guess({"obs": 1, "act": 1, "rew": 1}, is_blind=False)
    return _Guess({"obs": width - 1, "act": 1}, is_blind=True)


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


def _by_values(rows: Rows) -> _Guess | None:
    """For enough rows of plain numbers, in the usual order: counters, observation, action, reward, flag."""
    try:
        numbers = np.array(rows, np.float64)
    except ValueError:
        return None
    if len(rows) < _FEWEST_ROWS or not np.isfinite(numbers).all():
        return None
    counters = _counters(numbers)
    numbers = numbers[:, len(counters) :]
    outcome = ["done"] if numbers.shape[1] > 3 and _is_rare_flag(numbers[:, -1]) else []
    numbers = numbers[:, : numbers.shape[1] - len(outcome)]
    if outcome or _ends_in_reward(numbers):
        outcome, numbers = ["rew", *outcome], numbers[:, :-1]
    clear = _observed_columns(numbers)
    observed = clear or numbers.shape[1] - 1
    widths = {"obs": observed, "act": numbers.shape[1] - observed}
    is_blind = clear is None and numbers.shape[1] > 2
    return _Guess(dict.fromkeys(counters, 1) | widths | dict.fromkeys(outcome, 1), is_blind)


def _ends_in_reward(rows: Array) -> bool:
    """Whether the last column is an unbounded number that follows a bounded action."""
    is_bounded = np.abs(rows).max(axis=0) <= 1
    if rows.shape[1] < 4 or is_bounded[-1] or (rows[:, -1] == rows[:, -1].round()).all():
        return False
    observed = _observed_columns(rows[:, :-1])
    return observed is not None and bool(is_bounded[observed:-1].all())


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


def _observed_columns(rows: Array) -> int | None:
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
    return int(before[explained.argmax()]) if explained.max() > 0.4 else None
