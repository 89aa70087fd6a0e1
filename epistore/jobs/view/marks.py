"""What the user has marked on the page. The edits file is the only place where it is kept."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated

import msgspec

from epistore.converters.edits_file import read_edits
from epistore.converters.edits_update import Cell, with_row
from epistore.jobs.transforms.steps.base import require_time
from epistore.jobs.transforms.steps.listed import edits_by_number
from epistore.jobs.view.idle_cuts import check_idle_cut
from epistore.jobs.view.steps import ShownSteps
from epistore.schemas.edits import Edit, EditsFile
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.failures.full_disk import writing
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Source
from epistore.schemas.wording import counted
from epistore.store.writing import atomic

_PLAIN_NAME = re.compile(r"[^\W\d][\w./-]*")  # neither a spreadsheet nor `--edits` takes it for a number
_MOST_TASK_CHARACTERS = 4000


class Mark(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The changes to one episode. `start` and `stop` count the steps that the page shows."""

    drop: bool = False
    start: int | None = None
    stop: int | None = None
    task: Annotated[str, msgspec.Meta(max_length=_MOST_TASK_CHARACTERS)] | None = None


class Marks:
    """The rows of the edits file at `path`, by the positions of their episodes in `shown`.

    The file is read again whenever it has changed, so it may also be edited by hand meanwhile.
    """

    def __init__(self, path: Path, shown: Source, scanned: Source, recipe: Recipe) -> None:
        self.path = path
        self._shown, self._scanned, self._recipe = shown, scanned, recipe
        self._positions = {number: place for place, number in enumerate(shown.episodes.numbers.tolist())}
        self._name_counts = Counter(scanned.episodes.names)
        self._checked_version: tuple[
            int, ...
        ] = ()  # a check goes through all episodes, so its result is kept
        self._checked_edits: dict[int, Edit] = {}

    def read(self) -> dict[int, Mark]:
        marks = {position: self._as_mark(position, edit) for position, edit in self._edits().items()}
        return {position: mark for position, mark in marks.items() if mark != Mark()}

    def save(self, position: int, mark: Mark) -> None:
        """Changes the cells in which `mark` differs from the episode's row, and nothing else in the file."""
        edit = self._edits().get(position) or Edit(self._key(position))
        steps = ShownSteps.of(self._shown.episodes, position, self._recipe)
        old = self._as_mark(position, edit)
        is_cut_anew = (mark.start, mark.stop) not in ((old.start, old.stop), (None, None))
        if is_cut_anew:
            self._check_cut(steps, mark)
        cells = _changed_cells(steps, old, mark)
        if not cells:
            return
        target = self.path.resolve()  # a link stays one
        content = with_row(target, edit, cells, self._recipe.encoding)
        target.parent.mkdir(parents=True, exist_ok=True)
        with writing(self.path), atomic.replacing(target) as partial:
            partial.write_bytes(content)
            file = self._check(partial)  # a file that `convert` would refuse never takes its place
            if is_cut_anew and self._recipe.trim_idle:
                number = int(self._shown.episodes.numbers[position])
                marked = steps.in_source[mark.start : mark.stop]
                check_idle_cut(self._scanned, self._recipe, file, number, marked)
            if target.exists():
                partial.chmod(target.stat().st_mode)
            atomic.flush(partial)

    def _edits(self) -> dict[int, Edit]:
        if not self.path.exists() or not self.path.stat().st_size:
            return {}
        if _version(self.path) != self._checked_version:
            self._check(self.path)
        edits = self._checked_edits
        return {self._positions[number]: edit for number, edit in edits.items() if number in self._positions}

    def _check(self, path: Path) -> EditsFile:
        """Reads a file, and keeps its rows by the numbers of their episodes."""
        version = _version(path)
        try:
            file = read_edits(os.fspath(path), Account(), self._recipe.encoding)
            self._checked_edits = edits_by_number(file, self._scanned, Account())
        except DataError as error:
            error.file = str(self.path)
            raise
        self._checked_version = version
        return file

    def _key(self, position: int) -> int | str:
        """A name still means the same episode once more files have been recorded, unlike a number."""
        name = self._shown.episodes.names[position]
        if self._name_counts[name] == 1 and _PLAIN_NAME.fullmatch(name):
            return name
        return int(self._shown.episodes.numbers[position])

    def _as_mark(self, position: int, edit: Edit) -> Mark:
        if edit.start is None and edit.stop is None:
            return Mark(edit.drop, task=edit.task)
        steps = ShownSteps.of(self._shown.episodes, position, self._recipe)
        return Mark(edit.drop, steps.shown_start(edit.start), steps.shown_stop(edit.stop), edit.task)

    def _check_cut(self, steps: ShownSteps, mark: Mark) -> None:
        start = mark.start or 0
        stop = len(steps) if mark.stop is None else mark.stop
        if (start, stop) == (0, len(steps)):
            return
        require_time(self._shown, "--edits")
        if not 0 <= start < stop <= len(steps):
            raise UsageError(
                f"start {start} and stop {stop} do not fit an episode of {counted(len(steps), 'step')}.",
                "Keep at least one of its steps, or drop it.",
            )
        steps.check_start(start, stop)


def _version(path: Path) -> tuple[int, ...]:
    """It changes when the file is written, and stays when the file is renamed."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _changed_cells(steps: ShownSteps, old: Mark, new: Mark) -> dict[str, Cell]:
    task = (new.task or "").strip() or None
    cells: dict[str, Cell] = {}
    if new.drop != old.drop:
        cells["drop"] = new.drop or None
    if new.start != old.start:
        cells["start"] = steps.source_start(new.start)
    if new.stop != old.stop:
        cells["stop"] = steps.source_stop(new.stop)
    if task != old.task:
        cells["task"] = task
    return cells
