"""The rows of one episode: when they are, and which message of each stream they take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from epistore.converters.assembly.timed.streams import Span, Stream
from epistore.prep import alignment
from epistore.prep.alignment import SECOND, Picks
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.fields import Ints, short_name
from epistore.schemas.recipe import Recipe
from epistore.schemas.wording import choices

MAX_TICKS = 20_000_000  # in one episode


class Track(NamedTuple):
    """Messages of a stream in the order of their times. `places` are theirs in the stream."""

    stream: Stream
    times: Ints
    places: Ints

    @classmethod
    def of(cls, stream: Stream) -> "Track":
        order = np.argsort(stream.times, kind="stable")
        return cls(stream, stream.times[order], order)

    def within(self, span: Span) -> "Track":
        """A command that is not sent again in the span still holds."""
        first, stop = np.searchsorted(self.times, [span.start, span.stop]).tolist()
        if first == stop and first > 0 and not self.stream.is_observation:
            first -= 1
        return Track(self.stream, self.times[first:stop], self.places[first:stop])


@dataclass(frozen=True, eq=False)
class Timeline:
    """One episode.

    Attributes:
        rows: The time of each row, in nanoseconds.
        picks: By field, the messages of the rows, as places in the stream.
    """

    rows: Ints
    picks: dict[str, Picks]

    def ages(self, stream: Stream) -> Ints:
        """How far each row is from the message that it takes, in nanoseconds."""
        taken = stream.times[self.picks[stream.field.name].messages]
        ages: Ints = np.abs(self.rows - taken)
        return ages


def reference_of(tracks: Sequence[Track], recipe: Recipe) -> Stream | None:
    """The stream whose messages are the rows, or None if they are the ticks of `--rate`."""
    if recipe.rate is not None:
        return None
    if recipe.reference is not None:
        return _named(recipe.reference, [track.stream for track in tracks])
    observations = [track for track in tracks if track.stream.is_observation]
    cameras = [track for track in observations if track.stream.field.kind == "image"]
    return min(cameras or observations or tracks, key=lambda track: alignment.rate_of(track.times)).stream


def _named(name: str, streams: Sequence[Stream]) -> Stream:
    for stream in streams:
        field = stream.field
        if name.strip("/") in (stream.name.strip("/"), field.name, short_name(field.name), field.source_name):
            return stream
    known = list(dict.fromkeys(stream.name for stream in streams))
    raise UsageError(
        f"--reference names '{name}', which is none of the chosen streams.", choices(name, known)
    )


def cut_at_gaps(spans: Sequence[Span], tracks: Sequence[Track], seconds: float) -> list[Span]:
    """The spans, each cut where all streams pause for longer than `seconds`."""
    pieces = []
    for span in spans:
        inside = [track.times[(track.times >= span.start) & (track.times < span.stop)] for track in tracks]
        cuts = alignment.resumptions(inside, round(seconds * SECOND)).tolist()
        bounds = zip([span.start, *cuts], [*cuts, span.stop], strict=True)
        pieces += [Span(start, stop, span.task) for start, stop in bounds]
    return pieces


def timeline(tracks: Sequence[Track], reference: Stream | None, recipe: Recipe) -> Timeline:
    """Aligns the messages of one episode."""
    start, stop = _overlap(tracks)
    own: Ints | None = None
    if reference is None:
        assert recipe.rate is not None
        rows = _ticks(start, stop, recipe.rate)
    else:
        lead = next(track for track in tracks if track.stream is reference)
        inside = (lead.times >= start) & (lead.times <= stop)
        rows, own = lead.times[inside], lead.places[inside]
        if not len(rows):
            cause = f"{reference.name} has no message in the time that all streams cover."
            raise DataError(cause, "Choose the rows with --rate or --reference.", details=_extents(tracks))
    picks = {}
    for track in tracks:
        is_reference = reference is not None and np.array_equal(track.stream.times, reference.times)
        if own is not None and is_reference:  # so that messages with one time each keep their row
            picks[track.stream.field.name] = Picks(own)
        else:
            picks[track.stream.field.name] = _pick(track, rows, recipe.align)
    return Timeline(rows, picks)


def _overlap(tracks: Sequence[Track]) -> tuple[int, int]:
    """From the latest first message to the earliest last one of the observations."""
    for track in tracks:
        if not len(track.times):
            name = track.stream.field.name
            remedy = f"Leave out the stream with --drop {name}, or the episode with --skip-bad."
            raise DataError(f"{track.stream.name} has no messages.", remedy)
    start = max(int(track.times[0]) for track in tracks)
    ends = [int(track.times[-1]) for track in tracks if track.stream.is_observation]
    stop = min(ends) if ends else max(int(track.times[-1]) for track in tracks)
    first = min(int(track.times[0]) for track in tracks)
    if stop < start or stop - first >= 2**63:
        raise DataError(
            "its streams have no time in common.",
            "Check that they use one clock, or leave out the stream that is apart with --drop.",
            details=_extents(tracks),
            flags=_dropping_those_apart(tracks),
        )
    return start, stop


def _dropping_those_apart(tracks: Sequence[Track]) -> list[str]:
    """A flag that keeps the most streams that run at one time. The action is never given up."""

    def running_at(time: int) -> list[Track]:
        begun = [track for track in tracks if track.times[0] <= time]
        return [track for track in begun if track.times[-1] >= time or not track.stream.is_observation]

    groups = [running_at(track.times[0]) for track in tracks]
    best = max(groups, key=lambda group: (len(group), sum(len(track.times) for track in group)))
    kept = {track.stream.field.name for track in best}
    apart = [track.stream for track in tracks if track.stream.field.name not in kept]
    keeps_observation = any(track.stream.is_observation for track in best)
    if apart and keeps_observation and all(stream.is_observation for stream in apart):
        return ["--drop", ",".join(stream.field.name for stream in apart)]
    return []


def _extents(tracks: Sequence[Track]) -> list[str]:
    extents = {track.stream.name: track.times[[0, -1]] / SECOND for track in tracks}
    return [f"{name}: {first:.3f} s to {last:.3f} s" for name, (first, last) in extents.items()]


def _ticks(start: int, stop: int, rate: float) -> Ints:
    if (stop - start) / SECOND * rate > MAX_TICKS:
        raise DataError(
            f"--rate {rate:g} over {(stop - start) / SECOND:,.1f} s makes more than {MAX_TICKS:,} rows, "
            "which is the limit for an episode.",
            "Lower the rate, or cut the recording at its pauses with --split-gap.",
        )
    return alignment.ticks(start, stop, rate)


def _pick(track: Track, rows: Ints, mode: alignment.Mode) -> Picks:
    if mode == "linear" and not track.stream.can_blend:
        mode = "hold"
    messages, following, weights = alignment.pick(track.times, rows, mode)
    return Picks(track.places[messages], None if following is None else track.places[following], weights)
