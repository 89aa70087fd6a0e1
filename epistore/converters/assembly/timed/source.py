"""The episodes that the streams of one recording make. Values stay where they are until they are read."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from epistore.converters.assembly.agreement import no_usable_episodes
from epistore.converters.assembly.timed import reporting
from epistore.converters.assembly.timed.streams import Span, Stream
from epistore.converters.assembly.timed.timeline import Timeline, Track, cut_at_gaps, reference_of, timeline
from epistore.prep.alignment import SECOND, Picks, blend
from epistore.schemas.episodes import Episodes, pieces
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field
from epistore.schemas.packets import CodedFrame
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, Source

TIMESTAMP = "timestamp"


def timed_source(
    streams: Sequence[Stream],
    name: str,
    origin: Origin,
    account: Account,
    recipe: Recipe,
    spans: Sequence[Span] = (Span(),),
) -> Source:
    """Aligns streams as `--rate`, `--reference`, `--align`, `--max-age` and `--split-gap` say.

    Args:
        streams: The chosen streams, all on one clock. The caller has applied `--map`, `--keep` and `--drop`.
        name: The episode's name. Several episodes get their numbers after it.
        origin: The recording. Its metadata gains `fps`, and the rates and ages of the streams.
        account: Gets the notes and findings.
        recipe: The options.
        spans: The episodes, each with its task. The default is one, of everything.
    """
    _check_fields(streams, origin.path)
    tracks = [Track.of(stream) for stream in streams]
    reference = reference_of(tracks, recipe)
    if recipe.split_gap is not None:
        spans = cut_at_gaps(spans, tracks, recipe.split_gap)
    names = [name] if len(spans) == 1 else [f"{name}_{number}" for number in range(len(spans))]
    timelines: dict[int, Timeline] = {}
    for number, span in enumerate(spans):
        try:
            timelines[number] = timeline([track.within(span) for track in tracks], reference, recipe)
        except DataError as error:
            if len(spans) == 1:
                raise error.at(file=origin.path) from None
            error.flags = ["--skip-bad"]
            account.skip_or_raise(error.at(file=origin.path, episode=names[number]), recipe)
    if not timelines:
        raise no_usable_episodes(account, origin.path)
    for number in timelines:
        inside = [track.within(spans[number]) for track in tracks]
        reporting.warn_of_short_overlap(inside, f"{origin.path}, episode {names[number]}", account)
    kept = list(timelines.values())
    episodes = Episodes.of(
        [len(own.rows) for own in kept],
        [names[number] for number in timelines],
        tasks=[spans[number].task for number in timelines],
    ).replace(numbers=np.array(list(timelines)), numbered=len(spans))
    rows = f"{recipe.rate:g} a second" if reference is None else f"the messages of {reference.name}"
    account.note(f"The streams are aligned by time (--align {recipe.align}). The rows are {rows}.")
    reporting.warn_of_disorder(streams, origin.path, account)
    account.findings += reporting.stale(streams, kept, episodes, recipe.max_age)
    metadata: dict[str, Any] = {reporting.MEASURES: reporting.measures(tracks, kept)}
    if fps := recipe.rate or reporting.nominal_rate(np.concatenate([own.rows for own in kept])):
        metadata["fps"] = fps
    origin = msgspec.structs.replace(origin, metadata=origin.metadata | metadata)
    return _TimedSource(streams, kept, episodes, origin, account)


def _check_fields(streams: Sequence[Stream], file: str) -> None:
    if not streams:
        raise DataError("no stream is left to make rows of.", "Check --map, --keep and --drop.", file=file)
    owners = {TIMESTAMP: "the rows' times"}
    for stream in streams:
        name = stream.field.name
        if name in owners:
            cause = f"{owners[name]} and {stream.name} would both become '{name}'."
            raise DataError(cause, "Give each a field of its own with --map.", file=file)
        owners[name] = stream.name


class _TimedSource(Source):
    def __init__(
        self,
        streams: Sequence[Stream],
        timelines: Sequence[Timeline],
        episodes: Episodes,
        origin: Origin,
        account: Account,
    ) -> None:
        self._streams = {stream.field.name: stream for stream in streams}
        self._timelines = timelines
        self.fields = {stream.field.name: stream.field for stream in streams}
        self.fields[TIMESTAMP] = Field.of(TIMESTAMP, "float64", ())
        self.episodes, self.origins, self.account = episodes, [origin], account

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        parts = list(pieces(self.episodes.ends, start, stop))
        return {
            name: self.fields[name].concatenate([self._rows(name, *part) for part in parts]) for name in names
        }

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        stream, frames = self._streams[name], []
        for part in pieces(self.episodes.ends, start, stop):
            with self._picks(name, *part) as picks:
                frames += stream.values.read_jpeg(stream.field, picks.messages)
        return frames

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        stream, frames = self._streams[name], []
        for part in pieces(self.episodes.ends, start, stop):
            with self._picks(name, *part) as picks:
                frames += stream.values.read_packets(stream.field, picks.messages)
        return frames

    def attributes(self, episode: int) -> dict[str, Any]:
        return {"start_time_ns": int(self._timelines[episode].rows[0])}

    def close(self) -> None:
        for stream in self._streams.values():
            stream.values.close()

    def _rows(self, name: str, episode: int, first: int, end: int) -> Array:
        if name == TIMESTAMP:
            rows = self._timelines[episode].rows
            return np.asarray((rows[first:end] - rows[0]) / SECOND)
        stream = self._streams[name]
        with self._picks(name, episode, first, end) as picks:
            values = stream.values.read(stream.field, picks.messages)
            if picks.following is None or picks.weights is None:
                return values
            following = stream.values.read(stream.field, picks.following)
            return blend(values, following, picks.weights, stream.quaternions)

    @contextlib.contextmanager
    def _picks(self, name: str, episode: int, first: int, end: int) -> Iterator[Picks]:
        """The picks of some steps. An error in the block gets its place."""
        messages, following, weights = self._timelines[episode].picks[name]
        steps = slice(first, end)
        try:
            if following is None or weights is None:
                yield Picks(messages[steps])
            else:
                yield Picks(messages[steps], following[steps], weights[steps])
        except DataError as error:
            raise error.at(file=self.label, episode=self.episodes.names[episode], field=name) from None
