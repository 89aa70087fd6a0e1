"""Holding the ends of episodes against `next_obs`, which shows where one step leads into the next."""

import math
import shlex
from collections.abc import Mapping

import numpy as np

from epistore.converters.assembly.ends.cutting import NOT_DONE, Marks
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, next_name, role_of
from epistore.schemas.source import Account
from epistore.schemas.wording import counted

_COMPARED_VALUES = 1 << 22  # of each observation in each run
_FEWEST_STEPS = 3  # that are evidence of anything
_NEARLY_ALL = 0.8


def compared_rows(shape: tuple[int, ...]) -> int:
    """How many of an observation's first rows are looked at."""
    return min(shape[0], _COMPARED_VALUES // max(1, math.prod(shape[1:])))


class Continuity:
    """Counts, over the runs of one file, the steps whose next observation is that of the following step."""

    def __init__(self, label: str, split_on: str) -> None:
        self._label = label
        self._split_on = split_on
        self._ends = 0
        self._ends_that_continue = 0
        self._inner = 0
        self._inner_that_continue = 0
        self._first_jump = ""

    def add(self, run: str, arrays: Mapping[str, Array], marks: Marks) -> None:
        """`arrays` are by field name, and may be only the first rows."""
        continues = _continues(arrays)[: len(marks.other)]
        is_end = marks.is_end[: len(continues)]
        self._ends += int(is_end.sum())
        self._ends_that_continue += int((is_end & continues).sum())
        self._inner += int((~is_end).sum())
        self._inner_that_continue += int((~is_end & continues).sum())
        jumps = np.flatnonzero(~is_end & ~continues)
        if len(jumps) and not self._first_jump:
            self._first_jump = f"row {jumps[0]} of {run}"

    def judge(self, flag: str | None, account: Account) -> None:
        """`flag` is what `--map` calls the source of `done`, if there is one."""
        if flag is not None and self._split_on == "both" and self._is_inverted():
            raise DataError(
                f"its flag marks going on, not the end: next_obs continues into the following step after "
                f"{self._ends_that_continue:,} of the {self._ends:,} steps where it is set.",
                f"Add --map {shlex.quote(f'{flag}={NOT_DONE}')}, or --split-on terminal to end them there.",
                flags=["--map", f"{flag}={NOT_DONE}"],
            )
        if self._ends_that_continue:
            account.note(
                f"next_obs continues into the following step at ends of episodes in {self._label}: there it "
                "is the observation after a reset, or the episode did not end."
            )
        jumps = self._inner - self._inner_that_continue
        if not jumps or self._inner < _FEWEST_STEPS or self._split_on == "none":
            return
        found = (
            f"next_obs differs from the following observation at {counted(jumps, 'step')} with no end "
            f"marked, first at {self._first_jump}."
        )
        if self._inner_that_continue >= _NEARLY_ALL * self._inner:
            remedy = "If episodes end there, name their flag with --map KEY=truncated."
            account.warn("ambiguous", f"{self._label}: {found} {remedy}")
        else:
            account.note(f"The steps of {self._label} may not be in the order of time: {found}")

    def _is_inverted(self) -> bool:
        """Whether most steps are flagged and go on, and the others do not."""
        if self._ends < _FEWEST_STEPS or self._ends <= self._inner:
            return False
        flagged_go_on = self._ends_that_continue >= _NEARLY_ALL * self._ends
        return flagged_go_on and 2 * self._inner_that_continue <= self._inner


def _continues(arrays: Mapping[str, Array]) -> Array:
    """For each step but the last, whether all of its next observations are the following step's."""
    answers = []
    for name, now in arrays.items():
        after = arrays.get(next_name(name))
        if role_of(name) != "observation" or after is None or _row_shape(after) != _row_shape(now):
            continue
        after = after.reshape(len(after), *now.shape[1:])
        rows = min(compared_rows(now.shape), len(after))
        if rows < 2 or not now.size or now.dtype.kind not in "biuf" or after.dtype.kind not in "biuf":
            continue
        if not _same_rows(after[:rows], now[:rows]).all():  # what never changes shows nothing
            answers.append(_same_rows(after[: rows - 1], now[1:rows]))
    if not answers:
        return np.zeros(0, bool)
    steps = min(map(len, answers))
    return np.asarray(np.all([answer[:steps] for answer in answers], axis=0))


def _row_shape(array: Array) -> tuple[int, ...]:
    """Without the axes of one, which a batch of one step leaves behind."""
    return tuple(size for size in array.shape[1:] if size != 1)


def _same_rows(first: Array, second: Array) -> Array:
    if first.dtype == second.dtype:
        same = (first == second) | (np.isnan(first) & np.isnan(second))
    else:  # one of them was rounded
        same = np.isclose(first, second, rtol=1e-3, equal_nan=True)
    return np.asarray(same.reshape(len(same), -1).all(axis=1))
