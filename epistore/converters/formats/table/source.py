"""A table as a source: it is parsed once, spooled to disk and cut into episodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.assembly.continuity import Continuity, compared_rows
from epistore.converters.assembly.cutting import going_on_flag, opposite
from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import FieldInference, Layout
from epistore.converters.assembly.guessing import undecided
from epistore.converters.assembly.naming import LANGUAGE_KEYS
from epistore.converters.assembly.segments import Segmented
from epistore.converters.assembly.spellings import in_words
from epistore.converters.formats import gamepad
from epistore.converters.formats.gamepad.evidence import is_gamepad_log
from epistore.converters.formats.table.episodes import Arrangement, arrange, tells_episodes
from epistore.converters.formats.table.reading import TableReader
from epistore.converters.formats.table.spooling import Numbering, SpooledRows
from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field, role_of
from epistore.schemas.findings import Skipped
from epistore.schemas.limits import MAX_ACTION_WORDS
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import listing

_COMPARED_STEPS = 1 << 16


def scan(path: Path, context: ScanContext) -> Source:
    recipe, account = context.recipe, Account()
    reader = TableReader(path, recipe, account)
    has_action = any(name.partition("/")[0] == "action" for name in reader.fields)
    if recipe.format is None and is_gamepad_log(reader.first.frame, has_action, recipe):
        return gamepad.scan(path, context)
    if not (has_action or recipe.action_keys):
        raise undecided(
            reader.contents(), recipe, "no column is known to be the action.", may_be_unrelated=True
        )
    return _Scan(path, reader, context, account).source()


class _Scan:
    """Only the columns that tell episodes apart stay in memory, as one number for each row."""

    def __init__(self, path: Path, reader: TableReader, context: ScanContext, account: Account) -> None:
        self._path, self._reader, self._recipe, self._account = path, reader, context.recipe, account
        self._rows = SpooledRows(context.scratch)
        self._paths = {name: vector.path for name, vector in reader.fields.items()}
        self._kept = [name for name, own in self._paths.items() if self._recipe.needs(name, own)]
        account.left_out |= {name: own for name, own in self._paths.items() if name not in self._kept}
        self._going_on = going_on_flag(self._paths.items())
        texts = {in_words(name): name for name in self._paths if reader.is_text(name)}
        self._task = next((texts[key] for key in LANGUAGE_KEYS if key in texts), None)
        self._numberings: dict[str, Numbering] = {}
        self._held: dict[str, Array] = {}
        self._faults: dict[int, DataError] = {}
        self._gaps: dict[str, dict[int, DataError]] = {}

    def source(self) -> Source:
        self._parse()
        if not len(self._rows):
            raise DataError("the table has no rows.", "Check that it is whole, or add --skip-bad.")
        label, account = str(self._path), self._account
        marks = {
            (name, in_words(self._paths[name])): values
            for name, values in self._held.items()
            if name != self._task
        }
        actionless = np.array(sorted(self._actionless()), np.int64)
        plan = arrange(marks, len(self._rows), actionless, self._recipe.split_on, label, account)
        account.notes.insert(0, f"Read as a table of steps. {plan.marks.describe(self._recipe.split_on)}")
        self._reader.note_vectors(self._kept)
        layout = self._layout()
        episodes = self._episodes(plan, layout)
        table = TableSource(layout, episodes, Origin(label, "table"), account, self._rows, plan)
        table.places = self._places(plan)
        table.renumbering = self._renumbering(layout)
        self._check_continuity(table, plan)
        each = np.arange(len(episodes))
        result = Segmented(table, episodes, each, each)
        result.spoiled = self._spoiled(plan, episodes.names)
        return result

    def _parse(self) -> None:
        reader = self._reader
        scalars = [n for n, v in reader.fields.items() if len(v.columns) == 1]
        marks = [name for name in scalars if name == self._task or tells_episodes(name, self._paths[name])]
        held: dict[str, list[Array]] = {name: [] for name in marks}
        labelled = [name for name in self._kept if reader.is_text(name) and self._is_action(name)]
        for rows in reader.read(list(dict.fromkeys([*self._kept, *marks]))):
            for name in marks:
                held[name].append(self._numbered(name, rows.arrays[name]))
            arrays = {name: rows.arrays[name] for name in self._kept}
            arrays |= {name: self._numbered(name, arrays[name]) for name in labelled}
            if self._going_on:
                arrays["done"] = opposite(rows.arrays[self._going_on[0]])
            self._rows.append(arrays, rows.length)
            self._faults |= rows.faults
            for name, gaps in rows.gaps.items():
                self._gaps.setdefault(name, {}).update(gaps)
        for name in marks if len(self._rows) else ():
            values = np.concatenate(held.pop(name))
            is_id = not reader.is_text(name) or name == self._task or not _is_time_or_flag(name)
            if values.size == len(values) and is_id:
                self._held[name] = values.ravel()

    def _is_action(self, name: str) -> bool:
        return name == "action" or self._recipe.is_action_key(name, self._paths[name])

    def _numbered(self, name: str, values: Array) -> Array:
        if values.dtype != object:
            return values
        if _is_time_or_flag(name):  # dates say nothing here, and each would be kept
            return np.zeros(0)
        return self._numberings.setdefault(name, Numbering()).number(values.ravel())

    def _actionless(self) -> set[int]:
        return {row for name, gaps in self._gaps.items() if self._is_action(name) for row in gaps}

    def _layout(self) -> Layout:
        survey = FieldInference(str(self._path), self._recipe, self._account)
        members = [self._rows.member(name, self._paths[name]) for name in self._kept]
        if self._going_on:
            members.append(self._rows.member("done", self._going_on[1]))
        survey.add(self._path.name, len(self._rows), survey.wanted(members))
        layout = survey.layout()
        for name, vector in self._reader.fields.items():
            if name in layout.fields and vector.is_gathered and layout.fields[name].shape:
                layout.fields[name] = layout.fields[name].replace(columns=vector.columns)
            self._account.understood.update(vector.columns)
        return layout

    def _renumbering(self, layout: Layout) -> dict[str, Array]:
        """Gives the actions that are words their labels, which are numbered in the order of the alphabet."""
        tables = {}
        for name in self._numberings.keys() & filter(self._is_action, self._kept):
            texts = self._numberings[name].texts
            labels = sorted(filter(None, texts))
            if len(labels) > MAX_ACTION_WORDS:
                cause = f"it has {len(labels):,} different words, past the limit of {MAX_ACTION_WORDS:,}."
                raise DataError(cause, "Name another action with --map NAME=action.", field=self._paths[name])
            tables[name] = np.array([labels.index(text) if text else -1 for text in texts], np.int64)
            layout.fields[name] = layout.fields[name].replace(labels=tuple(labels))
            numbers = listing((f"{number} is {label}" for number, label in enumerate(labels)), 12)
            self._account.note(f"The words of {self._paths[name]} are stored as numbers: {numbers}.")
        return tables

    def _episodes(self, plan: Arrangement, layout: Layout) -> Episodes:
        lengths = np.diff(plan.ends, prepend=0)
        tasks = None
        if self._task:
            tasks = [text or None for text in self._cells(self._task, plan.rows(plan.ends - lengths))]
        has_final = plan.final_rows >= 0
        finals = {
            name: has_final for name in layout.fields if has_final.any() and self._has_final(name, plan)
        }
        names = [self._path.name.partition(".")[0]] if len(lengths) == 1 else None
        return Episodes.of(lengths, names, endings=plan.endings, tasks=tasks, finals=finals)

    def _has_final(self, name: str, plan: Arrangement) -> bool:
        if role_of(name) not in ("observation", "other") or self._is_action(name) or name in self._held:
            return False
        return self._gaps.get(name, {}).keys().isdisjoint(plan.final_rows.tolist())

    def _cells(self, name: str, rows: Array) -> list[Any]:
        values: list[Any] = self._held[name][rows].tolist()
        if name not in self._numberings:
            return values
        texts = self._numberings[name].texts
        return [texts[value] for value in values]

    def _places(self, plan: Arrangement) -> dict[str, list[Any]]:
        """What tells whether an episode goes on in another file, for each episode."""
        if not plan.ids:
            return {}
        firsts, lasts = plan.rows(np.append(0, plan.ends[:-1])), plan.rows(plan.ends - 1)
        ids = zip(*(self._cells(name, firsts) for name, _ in plan.ids), strict=True)
        places: dict[str, list[Any]] = {"id": ["/".join(map(str, parts)) for parts in ids]}
        places["ends_by_flag"] = plan.is_flagged.tolist()
        if plan.counter:
            places["first_step"] = self._cells(plan.counter[0], firsts)
            places["last_step"] = self._cells(plan.counter[0], lasts)
        if plan.is_interleaved:
            places["interleaved"] = [True] * len(firsts)
        return places

    def _check_continuity(self, table: Source, plan: Arrangement) -> None:
        fields = [f for f in table.fields.values() if role_of(f.name).endswith("observation")]
        fields = [field for field in fields if field.kind == "array"]
        if self._faults or not any(field.role == "next_observation" for field in fields):
            return
        steps = min(_COMPARED_STEPS, *(compared_rows((table.episodes.steps, *f.shape)) for f in fields))
        continuity = Continuity(str(self._path), self._recipe.split_on)
        continuity.add("its steps", table.read([field.name for field in fields], 0, steps), plan.marks)
        continuity.judge(self._paths.get("done"), self._account)

    def _spoiled(self, plan: Arrangement, names: Sequence[str]) -> dict[int, Skipped]:
        """The episodes that have a bad row. Without `--skip-bad`, the first such row is the error."""
        faults = {row: error for gaps in self._gaps.values() for row, error in gaps.items()} | self._faults
        if not faults:
            return {}
        rows = plan.rows(np.arange(plan.ends[-1]))
        steps = np.flatnonzero(np.isin(rows, list(faults)))
        if len(steps) and not self._recipe.skip_bad:
            raise faults[int(rows[steps].min())]
        spoiled: dict[int, Skipped] = {}
        for step, episode in zip(
            steps.tolist(), plan.ends.searchsorted(steps, "right").tolist(), strict=True
        ):
            spoiled.setdefault(episode, Skipped.of(faults[int(rows[step])].at(episode=names[episode])))
        return spoiled


def _is_time_or_flag(name: str) -> bool:
    return (
        name in ("done", "truncated") or in_words(name).startswith(("time", "frame", "step")) or name == "t"
    )


class TableSource(EpisodicSource):
    """Reads the spooled rows in the order of the episodes."""

    def __init__(
        self,
        layout: Layout,
        episodes: Episodes,
        origin: Origin,
        account: Account,
        rows: SpooledRows,
        plan: Arrangement,
    ) -> None:
        super().__init__(layout, episodes, origin, account)
        self._rows, self._order, self._final_rows = rows, plan.order, plan.final_rows
        self.places: dict[str, list[Any]] = {}
        self.renumbering: dict[str, Array] = {}

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        found = super().read([name for name in names if self.fields[name].coding], start, stop)
        return {n: found[n] if n in found else self._steps(self.fields[n], start, stop) for n in names}

    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        length = int(self.episodes.lengths[episode])
        first, stop = rows or (0, length)
        if first == length:
            return self._rows.take(field.name, self._final_rows[episode : episode + 1], field.dtype)
        start = int(self.episodes.ends[episode]) - length
        return self._steps(field, start + first, start + stop)

    def _steps(self, field: Field, start: int, stop: int) -> Array:
        rows = np.arange(start, stop) if self._order is None else self._order[start:stop]
        values = self._rows.take(field.name, rows, field.dtype)
        if field.name in self.renumbering:
            values = self.renumbering[field.name][values]
        return values if field.coding else values.reshape(len(rows), *field.shape)

    def attributes(self, episode: int) -> dict[str, Any]:
        return {key: values[episode] for key, values in self.places.items()}
