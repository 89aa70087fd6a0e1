"""From the arrays that each episode has to the fields that all of them share."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.assembly import agreement
from epistore.converters.assembly.agreement import Problems, Signature
from epistore.converters.assembly.keys.naming import guessed
from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import DataError
from epistore.schemas.fields import NUMERIC_DTYPES, TEXT, Array, Coding, Field, kind_of, role_of
from epistore.schemas.limits import MAX_FIELDS, MAX_ROW_BYTES
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account
from epistore.schemas.wording import byte_size, counted, listing

_EXACT_LENGTH = ("action", "reward", "done", "next_observation")


class Member(NamedTuple):
    """One array of one episode, with its whole shape."""

    name: str
    source_name: str
    dtype: str
    shape: tuple[int, ...]
    coding: Coding = None


class _Form(NamedTuple):
    """What like episodes have in common, kept once however many there are."""

    length: int
    members: tuple[Member, ...]


@dataclass
class _Reading:
    fields: list[Field]
    episode_fields: list[Field]
    finals: set[str]
    faults: dict[str, str]


@dataclass
class Layout:
    """`kept` are the surveyed episodes that agree, by the order in which they were added."""

    fields: dict[str, Field]
    episode_fields: dict[str, Field]
    kept: list[int]
    lengths: list[int]
    finals: dict[str, Array]
    numbers: list[int]  # of the kept episodes, among all that the file has
    numbered: int

    def episodes(self, names: Sequence[str], **columns: Any) -> Episodes:
        """The table of the kept episodes. `columns` are those of `Episodes.of`."""
        table = Episodes.of(self.lengths, names, finals=self.finals, **columns)
        return table.replace(numbers=np.array(self.numbers, np.int64), numbered=self.numbered)


class FieldInference:
    """Collects the episodes of one file, and decides which arrays run along time.

    An observation, action, reward or done flag must. Any other array does if that fits at least as
    many episodes as one fixed shape would; otherwise it is kept per episode.
    """

    def __init__(self, file: str, recipe: Recipe, account: Account) -> None:
        self._file, self._recipe, self._account = file, recipe, account
        self._forms: dict[_Form, int] = {}
        self._episodes: list[tuple[str, int]] = []  # the name, and which of the forms it has
        self._numbers: list[int] = []
        self._numbered = 0

    def wanted(self, members: Iterable[Member]) -> list[Member]:
        """The members that the recipe needs. The others are recorded as left out."""
        found: dict[str, Member] = {}
        for member in members:
            if not self._recipe.needs(member.name, member.source_name):
                self._account.left_out[member.name] = member.source_name
            elif (other := found.setdefault(member.name, member)) is not member:
                spare = other if member.source_name == member.name else member  # the field's name drops both
                raise DataError(
                    f"'{other.source_name}' and '{member.source_name}' would both become '{member.name}'.",
                    "Rename one, or leave it out with --drop.",
                    flags=["--drop", spare.source_name],
                )
        return list(found.values())

    def add(self, name: str, length: int, members: Iterable[Member]) -> None:
        form = _Form(length, tuple(members))
        if len(form.members) > MAX_FIELDS:
            raise DataError(
                f"it has more than {MAX_FIELDS:,} arrays, which is the limit.", "Choose with --keep."
            )
        self._episodes.append((name, self._forms.setdefault(form, len(self._forms))))
        self._numbers.append(self._numbered)
        self._numbered += 1

    def pass_over(self) -> None:
        """Counts an episode that is not added, so that those after it keep their numbers."""
        self._numbered += 1

    def layout(self) -> Layout:
        forms = list(self._forms)
        per_step = self._per_step_names(forms)
        readings = [_read(form, per_step) for form in forms]
        kept = self._agreeing(forms, readings)
        numbers = [self._episodes[index][1] for index in kept]
        used = sorted(set(numbers), key=lambda number: (not forms[number].length, number))
        fields = self._merge([readings[n].fields for n in used if forms[n].length or n == used[0]])
        episode_fields = self._merge([readings[number].episode_fields for number in used])
        ended = {name for number in used for name in readings[number].finals}
        finals = {
            name: np.array([name in readings[n].finals for n in numbers]) for name in fields if name in ended
        }
        for member in forms[used[0]].members:
            if member.name == "action" and len(member.shape) > 2:
                self._account.notes.append(f"Each action, of shape {member.shape[1:]}, is flattened.")
            elif member.name in fields and _is_lone_frame(member.name, member.dtype, member.shape[1:]):
                self._account.note(f"{member.name} has a stack of one frame a step, and is read as a camera.")
        self._note_guesses(forms[used[0]].members)
        lengths = [forms[number].length for number in numbers]
        kept_numbers = [self._numbers[index] for index in kept]
        return Layout(fields, episode_fields, kept, lengths, finals, kept_numbers, self._numbered)

    def _note_guesses(self, members: Iterable[Member]) -> None:
        if names := guessed({member.source_name: member.name for member in members}, self._recipe.mapping):
            readings = listing((f"'{path}' is {name}" for path, name in names.items()), 8)
            basis = "its name" if len(names) == 1 else "their names"
            self._account.note(f"Going by {basis}, {readings}. If that is wrong, use --map.")

    def _per_step_names(self, forms: list[_Form]) -> set[str]:
        along_time: Counter[str] = Counter()
        fixed: dict[str, Counter[tuple[int, ...]]] = {}
        for number, episodes in Counter(number for _, number in self._episodes).items():
            length, members = forms[number]
            for name, _, _, shape, _ in members:
                if shape[:1] in ((length,), (length + 1,)):
                    along_time[name] += episodes
                fixed.setdefault(name, Counter())[shape] += episodes
        return {
            name
            for name, shapes in fixed.items()
            if role_of(name) not in ("other", "return")
            or name.startswith("action/")
            or (along_time[name] >= max(shapes.values()) and not name.startswith("initial_state"))
        }

    def _merge(self, tables: list[list[Field]]) -> dict[str, Field]:
        versions: dict[str, list[Field]] = {}
        for table in tables:
            for field in table:
                versions.setdefault(field.name, []).append(field)
        return {name: agreement.merged(fields, self._account) for name, fields in versions.items()}

    def _agreeing(self, forms: list[_Form], readings: list[_Reading]) -> list[int]:
        """The episodes to keep: all, or with `--skip-bad` the sound ones of the most common kind."""
        signatures = _signatures(forms, readings)
        groups: dict[Signature, list[str]] = {}
        for name, number in self._episodes:
            if not (self._recipe.skip_bad and readings[number].faults):
                groups.setdefault(signatures[number], []).append(name)
        if len(groups) == 1 and not any(reading.faults for reading in readings):
            return list(range(len(self._episodes)))
        if not self._recipe.skip_bad or not groups:
            raise self._error(readings, groups)
        expected, kept = agreement.usual(groups), []
        for index, (name, number) in enumerate(self._episodes):
            faults = list(readings[number].faults.items())
            reason = " ".join(f"{field}: {fault}." for field, fault in faults[:3])
            if not reason and signatures[number] == expected:
                kept.append(index)
                continue
            reason = reason or agreement.how_it_differs(signatures[number], expected)
            self._account.skip_or_raise(DataError(reason, file=self._file, episode=name), self._recipe)
        return kept

    def _error(self, readings: list[_Reading], groups: dict[Signature, list[str]]) -> DataError:
        faulty: dict[str, list[tuple[str, str]]] = {}
        for name, number in self._episodes:
            for field, fault in readings[number].faults.items():
                faulty.setdefault(field, []).append((name, fault))
        problems: Problems = {}
        for field, ((name, fault), *others) in faulty.items():
            also = f" (likewise {listing([other for other, _ in others], 2)})" if others else ""
            problems.setdefault(f"{fault} in {name}{also}", []).append(field)
        problems |= agreement.differences(groups)
        cause = (
            "the episodes do not all have the same fields." if len(groups) > 1 else "some arrays do not fit."
        )
        names = [member.name for form in self._forms for member in form.members]
        return agreement.disagreement(cause, problems, names, "episodes", self._recipe).at(file=self._file)


def _signatures(forms: list[_Form], readings: list[_Reading]) -> list[Signature]:
    """An episode without steps has no rows to disagree about, so it takes the signature of one like it."""
    signatures = [agreement.signature(reading.fields, reading.episode_fields) for reading in readings]
    stepless = [agreement.signature([], reading.episode_fields) for reading in readings]
    with_steps = {stepless[n]: signatures[n] for n, form in enumerate(forms) if form.length}
    for number, form in enumerate(forms):
        if not form.length and not readings[number].finals:
            signatures[number] = with_steps.get(stepless[number], signatures[number])
    return signatures


def _read(form: _Form, per_step: set[str]) -> _Reading:
    reading = _Reading([], [], set(), {})
    for name, source_name, dtype, shape, coding in form.members:
        stored_shape = step_shape(name, shape[1:]) if name in per_step else shape
        if name in per_step and _is_lone_frame(name, dtype, stored_shape):
            stored_shape = stored_shape[1:]
        field = Field.of(name, dtype, stored_shape, source_name=source_name).replace(coding=coding)
        fields = reading.fields if name in per_step else reading.episode_fields
        fields.append(field)
        if fault := field_fault(field):
            reading.faults[name] = fault
        elif name not in per_step or shape[:1] == (form.length,):
            continue
        elif shape[:1] == (form.length + 1,) and field.role not in _EXACT_LENGTH:
            reading.finals.add(name)
        else:
            found = counted(shape[0], "row") if shape else "a single value"
            reading.faults[name] = f"{found} for {counted(form.length, 'step')}"
    return reading


def step_shape(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of one stored step: an action is a vector, and a reward or done flag a scalar."""
    if name == "action":
        return (math.prod(shape),)
    return () if name in ("reward", "done") and math.prod(shape) == 1 else shape


def _is_lone_frame(name: str, dtype: str, shape: tuple[int, ...]) -> bool:
    """Whether a step holds a stack of one picture, as a frame-stacking wrapper such as SERL's leaves it."""
    return len(shape) == 4 and shape[0] == 1 and kind_of(name, dtype, shape[1:]) == "image"


def field_fault(field: Field) -> str | None:
    """Why a field cannot be stored, if it cannot."""
    if field.dtype == TEXT and (field.shape or field.role in ("action", "reward", "done")):
        return "text where numbers, or one text a step, are expected"
    if field.dtype != TEXT and field.dtype not in NUMERIC_DTYPES:
        return f"values of type {field.dtype}, which are neither real numbers nor text"
    if field.row_bytes > MAX_ROW_BYTES:
        return f"rows of {byte_size(field.row_bytes)}, past the limit of {byte_size(MAX_ROW_BYTES)}"
    return None
