"""Replay buffers, which are allocated whole, and write over their oldest rows once they are full."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from epistore.converters.assembly.tables import Table
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Ints, role_of
from epistore.schemas.source import Account
from epistore.schemas.wording import counted

_SIZES = ("size", "_size")  # how many rows are filled
_CURSORS = ("pos", "ptr", "idx", "index", "top", "_top", "position", "_next_idx")  # where it writes next
_COUNTER = "mem_cntr"  # how many rows were ever written
_CAPACITIES = ("capacity", "maxsize", "_maxsize", "max_size", "buffer_size")


def put_in_order(table: Table, beside: Mapping[str, Any], label: str, account: Account) -> None:
    """If a table is a replay buffer, leaves it with its filled rows, the oldest first.

    `beside` are the values of the object that holds it, as when the steps are a list in that object.
    """
    is_at_capacity = table.length in _numbers(beside, _CAPACITIES).values()
    state = {**beside, **table.attributes} if is_at_capacity else table.attributes
    sizes = _numbers(state, _SIZES)
    cursors = _numbers(state, (*_CURSORS, _COUNTER))
    partly = {key: level for key, level in (sizes | cursors).items() if 0 < level < table.length}
    went_round = table.length in sizes.values() or cursors.get(_COUNTER, 0) > table.length
    has_room = bool(partly) and _is_blank(table, min(partly.values()))  # `size` may be the capacity
    if state.get("full") is True or (went_round and not has_room and state.get("full") is not False):
        _unwrap(table, cursors, label, account)
        return
    if not partly:
        if 0 in (sizes | cursors).values() and table.length > 1 and _is_blank(table, 0):
            raise DataError("it is a replay buffer with no row filled.", "Save it after it has taken steps.")
        return
    key, level = next(iter(partly.items()))
    is_declared = state.get("full") is False or (level in sizes.values() and level in cursors.values())
    if is_declared or _is_blank(table, level):
        unfilled = f"{counted(table.length - level, 'row')} past its '{key}' of {level:,}"
        account.warn("left_out", f"{label} has {unfilled}, never filled and left out.")
        _take(table, np.arange(level), level)
    elif is_at_capacity and key in cursors:
        _unwrap(table, cursors, label, account)
    else:
        _doubt(key, level, label, account)


def _numbers(state: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, int]:
    return {key: state[key] for key in keys if type(state.get(key)) is int}


def _is_blank(table: Table, level: int) -> bool:
    """Whether all is zero past a row. That row may hold the observation after the last step."""
    along_time = [values for values in table.arrays.values() if len(values) == table.length]
    return not any(values[level + 1 :].any() for values in along_time if values.dtype != object)


def _shares_observations(table: Table) -> bool:
    """Stable-Baselines3 can write each next observation into the following row of the observations."""
    return table.attributes.get("optimize_memory_usage") is True


def _unwrap(table: Table, cursors: Mapping[str, int], label: str, account: Account) -> None:
    if not cursors or not table.length:
        return
    key, cursor = next(iter(cursors.items()))
    oldest = cursor % table.length
    rows = np.roll(np.arange(table.length), -oldest)
    if _shares_observations(table):
        rows = rows[1:]
        account.warn("left_out", f"Row {oldest:,} of {label} is left out: its observation was written over.")
    elif not oldest:
        return
    if any(len(values) == table.length + 1 for values in table.arrays.values()):
        _doubt(key, cursor, label, account)
        return
    _take(table, rows, oldest)
    account.note(
        f"{label} is a full ring buffer. Its rows are put in the order of time, going by its '{key}' of "
        f"{cursor:,}, and the first episode may lack its start."
    )


def _doubt(key: str, level: int, label: str, account: Account) -> None:
    account.warn(
        "ambiguous",
        f"{label} may be a ring buffer: if its '{key}' of {level:,} is where it writes, "
        "the steps before and after that row do not belong together.",
    )


def _take(table: Table, rows: Ints, following: int) -> None:
    """`following` is the row that holds the observation after the last step, in arrays that have one."""
    for (name, path), values in table.arrays.items():
        is_shared = _shares_observations(table) and role_of(name) == "observation"
        if is_shared or len(values) == table.length + 1:
            table.arrays[name, path] = values[np.append(rows, following)]
        elif len(values) == table.length:
            table.arrays[name, path] = values[rows]
    if table.faults:
        table.faults = {
            new: table.faults[old] for new, old in enumerate(rows.tolist()) if old in table.faults
        }
    table.length = len(rows)
