"""One recording, in one file or in the files of a ROS 2 folder, as topics whose messages can be fetched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from epistore.converters.containers.bags.base import BagFile, Channel, Index, damaged
from epistore.converters.containers.bags.opening import ZSTD, open_file, unpacked_message
from epistore.converters.formats.bag.folders import has_metadata, unlisted_parts
from epistore.prep.alignment import rate_of
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.limits import MAX_METADATA_BYTES
from epistore.schemas.source import ScanContext
from epistore.schemas.wording import counted, printable

_PLACE = np.dtype([("file", "i4"), ("channel", "i4"), ("block", "i8"), ("offset", "i8")])
_RECORDERS_OWN = "rosbag2"  # the MCAP metadata record that repeats metadata.yaml
_MOST_LISTED = 200
_MANY_TOPICS = 30


@dataclass(frozen=True, eq=False)
class Topic:
    """The messages of one topic, in the order of writing. It is picklable.

    Attributes:
        name: Such as `/joint_states`.
        channels: Its different types and definitions, of which there is usually one.
        times: The log time of each message, in nanoseconds.
        places: Where each message is.
        files: The recording's.
    """

    name: str
    channels: tuple[Channel, ...]
    times: Ints
    places: Array
    files: Sequence[BagFile]

    @property
    def type(self) -> str:
        return self.channels[0].type

    def __len__(self) -> int:
        return len(self.times)

    def channel_of(self, message: int) -> Channel:
        return self.channels[int(self.places["channel"][message])]

    def fetch(self, message: int) -> tuple[Channel, memoryview]:
        """A message as it was serialized."""
        file, number, block, offset = self.places[message].item()
        return self.channels[number], self.unpacked(self.files[file].read(block, offset))

    def unpacked(self, data: memoryview) -> memoryview:
        """ROS 2 can compress each message. No message of CDR starts as zstd does."""
        return unpacked_message(data) if data[:4] == ZSTD and self.channels[0].encoding == "cdr" else data

    def close(self) -> None:
        for file in self.files:
            file.close()


@dataclass(frozen=True, eq=False)
class Recording:
    """`metadata` has the texts that the recorder was given, such as a task."""

    files: Sequence[BagFile]
    topics: dict[str, Topic]
    metadata: dict[str, str]

    def messages(self, topics: Sequence[Topic]) -> Iterator[tuple[int, int, memoryview]]:
        """Each message in the order of the files, after its place among the topics and in its own."""
        if not topics:
            return
        places = np.concatenate([topic.places for topic in topics])
        owners = np.repeat(np.arange(len(topics)), [len(topic) for topic in topics])
        numbers = np.concatenate([np.arange(len(topic)) for topic in topics])
        order = np.lexsort((places["offset"], places["block"], places["file"]))
        for place, file in enumerate(self.files):
            own = order[places["file"][order] == place]
            found = file.read_many(places["block"][own], places["offset"][own])
            try:
                for owner, number, data in zip(owners[own].data, numbers[own].data, found, strict=True):
                    yield owner, number, topics[owner].unpacked(data)
            finally:
                file.close()

    def table(self, briefly: bool = False) -> list[str]:
        """A line for each topic, with its type, count and rate.

        Args:
            briefly: Of many topics, leave out those with one message or none, which tend to be settings.
        """
        topics = list(self.topics.values())
        if briefly and len(topics) > _MANY_TOPICS:
            topics = [topic for topic in topics if len(topic) > 1] or topics
        topics = topics[:_MOST_LISTED]
        names = [printable(topic.name) for topic in topics]
        types = [printable(topic.type or "no type") for topic in topics]
        name_width, type_width = max(map(len, names), default=0), max(map(len, types), default=0)
        lines = [
            f"{name:{name_width}}  {kind:{type_width}}  {count_and_rate(topic)}"
            for name, kind, topic in zip(names, types, topics, strict=True)
        ]
        if len(self.topics) > len(topics):
            lines.append(f"and {len(self.topics) - len(topics):,} more")
        return lines

    def close(self) -> None:
        for file in self.files:
            file.close()


def count_and_rate(topic: Topic) -> str:
    count = counted(len(topic), "message")
    if len(topic) < 2 or not (rate := rate_of(np.sort(topic.times))):
        return count
    return f"{count}, {rate:,.1f} Hz"


def open_recording(path: Path, context: ScanContext) -> tuple[Recording, list[DataError]]:
    """The whole messages of a recording, and an error for each of its files that is cut short or missing."""
    paths, metadata = _read_folder(path) if path.is_dir() else ([path], {})
    files: list[BagFile] = []
    parts: dict[str, list[tuple[int, Channel, Array]]] = {}
    faults = []
    for own in paths:
        if not own.is_file():
            cause = "metadata.yaml lists this file, and it is missing."
            remedy = "Copy the bag again, or go on without its messages with --skip-bad."
            faults.append(DataError(cause, remedy, file=own, flags=["--skip-bad"]))
            continue
        if len(paths) > 1 and not own.stat().st_size:
            cause = "the bag is cut short, as by a crash: this file is empty."
            remedy = "Copy it again, or take the messages of the other files with --skip-bad."
            faults.append(DataError(cause, remedy, file=own, flags=["--skip-bad"]))
            continue
        try:
            file = open_file(own, context.scratch)
            try:
                index = file.index()
            finally:
                file.close()
        except DataError as error:
            raise error.at(file=own) from None
        if index.is_cut:
            cause = (
                f"the bag is cut short, as by a crash, after {counted(len(index.entries), 'whole message')}."
            )
            remedy = "Copy it again, or take those messages with --skip-bad."
            faults.append(DataError(cause, remedy, file=own, flags=["--skip-bad"]))
        for channel, entries in _by_channel(index, own):
            parts.setdefault(channel.topic, []).append((len(files), channel, entries))
        for name, values in index.metadata.items():
            if name != _RECORDERS_OWN:
                metadata = values | metadata
        files.append(file)
    topics = {name: _topic(name, parts[name], files) for name in sorted(parts)}
    return Recording(files, topics, metadata), faults


def _by_channel(index: Index, path: Path) -> Iterator[tuple[Channel, Array]]:
    entries = index.entries[np.argsort(index.entries["channel"], kind="stable")]
    numbers, starts = np.unique(entries["channel"], return_index=True)
    found = dict(zip(numbers.tolist(), np.split(entries, starts[1:]), strict=False))
    if found.keys() - index.channels.keys():
        raise damaged("it has messages of a topic that it does not describe").at(file=path)
    for number, channel in index.channels.items():
        yield channel, found.get(number, entries[:0])


def _topic(name: str, parts: Sequence[tuple[int, Channel, Array]], files: Sequence[BagFile]) -> Topic:
    parts = [part for part in parts if len(part[2])] or parts
    channels = tuple(dict.fromkeys(channel for _, channel, _ in parts))
    entries = np.concatenate([own for _, _, own in parts])
    counts = [len(own) for _, _, own in parts]
    places = np.empty(len(entries), _PLACE)
    places["file"] = np.repeat([file for file, _, _ in parts], counts)
    places["channel"] = np.repeat([channels.index(channel) for _, channel, _ in parts], counts)
    places["block"], places["offset"] = entries["block"], entries["offset"]
    order = np.lexsort((places["offset"], places["block"], places["file"]))
    return Topic(name, channels, entries["time"][order], places[order], files)


def _read_folder(folder: Path) -> tuple[list[Path], dict[str, str]]:
    """The files that metadata.yaml lists, and its custom data."""
    if not has_metadata(folder) and (parts := unlisted_parts(folder)):
        return parts, {}
    file = folder / "metadata.yaml"
    remedy = "Write it again with `ros2 bag reindex`, or name the bag's files themselves."
    try:
        if file.stat().st_size > MAX_METADATA_BYTES:
            raise ValueError
        about = yaml.safe_load(file.read_bytes())["rosbag2_bagfile_information"]
        names = [Path(name).name for name in about["relative_file_paths"]]  # old versions add the folder
        custom = dict(about.get("custom_data") or {})
    except (FileNotFoundError, yaml.YAMLError, KeyError, TypeError, ValueError, RecursionError):
        raise DataError("this does not list the files of a ROS 2 bag.", remedy, file=file) from None
    texts = {str(key): str(value) for key, value in custom.items() if isinstance(value, str | int | float)}
    return [folder / name for name in dict.fromkeys(names)], texts
