"""From a parsed file to a source: its steps are found, checked, spooled to disk and cut into episodes."""

import contextlib
import gc
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from epistore.converters.assembly.ends.continuity import Continuity
from epistore.converters.assembly.ends.cutting import Marks, add_done
from epistore.converters.assembly.ends.segments import Cuts, cut
from epistore.converters.assembly.keys.row_guessing import as_text, warn_if_blind
from epistore.converters.assembly.logs import axes, buffers, padding, rows, streams
from epistore.converters.assembly.logs.runs import Log, merged
from epistore.converters.assembly.logs.shapes import Finder
from epistore.converters.assembly.logs.streams import Stream
from epistore.converters.assembly.spool import EpisodeSpool
from epistore.converters.assembly.tables import Table, as_json_texts, to_table
from epistore.converters.containers.budget import Budget, PastLimit
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import Faults, flatten, folded, outline, to_array, to_json
from epistore.schemas.errors import DataError
from epistore.schemas.limits import MAX_METADATA_VALUES
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import counted, listing


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """The garbage collector would walk millions of new lists again and again, doubling the time to parse."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def scan_value(value: Any, path: Path, format: str, size: int, context: ScanContext) -> Source:
    """`size` is that of the unpacked file, which bounds what may be made from it."""
    finder = Finder(context.recipe, Budget(size))
    return _with_doubts(scan_log(finder.find(value), path, format, size, context), finder, path)


def scan_stream(start: list[Any], stream: Stream, path: Path, format: str, context: ScanContext) -> Source:
    """The source of a list that is never held whole. The items at its `start` tell its layout, and are freed.

    Raises:
        NotStreamable: If its items are neither steps nor episodes, or the steps change on the way.
    """
    finder = Finder(context.recipe, Budget())
    log = streams.extended(finder.find(start), start, stream)
    start.clear()
    return _with_doubts(scan_log(log, path, format, None, context), finder, path)


def scan_log(log: Log, path: Path, format: str, size: int | None, context: ScanContext) -> Source:
    """The source of steps that have been found. With no `size`, the caller bounds how far they expand."""
    try:
        return _Reading(log, str(path), size, context, infos_as_text=False).source(format)
    except _IrregularInfos:
        return _Reading(log, str(path), size, context, infos_as_text=True).source(format)


def _with_doubts(source: Source, finder: Finder, path: Path) -> Source:
    for doubt in dict.fromkeys(finder.doubts):
        source.account.warn("ambiguous", f"{path}: {doubt}")
    if finder.passed_over:
        source.account.note(f"--root leaves out the other keys of {path}: {listing(finder.passed_over, 12)}.")
    return source


class _IrregularInfos(Exception):
    """Gym's info dicts often differ from step to step. They are then kept as JSON text, in the whole file."""


class _Reading:
    def __init__(
        self, log: Log, label: str, size: int | None, context: ScanContext, infos_as_text: bool
    ) -> None:
        self._log, self._label, self._recipe, self._budget = log, label, context.recipe, Budget(size)
        self._account, self._infos_as_text = Account(), infos_as_text
        self._spool = EpisodeSpool(label, context, self._account)
        self._continuity = Continuity(label, context.recipe.split_on)
        self._flag: str | None = None  # what `--map` calls the source of `done`
        self._info_shapes: dict[str, Any] | None = None
        self._has_judged_layout = False

    def source(self, format: str) -> Source:
        log, recipe, account = self._log, self._recipe, self._account
        runs, marks, empty = list[Cuts](), None, 0
        for name, item in log.items:
            try:
                if isinstance(item, streams.Batches):
                    start, table = streams.spool_steps(name, item, self._batch, self._spool, recipe)
                elif whole_table := self._table(item):
                    start = table = whole_table
                    self._spool.add(name, table)
                else:
                    empty += 1
                    continue
                if start is table:  # a stream keeps only its start
                    padding.doubt_blank_end(table, self._label, account)
                if not recipe.shift:
                    padding.doubt_reset_row(start, self._label, account)
                marks = Marks.of(table, is_episode=log.listed and recipe.items != "envs")
                cuts = Cuts.of(marks, recipe.split_on, table.faults, may_go_on=recipe.join_files)
                runs.append(cuts._replace(tasks=table.tasks_of_steps(cuts.ends)))
                if not table.faults:
                    self._follow(name, start, marks)
            except DataError as error:
                if isinstance(error, PastLimit) or not log.listed:
                    raise
                self._spool.refuse(name, error)
        self._continuity.judge(self._flag, account)
        account.findings[:] = dict.fromkeys(account.findings)  # each environment gives the same
        whole = self._spool.source(Origin(self._label, format, metadata=self._metadata()))
        runs = [runs[index] for index in whole.kept]
        assert marks is not None
        reading = f"Read as {log.words}."
        account.notes.insert(0, reading if log.listed else f"{reading} {marks.describe(recipe.split_on)}")
        if empty:
            account.notes.append(f"{self._label} has {counted(empty, 'empty list')}, which make no episode.")
        if log.listed and recipe.items != "envs":
            self._check_inner_ends(runs)
        if not any(name.startswith(("obs/", "obs_")) for name in (*whole.fields, *account.left_out)):
            account.warn("no_observation", f"{self._label} has no observation: name one with --map KEY=obs.")
        return cut(whole, runs, log.listed, log.may_be_unfinished)

    def _batch(self, steps: list[Any]) -> Table:
        if (table := self._table(steps)) is None:
            raise streams.NotStreamable
        return table

    def _table(self, item: Any) -> Table | None:
        columns, faults = dict(self._log.run.columns(item)), Faults()
        if not columns:
            return None
        if self._log.run.flat_rows:
            values = to_array(
                columns.pop(rows.VALUES, None), self._budget, faults if self._recipe.skip_bad else None
            )
            columns = merged(rows.cut_rows(values, self._recipe), columns, "step_")
            if not self._has_judged_layout:
                warn_if_blind(as_text(values), self._recipe, self._account)
                self._has_judged_layout = True
        for key in [key for key in columns if folded(key) in axes.INFOS and self._recipe.needs(key)]:
            if self._infos_as_text:
                columns[key] = as_json_texts(plain(columns[key]), self._budget)
                self._account.note(f"{key} differs between steps, and is kept as JSON text.")
            else:
                self._check_infos(columns[key])
        table = to_table(columns, self._recipe, self._budget, mend=self._recipe.skip_bad, pictures=True)
        table.faults |= faults
        if not self._log.listed or self._recipe.items == "envs":
            buffers.put_in_order(table, self._log.beside, self._label, self._account)
        if self._log.listed:
            padding.cut_padding(table, self._recipe, self._label, self._account)
        add_done(table, self._account)
        return table

    def _follow(self, name: str, table: Table, marks: Marks) -> None:
        self._continuity.add(name, {field: values for (field, _), values in table.arrays.items()}, marks)
        flag = next((path for field, path in table.arrays if field == "done"), None)
        places = self._log.run.places
        self._flag = str(places.index(flag)) if flag in places else flag

    def _check_infos(self, infos: Any) -> None:
        if isinstance(plain(infos), Mapping) or not outline(infos).shape:
            return
        try:
            shapes = {path: to_array(value, self._budget).shape[1:] for path, value in flatten({"": infos})}
        except PastLimit:
            raise
        except DataError:
            raise _IrregularInfos from None
        if self._info_shapes not in (None, shapes):
            raise _IrregularInfos
        self._info_shapes = shapes

    def _check_inner_ends(self, runs: list[Cuts]) -> None:
        if not (inner := sum(len(run.ends) > 1 for run in runs)):
            return
        lengths = {int(run.ends[-1]) for run in runs}
        if self._recipe.items is None and len(lengths) == 1 and len(runs) > max(lengths):
            raise axes.two_axes(len(runs), max(lengths), "envs")
        self._account.warn(
            "ambiguous",
            f"{self._label}: {inner:,} of its {counted(len(runs), 'episode')} have an end before their last "
            "step, and are cut there. Add --split-on none to keep them whole, or --join-files if each "
            "continues the one before.",
        )

    def _metadata(self) -> dict[str, Any]:
        metadata = {}
        for key, value in self._log.beside.items():
            budget = Budget()
            budget.left = 256 * MAX_METADATA_VALUES
            try:
                metadata[key] = to_json(value, budget)
            except PastLimit:
                self._account.warn(
                    "left_out", f"'{key}' of {self._label} is neither steps nor small, so left out."
                )
        return metadata
