"""Which rows of a table make each episode, and in which order."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from epistore.converters.assembly.ends.cutting import Marks, add_done, is_episode_id, is_mark, is_not_done
from epistore.converters.assembly.keys.spellings import in_words
from epistore.converters.assembly.tables import Table
from epistore.schemas.episodes import UNFINISHED
from epistore.schemas.fields import Array, Ints
from epistore.schemas.source import Account

Key = tuple[str, str]  # a field's name, and the table's own

_SHORT_ID = re.compile(r"ep|traj|trajectory|rollout")
_STREAM = re.compile(r"(env|agent|worker)_(id|idx|index|num)|env")  # those that act side by side
_RUN = re.compile(r"(run|session)(_id)?|seed")  # in each of which the episodes may be numbered anew
# The likeliest first
_COUNTERS = (
    re.compile(r"(episode|ep)_?(step|t)|step_in_episode|sequence_number"),
    re.compile(r"(time_?)?steps?(_(id|index|idx|num|number|count))?|frame(_(id|index|idx|num|number))?"),
    re.compile(r"t|time(_(s|sec|ms))?|timestamp"),
)


def tells_episodes(name: str, path: str, is_text: bool) -> bool:
    """Whether a column may have a say in where episodes end."""
    if is_text and (name in ("done", "truncated") or any(p.fullmatch(in_words(name)) for p in _COUNTERS)):
        return False  # only ids may be words
    patterns = (_SHORT_ID, _STREAM, _RUN, *_COUNTERS)
    return is_mark(name, path) or is_not_done(name) or any(p.fullmatch(in_words(name)) for p in patterns)


@dataclass
class Arrangement:
    """`order` has the table's row for each step, or is None if they are the same.

    `final_rows` has, for each episode, the row of the observation after its last step, or -1.
    """

    order: Ints | None
    ends: Ints
    endings: Array
    final_rows: Ints
    is_flagged: Array  # whether each episode's last step has a flag set
    marks: Marks
    ids: list[Key]
    counter: Key | None
    is_interleaved: bool

    def rows(self, steps: Any) -> Any:
        return steps if self.order is None else self.order[steps]


def arrange(
    columns: Mapping[Key, Array], length: int, actionless: Ints, split_on: str, label: str, account: Account
) -> Arrangement:
    """`columns` are those that `tells_episodes` chose, with numbers for texts."""
    ids = _ids(columns)
    counter = _counter(columns)
    order, new_group, is_interleaved = _grouped([columns[key] for key in ids], length)
    if ids and counter:
        order = _in_order_of_time(order, new_group, columns[counter], counter[1], account)

    def ordered(values: Array) -> Array:
        return values if order is None else values[order]

    flags = Table(length, {k: ordered(v) for k, v in columns.items() if k not in (*ids, counter)})
    add_done(flags, account)
    marks = Marks.of(flags, is_episode=bool(ids))
    has_flags = bool(marks.columns) and marks.tells_last
    is_flagged = marks.is_end
    marks.other[:-1] |= new_group
    marks.columns[:0] = [path for _, path in ids]
    if counter:
        restarts = _restarts(ordered(columns[counter]), marks, counter[1], label, account)
        if restarts.any():
            marks.other[:-1] |= restarts
            marks.columns.append(counter[1])
    if is_interleaved:
        _tell_of_interleaving(ids, new_group, counter is not None or has_flags, label, account)

    is_actionless = np.zeros(length, bool)
    is_actionless[actionless] = True
    is_final = _final_observations(ordered(is_actionless), marks)
    final_after = np.zeros(0, np.int64)
    if is_final.any():
        rows = ordered(np.arange(length))
        final_after = np.where(np.roll(is_final, -1), np.roll(rows, -1), -1)[~is_final]
        order, marks, is_flagged = rows[~is_final], _without(marks, is_final), is_flagged[~is_final]
        account.note("An episode's last row, which has no action, is its final observation.")
    ends = marks.ends(split_on)
    endings = marks.reasons[ends - 1]
    others_are_flagged = not ids or is_flagged[ends[:-1] - 1].all()
    if has_flags and others_are_flagged and not marks.is_closed():
        endings[-1] = UNFINISHED
    final_rows = final_after[ends - 1] if len(final_after) else np.full(len(ends), -1)
    return Arrangement(
        order, ends, endings, final_rows, is_flagged[ends - 1], marks, ids, counter, is_interleaved
    )


def _ids(columns: Mapping[Key, Array]) -> list[Key]:
    """The episode's id, and before it those of the environment or run, where there are several."""

    def varying(pattern: re.Pattern[str]) -> list[Key]:
        keys = [key for key in columns if pattern.fullmatch(in_words(key[0]))]
        return [key for key in keys if 0 < 2 * (len(np.unique(columns[key])) - 1) < len(columns[key])]

    episode = [key for key in columns if is_episode_id(key[0])] or varying(_SHORT_ID)
    return [*(varying(_RUN) if episode else []), *varying(_STREAM), *episode]


def _counter(columns: Mapping[Key, Array]) -> Key | None:
    """The column that counts steps or time. One that mostly falls is something else."""
    for pattern in _COUNTERS:
        for key, values in columns.items():
            if pattern.fullmatch(in_words(key[0])) and values.dtype != bool:
                rises, falls = (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
                if rises and 2 * rises > falls:
                    return key
    return None


def _grouped(ids: list[Array], length: int) -> tuple[Ints | None, Array, bool]:
    """The order that brings the rows of each id together, where in it a new id follows, and if any moved."""
    changes = np.zeros(length - 1, bool)
    for values in ids:
        changes |= values[1:] != values[:-1]
    starts = np.flatnonzero(np.append(True, changes))
    if len(starts) == 1:
        return None, changes, False
    codes = np.stack([np.unique(values[starts], return_inverse=True)[1] for values in ids], axis=1)
    _, firsts, groups = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    if len(firsts) == len(starts):
        return None, changes, False
    ranks = np.repeat(firsts[groups.ravel()], np.diff(starts, append=length))
    order = np.argsort(ranks, kind="stable")
    return order, np.diff(ranks[order]) != 0, True


def _in_order_of_time(
    order: Ints | None, new_group: Array, counter: Array, name: str, account: Account
) -> Ints | None:
    """Sorts the rows of each id by the counter, if they are out of order and no count is there twice."""
    counts = counter if order is None else counter[order]
    if not ((counts[1:] < counts[:-1]) & ~new_group).any():
        return order
    by_time = np.lexsort((counts, np.append(0, new_group.cumsum())))
    if counts.dtype.kind == "f" or ((np.diff(counts[by_time]) == 0) & ~new_group).any():
        return order
    account.note(f"The rows of each episode are put in the order of {name}.")
    return by_time if order is None else order[by_time]


def _restarts(counts: Array, marks: Marks, name: str, label: str, account: Account) -> Array:
    """The unmarked steps after which a counter falls back to its start."""
    falls = (counts[1:] < counts[:-1]) & ~marks.is_end[:-1]
    if not falls.any():
        return falls
    rises = np.diff(counts)[counts[1:] > counts[:-1]]
    start = np.nanmin(counts) + (np.median(rises) if len(rises) else 0)
    restarts: Array = falls & (counts[1:] <= start)
    if 4 * falls.sum() > len(falls) and counts.dtype.kind == "f":  # a measurement that is called t or time
        return np.zeros_like(falls)
    if others := int((falls & ~restarts).sum()):
        account.warn(
            "ambiguous",
            f"{label}: {name} goes back without starting again at {others:,} of its steps, which are kept in "
            "the order of the file. If episodes end there, name their id with --map KEY=episode.",
        )
    return restarts


def _tell_of_interleaving(
    ids: list[Key], new_group: Array, is_sure: bool, label: str, account: Account
) -> None:
    names = " and ".join(path for _, path in ids)
    if is_sure:
        account.note(f"Rows with the same {names} are brought together.")
        return
    account.warn(
        "ambiguous",
        f"{label} returns to an earlier {names}, and the rows of each of its {new_group.sum() + 1:,} values "
        "are one episode. If it holds several runs, name their column with --map KEY=run.",
    )


def _final_observations(is_actionless: Array, marks: Marks) -> Array:
    """The rows without an action, if each lies at an episode's end and most episodes have one."""
    is_last = np.append(marks.is_end[:-1], True)
    follows_flag = np.append(False, (marks.terminal | marks.timeout)[:-1])
    follows_step = np.append(False, ~is_actionless[:-1] & ~marks.other[:-1])
    fits = (is_last | follows_flag) & follows_step
    episodes = (is_last & ~np.roll(is_actionless, -1)).sum()
    if (is_actionless & ~fits).any() or 2 * is_actionless.sum() <= episodes:
        return np.zeros_like(is_actionless)
    return is_actionless


def _without(marks: Marks, is_final: Array) -> Marks:
    """The marks of the steps. A final row's own pass to the step before it."""

    def moved(values: Array) -> Array:
        of_finals = np.where(is_final, values, np.zeros_like(values))
        return np.asarray(np.maximum(values, np.roll(of_finals, -1))[~is_final])

    other = moved(marks.other | is_final)
    return Marks(moved(marks.terminal), moved(marks.timeout), other, marks.columns, moved(marks.reasons))
