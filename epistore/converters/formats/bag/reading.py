"""One pass over the messages of the chosen topics, which gives their streams."""

import contextlib
import dataclasses
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from epistore.converters.assembly.spool import Spool
from epistore.converters.assembly.timed.streams import Stream
from epistore.converters.containers.values import dtype_name
from epistore.converters.formats.bag import messages
from epistore.converters.formats.bag.decoding import Decoder, decoder_of
from epistore.converters.formats.bag.recording import Recording, Topic
from epistore.converters.formats.bag.topic_fields import HOW_TO_MAP, Choice
from epistore.converters.formats.bag.values import Frames, Spooled
from epistore.prep.alignment import SECOND
from epistore.schemas.errors import DataError, EpistoreError, UsageError
from epistore.schemas.fields import Field, role_of
from epistore.schemas.findings import Skipped
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, ScanContext
from epistore.schemas.wording import counted, listing


def read_streams(
    recording: Recording, choices: Sequence[Choice], context: ScanContext, account: Account, file: str
) -> tuple[list[Stream], int]:
    """The streams, and by how many nanoseconds their clock is ahead of log time."""
    recipe = context.recipe
    by_topic: dict[Topic, list[Choice]] = {}
    for choice in choices:
        by_topic.setdefault(choice.topic, []).append(choice)
    readers = []
    for topic, own in by_topic.items():
        reader = _TopicReader(topic, own, recipe, account)
        if reader.begin(recording):
            readers.append(reader)
    for place, message, data in recording.messages([reader.topic for reader in readers]):
        readers[place].add(message, data)
    spool = Spool(context.scratch)
    streams = [stream for reader in readers for stream in reader.finish(spool, file)]
    if not streams and (reasons := [found.message for found in account.findings if found.kind == "left_out"]):
        raise DataError("none of its topics makes a field.", HOW_TO_MAP, details=reasons)
    streams = _with_distinct_action_columns(streams)
    _warn_of_skew(readers, recipe, account, file)
    leads = [np.array(reader.leads) for reader in readers if reader.leads and recipe.clock == "header"]
    return streams, int(np.median(np.concatenate(leads))) if leads else 0


def _with_distinct_action_columns(streams: list[Stream]) -> list[Stream]:
    """Two arms call their joints alike, so their columns begin with the names of the action's parts."""
    parts = [stream for stream in streams if stream.field.name.startswith("action/")]
    columns = [column for part in parts for column in part.field.columns or ()]
    if len(set(columns)) == len(columns):
        return streams
    renamed = []
    for stream in streams:
        field = stream.field
        if field.name.startswith("action/") and field.columns:
            prefix = field.name.removeprefix("action/")
            field = field.replace(columns=tuple(f"{prefix}.{column}" for column in field.columns))
        renamed.append(dataclasses.replace(stream, field=field))
    return renamed


def decoded(recording: Recording, topic: Topic, recipe: Recipe) -> Iterator[Any]:
    """Each message of a topic that is no stream, such as one of markers."""
    try:
        for _, message, data in recording.messages([topic]):
            yield decoder_of(topic.channel_of(message), recipe.msg_dir)(data)
    except DataError as error:
        raise error.at(field=topic.name) from None


class _TopicReader:
    """Decodes each message of a topic once, for all the fields that come from it."""

    def __init__(self, topic: Topic, choices: list[Choice], recipe: Recipe, account: Account) -> None:
        self.topic, self._choices, self._recipe, self._account = topic, choices, recipe, account
        self.leads = array("q")  # of each stamp over its log time
        self._decoders: list[Decoder] = []
        self._series: list[messages.SeriesReader] = []
        self._camera = messages.Camera() if messages.kind_of(topic.type) == "camera" else None
        self._frames, self._frame_times = array("q"), array("q")
        self._undecoded = 0
        self._is_abandoned = False

    def begin(self, recording: Recording) -> bool:
        """Returns whether any field is wanted of the topic."""
        if not any(self._is_wanted(choice) or self._has_parts(choice) for choice in self._choices):
            return False
        try:
            self._check_topic()
            self._decoders = [decoder_of(channel, self._recipe.msg_dir) for channel in self.topic.channels]
            parts = [part for choice in self._choices for part in self._parts(choice)]
            self._choices = list(filter(self._is_wanted, parts))
            if self._camera is None:
                self._series = [self._series_reader(choice, recording) for choice in self._choices]
        except DataError as error:
            self._fail(error)
        return bool(self._choices) and not self._is_abandoned

    def add(self, number: int, data: memoryview) -> None:
        if self._is_abandoned:
            return
        try:
            message = self._decode(number, data)
            if message is None:
                return
            time = self._time(number, message)
            for series in self._series:
                series.add(time, message)
            if self._camera is not None and self._camera.add(message) is not None:
                self._frames.append(number)
                self._frame_times.append(time)
        except (DataError, UsageError) as error:
            self._fail(error.at(row=number))

    def finish(self, spool: Spool, file: str) -> list[Stream]:
        if self._is_abandoned:
            return []
        if self._undecoded:
            reason = f"{self.topic.name} has {counted(self._undecoded, 'message')} that cannot be decoded."
            self._account.skipped.append(Skipped(file, None, f"{reason} The others are kept."))
        try:
            if self._camera is not None:
                return [self._camera_stream(choice, self._camera) for choice in self._choices]
            pairs = zip(self._choices, self._series, strict=True)
            return [self._stream(choice, series.finish(), spool, file) for choice, series in pairs]
        except (DataError, UsageError) as error:
            self._fail(error)
            return []

    def _is_wanted(self, choice: Choice) -> bool:
        if self._recipe.needs(choice.field, choice.source_name):
            return True
        self._account.left_out[choice.field] = choice.source_name
        return False

    def _has_parts(self, choice: Choice) -> bool:
        """Whether `--keep` may name a part of a topic that it does not name, such as its velocity."""
        return choice.path is None and any(name.startswith(f"{choice.field}_") for name in self._recipe.keep)

    def _check_topic(self) -> None:
        if not len(self.topic):
            raise DataError("the topic has no messages.", "Leave it out of --map.")
        if len(types := {channel.type for channel in self.topic.channels}) > 1:
            raise DataError(f"the topic has several types: {listing(sorted(types))}.", "Leave it out.")
        if self._camera is not None and any(choice.path for choice in self._choices):
            raise DataError("a camera is taken whole.", "Name the topic without a path in --map.")

    def _parts(self, choice: Choice) -> list[Choice]:
        if choice.path is not None or self._camera is not None:
            return [choice]
        paths = [""]
        with contextlib.suppress(DataError):  # it comes again in `add`, with its place
            paths = messages.parts_of(self.topic.type, self._decode(0, self.topic.fetch(0)[1], strictly=True))
        return [
            choice._replace(path=path, field=f"{choice.field}_{path}" if path else choice.field)
            for path in paths
        ]

    def _series_reader(self, choice: Choice, recording: Recording) -> messages.SeriesReader:
        by_header = self._recipe.clock == "header"
        reader = messages.series_reader(self.topic.type, choice.path or "", by_header=by_header)
        static = recording.topics.get(f"{self.topic.name}_static")
        if isinstance(reader, messages.TransformReader) and static is not None:
            for message in decoded(recording, static, self._recipe):
                reader.add_static(message)
            self._account.left_out.pop(static.name, None)
        return reader

    def _decode(self, number: int, data: memoryview, strictly: bool = False) -> Any:
        """None for a message that `--skip-bad` passes over. Frames of video depend on each other."""
        channel = self.topic.places["channel"][number] if len(self._decoders) > 1 else 0
        try:
            return self._decoders[channel](data)
        except DataError as error:
            if strictly or self._camera is not None:
                raise
            if not self._recipe.skip_bad:
                if number:  # those before it were sound
                    error.remedy, error.flags = "Pass over such messages with --skip-bad.", ["--skip-bad"]
                raise
            self._undecoded += 1
            if self._undecoded == len(self.topic):
                raise
            return None

    def _time(self, number: int, message: Any) -> int:
        logged, stamp = int(self.topic.times[number]), messages.stamp_of(message)
        if stamp is not None and abs(stamp) < 2**62 and 0 <= logged < 2**62:
            self.leads.append(stamp - logged)
            return stamp if self._recipe.clock == "header" else logged
        if self._recipe.clock == "header":
            raise DataError(
                "the message has no stamp, which --clock header needs.",
                "Use the recorder's times, or leave the topic out.",
                flags=["--clock", "log"],
            )
        return logged

    def _camera_stream(self, choice: Choice, camera: messages.Camera) -> Stream:
        field = camera.field(choice.field).replace(source_name=choice.source_name)
        for note in camera.notes:
            self._account.note(f"{self.topic.name} {note}")
        frames = Frames(camera, self.topic, np.array(self._frames, np.int64), self._recipe.msg_dir)
        return Stream(self.topic.name, field, np.array(self._frame_times, np.int64), frames)

    def _stream(self, choice: Choice, series: messages.Series, spool: Spool, file: str) -> Stream:
        values, columns = series.values, series.columns
        if role_of(choice.field) in ("reward", "done") and values.shape[1:] == (1,):
            values, columns = values[:, 0], None
        dtype = dtype_name(values)
        field = Field.of(
            choice.field, dtype, values.shape[1:], columns=columns, source_name=choice.source_name
        )
        for note in series.notes:
            self._account.note(f"{choice.source_name} {note}")
        if field.role == "observation" and series.longest_hold > self._recipe.max_age * SECOND:
            age = f"{series.longest_hold / SECOND:.3g} s"
            self._account.warn("stale", f"{file}: some columns of {choice.source_name} are up to {age} old.")
        return Stream(self.topic.name, field, series.times, Spooled(spool, spool.put(values)))

    def _fail(self, error: EpistoreError) -> None:
        if not all(choice.is_guess for choice in self._choices):
            is_action = any(role_of(choice.field) == "action" for choice in self._choices)
            if not (self._recipe.map or error.flags or is_action) and isinstance(error, DataError):
                error.flags = ["--drop", self.topic.name]
            raise error.at(field=self.topic.name) from None
        self._is_abandoned = True
        self._account.left_out[self.topic.name] = None
        self._account.warn("left_out", f"{self.topic.name} is left out: {error.cause} {error.remedy}")


def _warn_of_skew(readers: Sequence[_TopicReader], recipe: Recipe, account: Account, file: str) -> None:
    skews = []
    for reader in readers:
        worst = max(reader.leads, key=abs, default=0)
        if abs(worst) > SECOND:
            skews.append(
                f"{reader.topic.name} ({abs(worst) / SECOND:,.1f} s {'ahead' if worst > 0 else 'behind'})"
            )
    if skews:
        account.warn(
            "clock_skew",
            f"{file}: header stamps are over a second from log time in {listing(skews)}. "
            f"All streams use --clock {recipe.clock}.",
        )
