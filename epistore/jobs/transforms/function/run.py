"""Calling the function once for each episode, on all cores where it can be pickled."""

import pickle
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.assembly.spool import Spool
from epistore.jobs.executors.local import Executor
from epistore.jobs.executors.parts import map_parts
from epistore.jobs.transforms.columns.groups import regrouped
from epistore.jobs.transforms.function.episode import EditableEpisode
from epistore.jobs.transforms.function.results import Result, record
from epistore.jobs.transforms.function.source import Transformed
from epistore.jobs.transforms.steps.tasks import Retasked
from epistore.schemas.errors import DataError, EpistoreError, UsageError
from epistore.schemas.fields import Array, next_name
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing

Function = Callable[[Any], Any]
_BATCHES_A_WORKER = 16
_MOST_IN_BATCH = 1 << 12  # episodes
_MOST_CALLS = 3


class _Batch(NamedTuple):
    episodes: range
    first_row: int


@dataclass(frozen=True)
class RunFunction:
    """`transform=`: what the function changed waits in `scratch`, and the rest is read from the source."""

    function: Function
    executor: Executor
    scratch: Path
    progress: Progress

    def __call__(self, source: Source) -> Source:
        count = len(source.episodes)
        size = max(1, min(_MOST_IN_BATCH, count // (self.executor.workers * _BATCHES_A_WORKER)))
        batches = [range(first, min(first + size, count)) for first in range(0, count, size)]
        portable = _Portable.of(self.function)
        executor = self.executor if portable else Executor(1)
        executor.expect(len(batches))
        self.progress.start("Transforming", count, "episodes")
        shared = (portable or self.function, self.scratch)
        tasks = [(own, _Batch(own, int(source.episodes.starts[own.start]))) for own in batches]
        done = map_parts(executor, _run, shared, source, tasks, self.scratch, self._advance)
        results = [result for batch in done for result in batch]
        if not results:
            raise UsageError(
                "transform= leaves no episode.", "Have it return the episodes to keep.", leaves_nothing=True
            )
        transformed = Transformed(source, results)
        _tell_changes(source, transformed, results)
        texts = {place: own.words["task"] for place, own in enumerate(results) if "task" in own.words}
        if not texts:
            return transformed
        transformed.account.note(f"transform= sets the task of {counted(len(texts), 'episode')}.")
        return Retasked(transformed, texts)

    def _advance(self, batch: _Batch, _: object) -> None:
        self.progress.advance(len(batch.episodes))


@dataclass(frozen=True)
class _Portable:
    """A function that reaches workers even from a script or a notebook, which they cannot import."""

    function: Function
    data: bytes

    @classmethod
    def of(cls, function: Function) -> "_Portable | None":
        """None for a lambda or a closure, which may count on the caller's variables."""
        import cloudpickle

        try:
            pickle.dumps(function)
            return cls(function, cloudpickle.dumps(function))
        except Exception:  # an object's own pickling may raise anything
            return None

    def __call__(self, episode: Any) -> Any:
        return self.function(episode)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.data,)


def _run(shared: tuple[Function, Path], source: Source, batch: _Batch) -> list[Result]:
    function, scratch = shared
    spool, results = Spool(scratch), []
    for place in range(len(source.episodes)):
        given = EditableEpisode(source, place, batch.episodes.start, batch.first_row)
        try:
            results += [record(own, given, source, spool) for own in _returned(function, given)]
        except EpistoreError as error:
            error.at(file=given.source, episode=source.episodes.title(place))
            raise
    return [result.counted_from(batch.episodes.start, batch.first_row) for result in results]


def _returned(function: Function, given: EditableEpisode) -> Iterator[Mapping[str, Any]]:
    """A fault in the function is no bad data, so `skip_bad` does not get past it."""
    try:
        returned = function(given)
        is_several = isinstance(returned, Iterable) and not isinstance(returned, Mapping | str | np.ndarray)
        for episode in returned if is_several else [returned]:
            if isinstance(episode, Mapping):
                yield episode
            elif episode is not None:
                cause = f"transform= returned a value of type {type(episode).__name__}."
                raise UsageError(cause, "Return a mapping of fields, a list of such, or None.")
    except (DataError, UsageError):
        raise
    except Exception as error:
        cause = f"transform= raised {type(error).__name__}: {error}"
        remedy = "Mend the function, or have it return None for this episode."
        raise UsageError(cause, remedy, details=_calls(error)) from error


def _calls(error: Exception) -> list[str]:
    """The caller's lines that led to an error, as text, since a traceback does not leave a worker."""
    package = str(Path(__file__).parents[3])
    calls = [
        call for call in traceback.extract_tb(error.__traceback__) if not call.filename.startswith(package)
    ]
    return [f"In {call.name}: {call.filename}, line {call.lineno}" for call in calls[:_MOST_CALLS]]


def _skips_evenly(rows: range | Array | None) -> bool:
    if rows is None or len(rows) < 3:
        return False
    gaps = np.diff(rows)
    return bool(gaps[0] > 1 and (gaps == gaps[0]).all())


def _tell_changes(source: Source, result: Source, results: list[Result]) -> None:
    """Brings the notes, the findings and the groups of columns up to date."""
    account, before, after = result.account, source.episodes, result.episodes
    account.note(
        f"transform= makes {counted(len(after), 'episode')} and {counted(after.steps, 'step')} "
        f"of {len(before):,} and {before.steps:,}."
    )
    rewritten = {name for own in results for name, column in own.columns.items() if column.entry}
    changed = [name for name in result.fields if name in rewritten and name in source.fields]
    added = [name for name in result.fields if name not in source.fields]
    dropped = [name for name in source.fields if name not in result.fields]
    for verb, names in (("rewrites", changed), ("adds", added), ("drops", dropped)):
        if names:
            account.note(f"transform= {verb} {listing(names, 16)}.")
    for name in changed:
        if next_name(name) in result.fields and next_name(name) not in rewritten:
            message = f"transform= changes {name} but not {next_name(name)}. Change both alike, or drop that."
            account.warn("ambiguous", message)
        elif name in before.finals and next_name(name) not in result.fields:
            account.note(f"Where transform= rewrites {name}, its final observation is left out.")
    if any(_skips_evenly(own.shown) for own in results):
        account.warn("ambiguous", "transform= thins steps out, but fps stays. --resample lowers both.")
    gone = set(before.numbers.tolist()) - set(after.numbers.tolist())
    account.findings = [finding for finding in account.findings if finding.episode not in gone]
    for name, field in source.fields.items():
        now = result.fields.get(name)
        if now is None or (now.shape, now.columns) != (field.shape, field.columns):
            result.origins = [regrouped(origin, field, []) for origin in result.origins]
