"""What the user should know of an alignment: the streams' rates and ages, and what is suspect."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from epistore.converters.assembly.timed.streams import Stream
from epistore.converters.assembly.timed.timeline import Timeline, Track
from epistore.prep.alignment import SECOND, rate_of
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Ints
from epistore.schemas.findings import Finding
from epistore.schemas.source import Account, Origin
from epistore.schemas.wording import counted

MEASURES = "aligned_streams"  # the key in an origin's metadata


def measures(tracks: Sequence[Track], timelines: Sequence[Timeline]) -> dict[str, dict[str, Any]]:
    """By stream, its messages a second, and its median and worst age in seconds."""
    result = {}
    for track in {track.stream.name: track for track in tracks}.values():
        ages = np.concatenate([timeline.ages(track.stream) for timeline in timelines])
        result[track.stream.name] = {
            "rate": round(rate_of(track.times), 3),
            "median_age": float(np.median(ages)) / SECOND,
            "worst_age": int(ages.max()) / SECOND,
        }
    return result


def summary(origins: Sequence[Origin]) -> Iterator[str]:
    """A sentence on each stream. Over several recordings, the rate and the age are medians of theirs."""
    by_stream: dict[str, list[dict[str, Any]]] = {}
    for origin in origins:
        for name, measured in origin.metadata.get(MEASURES, {}).items():
            by_stream.setdefault(name, []).append(measured)
    for name, recordings in by_stream.items():
        rate = np.median([own["rate"] for own in recordings])
        median = np.median([own["median_age"] for own in recordings])
        worst = max(own["worst_age"] for own in recordings)
        yield f"{name}: {rate:.4g} Hz, median age {1000 * median:,.1f} ms, worst age {1000 * worst:,.1f} ms."


def nominal_rate(times: Ints) -> float:
    """The rate that a recorder was set to, so that recordings with a little jitter agree on it."""
    rate = rate_of(times)
    return float(round(rate)) if abs(rate - round(rate)) <= rate / 100 else float(f"{rate:.3g}")


def stale(
    streams: Sequence[Stream], timelines: Sequence[Timeline], episodes: Episodes, max_age: float
) -> Iterator[Finding]:
    """A finding for each episode and stream with observations older than `max_age` seconds."""
    observations = {stream.name: stream for stream in reversed(streams) if stream.is_observation}
    for episode, timeline in enumerate(timelines):
        for stream in reversed(observations.values()):
            ages = timeline.ages(stream)
            steps = np.flatnonzero(ages > round(max_age * SECOND))
            if len(steps):
                what = (
                    f"has {counted(len(steps), 'step')} at which {stream.name} is older than {max_age:g} s, "
                    f"from step {steps[0]} on. The worst age is {ages.max() / SECOND:.3g} s."
                )
                yield Finding.at("stale", episodes, episode, what, stream.field.name, int(steps[0]))


def warn_of_disorder(streams: Sequence[Stream], file: str, account: Account) -> None:
    """Times that go back are sorted, which suits late messages but not a clock that was reset."""
    for stream in {stream.name: stream for stream in streams}.values():
        back = np.flatnonzero(stream.times[1:] < stream.times[:-1]) + 1
        if len(back):
            worst = (stream.times[back - 1] - stream.times[back]).max() / SECOND
            account.warn(
                "odd_rows",
                f"{file}: the time of {stream.name} goes back at {counted(len(back), 'message')}, first at "
                f"message {back[0]}, by up to {worst:.3g} s. They are taken in the order of their times.",
            )


def warn_of_short_overlap(tracks: Sequence[Track], place: str, account: Account) -> None:
    """One stream that starts late or stops early must not take most of an episode with it unnoticed."""
    observations = [track for track in tracks if track.stream.is_observation]
    if not observations:
        return
    latest = max(tracks, key=lambda track: track.times[0])
    earliest = min(observations, key=lambda track: track.times[-1])
    covered = (earliest.times[-1] - latest.times[0]) / SECOND
    longest = max(track.times[-1] - track.times[0] for track in observations) / SECOND
    if longest - covered > max(covered, 1):
        account.warn(
            "left_out",
            f"{place}: the rows cover only {covered:.3g} s of {longest:.3g} s, from the first message of "
            f"{latest.stream.name} to the last of {earliest.stream.name}. --drop leaves a stream out.",
        )
