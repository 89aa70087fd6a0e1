"""The messages of one topic, decoded once for all the fields that come from it."""

import contextlib
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from epistore.converters.assembly.spool import Spool
from epistore.converters.assembly.timed.streams import Stream
from epistore.converters.containers.values import dtype_name
from epistore.converters.formats.bag import messages
from epistore.converters.formats.bag.alike import decode_alike
from epistore.converters.formats.bag.decoding import ROS_ENCODINGS, Decoder, decoder_of, types_of
from epistore.converters.formats.bag.frame_decoding import FrameDecoder
from epistore.converters.formats.bag.recording import Recording, Topic
from epistore.converters.formats.bag.topic_fields import Choice
from epistore.converters.formats.bag.values import Frames, Spooled
from epistore.prep.alignment import SECOND
from epistore.schemas.errors import DataError, EpistoreError, UsageError
from epistore.schemas.fields import Field, role_of
from epistore.schemas.findings import Skipped
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account
from epistore.schemas.wording import counted, listing

_FEWEST_ALIKE = 16  # messages that are worth decoding at once
_WAITING_BYTES = 1 << 18


def decoded(recording: Recording, topic: Topic, recipe: Recipe) -> Iterator[Any]:
    """Each message of a topic that is no stream, such as one of markers."""
    try:
        for _, message, data in recording.messages([topic]):
            yield decoder_of(topic.channel_of(message), recipe.msg_dir)(data)
    except DataError as error:
        raise error.at(field=topic.name) from None


class TopicReader:
    def __init__(self, topic: Topic, choices: list[Choice], recipe: Recipe, account: Account) -> None:
        self.topic, self._choices, self._recipe, self._account = topic, choices, recipe, account
        self.leads = array("q")  # of each stamp over its log time
        self._decoders: list[Decoder] = []
        self._frame_decoders: list[FrameDecoder] = []
        self._series: list[messages.SeriesReader] = []
        self._camera = messages.Camera() if messages.kind_of(topic.type) == "camera" else None
        self._frames, self._frame_times = array("q"), array("q")
        self._takes_alike = False
        self._waiting_numbers: list[int] = []
        self._waiting: list[bytes] = []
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
                self._takes_alike = self._can_take_alike()
            else:
                msg_dir = self._recipe.msg_dir
                self._frame_decoders = [FrameDecoder(channel, msg_dir) for channel in self.topic.channels]
        except DataError as error:
            self._fail(error)
        return bool(self._choices) and not self._is_abandoned

    def add(self, number: int, data: memoryview) -> None:
        """Takes the topic's next message. Those of one length wait for each other, as they may be alike."""
        if self._camera is not None:
            self._add_frame(number, data, self._camera)
        elif not self._takes_alike:
            self._add_one(number, data)
        else:
            waiting, size = self._waiting, len(data)
            if waiting and (size != len(waiting[0]) or size * len(waiting) > _WAITING_BYTES):
                self._add_waiting()
            self._waiting_numbers.append(number)
            self._waiting.append(data.tobytes())

    def finish(self, spool: Spool, file: str) -> list[Stream]:
        if self._waiting:
            self._add_waiting()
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

    def _can_take_alike(self) -> bool:
        first, *others = self.topic.channels
        is_plain_ros = first.encoding in ROS_ENCODINGS and not others
        return is_plain_ros and all(isinstance(series, messages.AlikeReader) for series in self._series)

    def _add_frame(self, number: int, data: memoryview, camera: messages.Camera) -> None:
        """`--skip-bad` passes over none, since frames of video depend on each other."""
        if self._is_abandoned:
            return
        try:
            frame, stamp = self._frame_decoders[self._channel(number)](data)
            time = self._time(number, stamp)
            if camera.add(frame) is not None:
                self._frames.append(number)
                self._frame_times.append(time)
        except (DataError, UsageError) as error:
            self._fail(error.at(row=number))

    def _add_one(self, number: int, data: memoryview) -> Any:
        """Returns the message, if it was taken."""
        if self._is_abandoned:
            return None
        try:
            message = self._decode(number, data)
            if message is None:
                return None
            time = self._time(number, messages.stamp_of(message))
            for series in self._series:
                series.add(time, message)
        except (DataError, UsageError) as error:
            self._fail(error.at(row=number))
            return None
        return message

    def _add_waiting(self) -> None:
        """The first goes through every check, which those that are like it would pass as well."""
        (number, *others), waiting = self._waiting_numbers, self._waiting
        self._waiting_numbers, self._waiting = [], []
        first = self._add_one(number, memoryview(waiting[0]))
        alike = None
        if first is not None and len(waiting) >= _FEWEST_ALIKE:
            channel = self.topic.channels[0]
            alike = decode_alike(types_of(channel, self._recipe.msg_dir), channel.encoding, first, waiting)
        if alike is None:
            for number, data in zip(others, waiting[1:], strict=True):
                self._add_one(number, memoryview(data))
            return
        try:
            times = list(map(self._time, others, messages.stamps_of(alike, len(others))))
            for series in self._series:
                assert isinstance(series, messages.AlikeReader)
                series.add_alike(times, alike)
        except DataError as error:
            self._fail(error.at(row=others[0]))

    def _channel(self, number: int) -> int:
        return int(self.topic.places["channel"][number]) if len(self._decoders) > 1 else 0

    def _decode(self, number: int, data: memoryview, strictly: bool = False) -> Any:
        """None for a message that `--skip-bad` passes over."""
        try:
            return self._decoders[self._channel(number)](data)
        except DataError as error:
            if strictly:
                raise
            if not self._recipe.skip_bad:
                if number:  # those before it were sound
                    error.remedy, error.flags = "Pass over such messages with --skip-bad.", ["--skip-bad"]
                raise
            self._undecoded += 1
            if self._undecoded == len(self.topic):
                raise
            return None

    def _time(self, number: int, stamp: int | None) -> int:
        logged: int = self.topic.times.item(number)
        if stamp is not None and abs(stamp) < 2**62 and 0 <= logged < 2**62:
            self.leads.append(stamp - logged)
            return stamp if self._recipe.clock == "header" else logged
        if self._recipe.clock == "header":
            raise DataError(
                "the message has no stamp, which --clock header needs.",
                "Use the recorder's times, or leave the topic out.",
                row=number,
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
