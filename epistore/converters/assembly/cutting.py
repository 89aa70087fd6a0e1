"""Where episodes end in a run of steps, and why."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from epistore.converters.assembly.naming import TERMINALS
from epistore.converters.assembly.tables import Table
from epistore.schemas.episodes import TERMINATED, TRUNCATED, UNKNOWN
from epistore.schemas.fields import Array, Ints
from epistore.schemas.source import Account

NOT_DONE = "not_done"  # the name of a flag that is set while the episode goes on
_NOT_DONES = (NOT_DONE, "not_dones", "notdone", "notdones", "not_terminal", "nonterminal", "nonterminals")
_ANY_END = "episode_terminals"  # d3rlpy's: the ends that are not terminals too are timeouts
_STARTS = ("episode_starts", "episode_start", "is_first")
_IDS = ("episode", "episode_id", "episode_index", "episode_idx", "traj_id", "trajectory_id")
_LENGTHS = ("episode_lengths", "traj_lengths")


def is_mark(name: str, path: str) -> bool:
    """Whether a column may tell where episodes end."""
    others = (*TERMINALS, *_STARTS, *_IDS, *_LENGTHS, _ANY_END, "episode_ends", "is_last")
    return name in ("done", "truncated") or (path.lower() in others and not is_not_done(name))


def is_not_done(name: str) -> bool:
    return name.lower() in _NOT_DONES


def going_on_flag(keys: Collection[tuple[str, str]]) -> tuple[str, str] | None:
    """Of fields by name and source name, the one whose opposite is `done`, if no field is that already."""
    if any(name == "done" for name, _ in keys):
        return None
    return next((key for key in keys if is_not_done(key[0])), None)


def opposite(flags: Array) -> Array:
    return flags <= 0.5


def note_opposite(path: str, account: Account) -> None:
    account.note(f"done is the opposite of '{path}', which marks going on.")


def add_done(table: Table, account: Account) -> None:
    """Gives a table that says where episodes go on a `done`."""
    key = going_on_flag(table.arrays)
    if key is None:
        return
    flags = table.arrays[key]
    if flags.dtype != object and len(flags) == flags.size == table.length:
        done = opposite(flags)
        done[[row for row in table.faults if row < table.length]] = False  # a zeroed row ends nothing
        table.arrays["done", key[1]] = done
        note_opposite(key[1], account)


@dataclass
class Marks:
    """By step. `other` ends an episode and gives no reason. `columns` are those that said any of this."""

    terminal: Array
    timeout: Array
    other: Array
    columns: list[str]
    reasons: Array

    @classmethod
    def of(cls, table: Table) -> "Marks":
        steps = table.length
        done, terminal, timeout, any_end, other = np.zeros((5, steps), bool)
        columns, named = [], set()
        for (name, path), values in table.arrays.items():
            key = path.lower()
            if not is_mark(name, path) or not steps or values.size != len(values):
                continue
            values = values.ravel()
            if key in _IDS and len(values) == steps:
                other[:-1] |= values[1:] != values[:-1]
            elif values.dtype == object:
                continue
            elif key in (*_LENGTHS, "episode_ends"):
                ends = values.cumsum() if key in _LENGTHS else values
                if values.dtype.kind not in "iu" or not len(ends) or ends.min() < 1 or ends.max() > steps:
                    continue
                other[ends - 1] = True
            elif len(values) != steps:
                continue
            elif key in _STARTS:
                other[:-1] |= values[1:] > 0.5
            elif key == _ANY_END and name not in ("done", "truncated"):
                any_end |= values > 0.5
                named.add("truncated")
            else:
                kind = "terminal" if key in TERMINALS else name
                flags = {"terminal": terminal, "truncated": timeout, "done": done}.get(kind, other)
                flags[values > 0.5] = True
                named.add(kind)
            columns.append(path)
        if any(key.lower() in TERMINALS and value is True for key, value in table.attributes.items()):
            terminal[-1:] = True
        if named & {"done", "terminal"}:
            timeout |= any_end & ~(terminal | done)
        else:
            other |= any_end
        # A plain `done` may stand for a timeout, unless timeouts are told apart.
        certain = terminal | (done & ~timeout) if "truncated" in named else terminal
        reasons = np.where(certain, TERMINATED, np.where(timeout, TRUNCATED, UNKNOWN)).astype(np.uint8)
        return cls(terminal | done, timeout, other, columns, reasons)

    def describe(self, split_on: str) -> str:
        if split_on == "none":
            return "They are one episode."
        if not self.columns:
            return "They are one episode, as nothing marks an end: name a flag with --map KEY=done."
        marks = " or ".join(self.columns) if split_on == "both" else f"the {split_on} flag"
        return f"Episodes end by {marks}."

    def last_ending(self) -> int:
        return int(self.reasons[-1]) if len(self.reasons) else UNKNOWN

    def is_closed(self) -> bool:
        """Whether the last step is marked as an end."""
        return not len(self.other) or bool(self.terminal[-1] | self.timeout[-1] | self.other[-1])

    def ends(self, split_on: str) -> Ints:
        """The exclusive ends. The last is that of the run."""
        chosen = {"terminal": self.terminal, "timeout": self.timeout, "none": self.other[:0]}
        flags = self.terminal | self.timeout | self.other if split_on == "both" else chosen[split_on]
        return np.append(np.flatnonzero(flags[:-1]) + 1, len(self.other))
