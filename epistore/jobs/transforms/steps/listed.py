"""Applying the rows of an edits file."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from epistore.jobs.transforms.base import Forwarding
from epistore.jobs.transforms.episodes.filters import leave_out
from epistore.jobs.transforms.episodes.splits import move_to_splits
from epistore.jobs.transforms.steps.base import require_time
from epistore.jobs.transforms.steps.cut import Cut
from epistore.jobs.transforms.steps.tasks import Retasked
from epistore.schemas.edits import Edit, EditsFile
from epistore.schemas.errors import DataError
from epistore.schemas.source import Account, Source
from epistore.schemas.wording import choices, counted, listing


@dataclass(frozen=True)
class ApplyEdits:
    """`--edits`. Rows are checked against `scanned`, so that one may name an episode that a filter took."""

    file: EditsFile
    scanned: Source

    def __call__(self, source: Source) -> Source:
        source = Forwarding(source)
        try:
            edits = edits_by_number(self.file, self.scanned, source.account)
            source = _drop(source, _by_position(source, edits))
        except DataError as error:
            raise error.at(file=self.file.path) from None
        rest = _by_position(source, edits)
        source = _cut(source, rest)
        if tasks := {episode: edit.task for episode, edit in rest.items() if edit.task}:
            source = Retasked(source, tasks)
            source.account.note(f"--edits sets the task of {counted(len(tasks), 'episode')}.")
        if splits := {episode: edit.split for episode, edit in rest.items() if edit.split}:
            source = move_to_splits(source, splits)
        if not any(note.startswith("--edits") for note in source.account.notes):
            source.account.note("--edits changes no episode.")
        return source


def edits_by_number(file: EditsFile, scanned: Source, account: Account) -> dict[int, Edit]:
    """Each row under the number of its episode, once it has been checked against that episode."""
    episodes = scanned.episodes
    lengths = dict(zip(episodes.numbers.tolist(), episodes.lengths.tolist(), strict=True))
    named = defaultdict(list)
    for name, own in zip(episodes.names, episodes.numbers.tolist(), strict=True):
        named[name].append(own)
    edits: dict[int, Edit] = {}
    for edit in file.rows:
        number = _number(edit, file, scanned, named, account)
        if number is None or number not in lengths:  # --skip-bad has left it out
            continue
        if number in edits:
            cause = f"episode {edit.episode} has a row already, in line {edits[number].line}."
            raise DataError(cause, "Put all its changes in one row.", line=edit.line)
        _check_range(edit, lengths[number])
        edits[number] = edit
    return edits


def _number(
    edit: Edit, file: EditsFile, scanned: Source, named: Mapping[str, list[int]], account: Account
) -> int | None:
    name, count = str(edit.episode), scanned.episodes.numbered
    numbers = named.get(name, [])
    if isinstance(edit.episode, int) and edit.episode < count:
        if numbers and numbers != [edit.episode]:
            account.warn(
                "ambiguous",
                f"{file.path}, line {edit.line}: {name} is taken as a number, "
                f"though it is also the name of episode {numbers[0]}.",
            )
        return edit.episode
    if len(numbers) > 1:
        cause = f"episodes {listing(numbers)} are all named '{name}'."
        raise DataError(cause, "Give the number of the one that is meant.", line=edit.line)
    if numbers:
        return numbers[0]
    if any(skipped.episode == name for skipped in scanned.account.skipped):
        return None
    remedy = f"The numbers are 0 to {count - 1}. {choices(name, list(named)[:1000])}"
    raise DataError(f"there is no episode '{name}'.", remedy, line=edit.line)


def _check_range(edit: Edit, length: int) -> None:
    start, stop = edit.start or 0, length if edit.stop is None else edit.stop
    if stop > length or (start and start >= length):
        given = f"stop is {stop}" if stop > length else f"start is {start}"
        cause = f"{given}, but episode {edit.episode} has {counted(length, 'step')}."
        raise DataError(cause, "Steps count from 0. Leave stop empty for the end.", line=edit.line)
    if start >= stop and length and not edit.drop:
        cause = f"start {start} and stop {stop} leave no step of episode {edit.episode}."
        raise DataError(
            cause, "stop is the step after the last to keep. To keep none, mark drop.", line=edit.line
        )


def _by_position(source: Source, edits: Mapping[int, Edit]) -> dict[int, Edit]:
    numbers = source.episodes.numbers.tolist()
    return {episode: edits[number] for episode, number in enumerate(numbers) if number in edits}


def _drop(source: Source, edits: Mapping[int, Edit]) -> Source:
    dropped = [episode for episode, edit in edits.items() if edit.drop]
    if not dropped:
        return source
    try:
        return leave_out(source, "--edits", np.isin(np.arange(len(source.episodes)), dropped))
    except DataError as error:
        raise error.at(line=edits[dropped[-1]].line) from None


def _cut(source: Source, edits: Mapping[int, Edit]) -> Source:
    lengths = source.episodes.lengths
    firsts, stops = np.zeros_like(lengths), lengths.copy()
    for episode, edit in edits.items():
        firsts[episode] = edit.start or 0
        stops[episode] = edit.stop or lengths[episode]
    if np.array_equal(stops - firsts, lengths):
        return source
    require_time(source, "--edits")
    result = Cut(source, firsts, stops)
    result.account.note(f"--edits {result.outcome}.")
    return result
