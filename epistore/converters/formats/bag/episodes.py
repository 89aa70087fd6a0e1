"""Where the episodes of a bag begin and end, and their tasks, as topics of markers and texts tell."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.assembly.keys.naming import STEP_LANGUAGE_KEYS
from epistore.converters.assembly.timed.streams import Span, Stream
from epistore.converters.formats.bag.messages import kind_of
from epistore.converters.formats.bag.messages.access import member, member_names
from epistore.converters.formats.bag.recording import Recording, Topic
from epistore.converters.formats.bag.topic_fields import find_topic, no_such_topic
from epistore.converters.formats.bag.topic_reader import decoded
from epistore.prep.alignment import SECOND, rate_of
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Source
from epistore.schemas.wording import listing

_STOP_WORDS = {"stop", "end", "done", "finish", "finished", "episode_end", "end_episode", "stop_episode"}
_BRISK_RATE = 5  # Hz: at such a rate, a second without a message is a pause


class Mark(NamedTuple):
    """A message of a topic that is no stream. Its value is None unless it is one text, flag or number."""

    time: int
    value: Any

    @property
    def is_stop(self) -> bool:
        return self.value is False or (isinstance(self.value, str) and self.value.lower() in _STOP_WORDS)


def spans_of(
    recording: Recording, streams: Sequence[Stream], lead: int, recipe: Recipe, account: Account
) -> list[Span]:
    """The episodes that `--split-topic` marks. `lead` is that of the streams' clock over log time."""
    if recipe.split_topic is None or not any(len(stream.times) for stream in streams):
        return [Span()]
    topic, path = _topic(recording, "--split-topic", recipe.split_topic)
    account.left_out.pop(topic.name, None)
    times = np.concatenate([stream.times for stream in streams])
    first, last = int(times.min()), int(times.max())
    spans = _spans(_marks(recording, topic, path, lead, recipe))
    spans = [span for span in spans if span.start <= last and span.stop > first]
    if not spans:
        cause = f"no message of {topic.name} starts an episode while the streams run."
        raise DataError(cause, "Name another topic in --split-topic.")
    outside = last - first - sum(min(span.stop, last) - max(span.start, first) for span in spans)
    if outside:
        account.note(f"{outside / SECOND:.3g} s lie outside the episodes that {topic.name} marks: left out.")
    return spans


def _spans(marks: Sequence[Mark]) -> list[Span]:
    """A repeated value starts no new episode if it is a number, or if the topic marks the ends too."""
    has_stops = any(mark.is_stop for mark in marks)
    spans: list[Span] = []
    running: Mark | None = None
    for mark in marks:
        is_number = isinstance(mark.value, int | float) and not isinstance(mark.value, bool)
        if running is not None and mark.value == running.value and (has_stops or is_number):
            continue
        if running is not None and mark.time > running.time:
            spans.append(Span(running.time, mark.time))
        running = None if mark.is_stop else mark
    if running is not None:
        spans.append(Span(running.time))
    return spans


def note_pauses(streams: Sequence[Stream], recipe: Recipe, account: Account) -> None:
    """A recorder that was paused between demonstrations leaves them all in one bag."""
    if recipe.split_gap is not None or recipe.split_topic is not None:
        return
    times = [np.sort(stream.times) for stream in streams if len(stream.times) > 1]
    if not any(rate_of(own) >= _BRISK_RATE for own in times):
        return
    if np.diff(np.sort(np.concatenate(times))).max() > SECOND:
        account.note("All chosen topics pause for over a second. --split-gap 1 starts a new episode there.")


def tasks_of(
    recording: Recording, source: Source, lead: int, recipe: Recipe, account: Account
) -> list[str | None]:
    """Each episode's task, from `--task-topic` or from a topic of texts with a name such as /task."""
    episodes = source.episodes
    if recipe.task_topic is not None:
        topic, path = _topic(recording, "--task-topic", recipe.task_topic)
    elif usual := [topic for topic in recording.topics.values() if _may_be_task(topic)]:
        topic, path = usual[0], ""
    else:
        return list(episodes.tasks)
    marks = _marks(recording, topic, path, lead, recipe)
    texts = [mark for mark in marks if isinstance(mark.value, str) and mark.value and not mark.is_stop]
    if not texts:
        if recipe.task_topic is not None:
            remedy = "Name a topic of texts, or the path of one in its messages, as in /topic.path."
            raise DataError(f"{topic.name} has no text that could be a task.", remedy)
        return list(episodes.tasks)
    account.left_out.pop(topic.name, None)
    account.note(f"The task is the text of {topic.name}.")
    tasks: list[str | None] = []
    previous_end = -(2**63)
    for episode, row in enumerate(episodes.ends.tolist()):
        start = source.attributes(episode)["start_time_ns"]
        end = start + round(source.read(["timestamp"], row - 1, row)["timestamp"][0] * SECOND)
        before = [text for text in texts if text.time <= start]
        during = [text.value for text in texts if start < text.time <= end]
        is_announced = bool(before) and (before[-1].time > previous_end or not during)
        said = list(dict.fromkeys([before[-1].value, *during] if is_announced else during))
        if len(said) > 1:
            account.warn(
                "ambiguous",
                f"{source.label}: the task changes within {episodes.names[episode]}: {listing(said, 3)}. "
                f"The first is taken. --split-topic {topic.name} makes an episode of each.",
            )
        tasks.append(said[0] if said else None)
        previous_end = end
    return tasks


def _may_be_task(topic: Topic) -> bool:
    is_named = topic.name.rpartition("/")[2].lower() in STEP_LANGUAGE_KEYS
    is_text = kind_of(topic.type) == "text" or topic.channels[0].encoding in ("json", "protobuf")
    return is_named and is_text and len(topic) > 0


def _topic(recording: Recording, option: str, name: str) -> tuple[Topic, str]:
    place = find_topic(recording, name)
    if place is None:
        raise no_such_topic(recording, option, name)
    return place


def _marks(recording: Recording, topic: Topic, path: str, lead: int, recipe: Recipe) -> list[Mark]:
    marks = []
    for time, message in zip(topic.times.tolist(), decoded(recording, topic, recipe), strict=True):
        for name in filter(None, path.split(".")):
            message = member(message, name)
            if message is None:
                raise DataError(f"a message of {topic.name} has no '{path}'.", "Check the path.")
        marks.append(Mark(time + lead, _value(message)))
    return sorted(marks, key=lambda mark: mark.time)


def _value(message: Any) -> Any:
    """That of a message with one member beside its stamp, such as a Bool or a String."""
    names = [name for name in member_names(message) or () if name not in ("header", "stamp", "timestamp")]
    value = member(message, names[0]) if len(names) == 1 else message
    if isinstance(value, str):
        return value.strip()
    return value if isinstance(value, int | float) else None
