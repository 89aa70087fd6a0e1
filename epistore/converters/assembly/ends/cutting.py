"""Where episodes end in a run of steps, and why."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from epistore.converters.assembly.ends.bounds import inner_ends
from epistore.converters.assembly.keys.naming import TERMINALS
from epistore.converters.assembly.keys.spellings import in_words
from epistore.converters.assembly.tables import Table
from epistore.schemas.episodes import TERMINATED, TRUNCATED, UNKNOWN
from epistore.schemas.fields import Array, Ints
from epistore.schemas.source import Account

NOT_DONE = "not_done"  # the name of a flag that is set while the episode goes on
_NOT_DONES = (NOT_DONE, "not_dones", "notdone", "notdones", "not_terminal", "nonterminal", "nonterminals")
_ANY_END = "episode_terminals"  # d3rlpy's: the ends that are not terminals too are timeouts
_STARTS = ("episode_starts", "episode_start", "is_first")
_ID = re.compile(r"(episode|eps?|traj|trajectory|rollout|demo|mdp)_?(id|ids|index|idx|num|number|no)|episode")
# These mean other things too, so they count only where nothing else marks an end.
_LIKELY_ID = re.compile(
    r"ep|traj|trajectory|rollout|demo|(trial|run|game|match|subject|participant)(_?(id|index|idx|num|number))?"
    r"|(sequence|seq|patient|stay|icustay)_?id"
)
_LIKELY_END = re.compile(r"(is|episode|next)_(done|end|over)|(done|terminal)_flags?|game_?over|dones_float")
_LIKELY_START = re.compile(r"firsts?|news?")  # as in Procgen, and in OpenAI's baselines
_COUNTER = re.compile(r"t|((episode|ep|time)_?)?steps?(_(id|index|idx|num|number|count))?|frame_(index|idx)")
_LENGTHS = ("episode_lengths", "traj_lengths")


def is_mark(name: str, path: str) -> bool:
    """Whether a column may tell where episodes end."""
    words = in_words(path)
    return _is_sure_mark(name, path) or any(
        hint.fullmatch(words) for hint in (_LIKELY_ID, _LIKELY_END, _LIKELY_START, _COUNTER)
    )


def is_episode_id(key: str) -> bool:
    """Whether a column tells which episode each step belongs to."""
    return "/" not in key and bool(_ID.fullmatch(in_words(key)))


def _is_sure_mark(name: str, path: str) -> bool:
    others = (*TERMINALS, *_STARTS, *_LENGTHS, _ANY_END, "episode_ends", "is_last")
    is_other = path.lower() in others or is_episode_id(path)
    return name in ("done", "truncated") or (is_other and not is_not_done(name))


def _restarts(counter: Array) -> Array | None:
    """For each step but the last, whether a count of steps starts again after it. None if it is no count."""
    if counter.dtype.kind not in "iuf" or len(counter) < 3 or counter.min() not in (0, 1):
        return None
    goes_on = counter[1:] == counter[:-1] + 1
    starts_again = counter[1:] == counter.min()
    is_count = (goes_on | starts_again).all() and goes_on.sum() > starts_again.sum()
    return np.asarray(starts_again) if is_count else None


def _is_flag(values: Array) -> bool:
    return values.dtype != object and bool(np.isin(values, (0, 1)).all())


def _likely_ends(key: str, values: Array) -> Array | None:
    """For each step but the last, whether a column that may be an id or a flag has an end there."""
    if _LIKELY_END.fullmatch(key) and _is_flag(values):
        return np.asarray(values[:-1] > 0.5)
    if _LIKELY_START.fullmatch(key) and _is_flag(values):
        return np.asarray(values[1:] > 0.5) if values[:1].any() and 4 * values.sum() < len(values) else None
    if not _LIKELY_ID.fullmatch(key) or values.dtype == bool:
        return None
    changes = np.asarray(values[1:] != values[:-1])
    never_returns = len(set(values.tolist())) == changes.sum() + 1
    return changes if never_returns and 2 * changes.sum() < len(changes) else None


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
    if flags.dtype != object and table.has_one_a_step(flags):
        done = opposite(flags)
        done[[row for row in table.faults if row < table.length]] = False  # a zeroed row ends nothing
        table.arrays["done", key[1]] = done
        note_opposite(key[1], account)


@dataclass
class Marks:
    """What a table says of the ends of its episodes.

    Attributes:
        terminal: For each step, whether `done` or a terminal flag is set.
        timeout: For each step, whether a flag says that its episode was cut short there.
        other: For each step, whether an episode ends there with no reason given, as where its id changes.
        columns: The columns that these come from.
        reasons: For each step, the ending that an episode gets if it ends there.
        tells_last: Whether the marks can show that the last episode is whole. Starts and counters cannot.
    """

    terminal: Array
    timeout: Array
    other: Array
    columns: list[str]
    reasons: Array
    tells_last: bool = True

    @classmethod
    def of(cls, table: Table, is_episode: bool = False) -> "Marks":
        """A table that the file gives as one episode is cut only by marks that can mean nothing else."""
        steps = table.length
        done, terminal, timeout, any_end, other = np.zeros((5, steps), bool)
        columns, named, tells_last = [], set(), False
        for (name, path), values in table.arrays.items():
            key = path.lower()
            if not _is_sure_mark(name, path) or not steps or values.size != len(values):
                continue
            values = values.ravel()
            if is_episode_id(path) and len(values) == steps:
                other[:-1] |= values[1:] != values[:-1]
                tells_last = True  # the next file may go on with the same id
            elif values.dtype == object:
                continue
            elif key in (*_LENGTHS, "episode_ends"):
                ends = values.cumsum() if key in _LENGTHS else values
                if values.dtype.kind not in "iu" or not len(ends) or ends.min() < 1 or ends.max() > steps:
                    continue
                other[ends - 1] = True
                tells_last = True
            elif len(values) != steps:
                continue
            elif key in _STARTS:
                other[:-1] |= values[1:] > 0.5
            elif key == _ANY_END and name not in ("done", "truncated"):
                any_end |= values > 0.5
                named.add("truncated")
            else:
                kind = "terminal" if key in TERMINALS and name != "truncated" else name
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
        reasons = np.full(steps, UNKNOWN, np.uint8)
        reasons[timeout] = TRUNCATED
        reasons[certain] = TERMINATED
        marks = cls(terminal | done, timeout, other, columns, reasons, tells_last or bool(named))
        if not is_episode:
            marks._add_bounds(table)
            marks._add_hints(table)
        return marks

    def _add_bounds(self, table: Table) -> None:
        """Bounds that lack an end which is marked already may be in another order than the steps."""
        for (_, path), values in table.arrays.items():
            ends = None if path in self.columns else inner_ends(path, values, table.length)
            if ends is not None and np.isin(self.ends("both")[:-1], ends).all():
                self.other[ends - 1] = True
                self.other[-1] = True
                self.columns.append(path)

    def _add_hints(self, table: Table) -> None:
        """Adds the ends that a step counter shows, or with no other mark, a likely id or flag."""
        for (name, path), values in table.arrays.items():
            if path in self.columns or "/" in name or not table.has_one_a_step(values):
                continue
            key, ends = in_words(path), None
            if _COUNTER.fullmatch(key):
                ends = _restarts(values.ravel())
            elif not self.columns:
                ends = _likely_ends(key, values.ravel())
            if ends is None or table.faults:  # a zeroed row would look like a new start
                continue
            if (ends & ~self.is_end[:-1]).any():
                self.other[:-1] |= ends
                self.columns.append(path)

    @property
    def is_end(self) -> Array:
        """For each step, whether it ends an episode in any way."""
        return np.asarray(self.terminal | self.timeout | self.other)

    def describe(self, split_on: str) -> str:
        if split_on == "none":
            return "Each recording is one episode."
        if not self.columns:
            return (
                "Each recording is one episode, as nothing marks an end. If a key does, add --map KEY=done."
            )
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
        flags = self.is_end if split_on == "both" else chosen[split_on]
        return np.append(np.flatnonzero(flags[:-1]) + 1, len(self.other))
