"""From the bytes of a message to an object, by the definition of its type."""

import functools
import json
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype
from rosbags.typesys.store import Typestore

from epistore.converters.containers.bags.base import Channel
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.limits import MAX_METADATA_BYTES, MAX_NESTING

Decoder = Callable[[memoryview], Any]
ROS_ENCODINGS = ("cdr", "ros1")
ENCODINGS = (*ROS_ENCODINGS, "protobuf", "json")
LITTLE_ENDIAN_CDR = b"\x00\x01"  # how such a message starts
_TYPE_NAME = re.compile(r"[A-Za-z]\w*(/[A-Za-z]\w*){1,3}", re.ASCII)  # rosbags makes Python code of it
_IDL_HEADING = re.compile(r"^={80}\r?\nIDL: .*$", re.MULTILINE)
_IMAGE = "sensor_msgs/msg/Image"
_REALSENSE_BYTES = 4  # its SDK adds a depth scale to each image
_BAD_MESSAGE = (SerdeError, struct.error, ValueError, IndexError, RecursionError)


@functools.lru_cache(maxsize=256)  # the bags of a dataset have the same types
def decoder_of(channel: Channel, msg_dir: str | None) -> Decoder:
    """ROS messages become dataclasses, protobuf messages their classes, and JSON plain values."""
    if channel.encoding not in ENCODINGS:
        cause = f"its messages are encoded as '{channel.encoding}', and not as {', '.join(ENCODINGS)}."
        raise DataError(cause, "Choose other topics with --map.")
    if len(channel.definition) > MAX_METADATA_BYTES:
        raise _bad_definition(channel, f"it is over the limit of {MAX_METADATA_BYTES:,} bytes")
    if channel.encoding == "protobuf":
        return _checked(channel, *_protobuf(channel))
    if channel.encoding == "json":
        return _checked(channel, lambda data: json.loads(bytes(data)))
    return _checked(channel, _ros(channel, msg_dir))


def _checked(channel: Channel, decoder: Decoder, *errors: type[Exception]) -> Decoder:
    expected: tuple[type[Exception], ...] = (*_BAD_MESSAGE, *errors)

    def decode(data: memoryview) -> Any:
        try:
            return decoder(data)
        except expected as error:
            remedy = "Choose other topics with --map, or leave out the bag with --skip-bad."
            if channel.encoding == "cdr" and not channel.definition:
                remedy = "If the type was defined otherwise at that time, give its .msg files with --msg-dir."
            raise DataError(
                f"this is no {channel.type or channel.encoding} message ({error}).", remedy
            ) from None

    return decode


def _protobuf(channel: Channel) -> tuple[Decoder, type[Exception]]:
    """The decoder, and the error that it raises."""
    from google.protobuf.message import DecodeError
    from mcap.exceptions import McapError
    from mcap.records import Schema
    from mcap_protobuf.decoder import DecoderFactory

    schema = Schema(id=1, data=channel.definition, encoding=channel.language, name=channel.type)
    try:
        decoder: Any = DecoderFactory().decoder_for(channel.encoding, schema)
    except (McapError, DecodeError, TypeError, KeyError) as error:
        raise _bad_definition(channel, error) from None
    if decoder is None:
        raise _bad_definition(channel, "it is no protobuf descriptor")
    return decoder, DecodeError


def _ros(channel: Channel, msg_dir: str | None) -> Decoder:
    store, name = types_of(channel, msg_dir), normalize_msgtype(channel.type)
    if channel.encoding == "cdr":
        return functools.partial(store.deserialize_cdr, typename=name)
    return functools.partial(_from_ros1, store, name)


@functools.lru_cache(maxsize=256)
def types_of(channel: Channel, msg_dir: str | None) -> Typestore:
    """The type of a channel of ROS messages, and those that it is made of."""
    if not _TYPE_NAME.fullmatch(channel.type):
        raise _bad_definition(channel, "that is no name of a ROS type")
    name, store = normalize_msgtype(channel.type), get_typestore(Stores.EMPTY)
    try:
        types: dict[str, Any] = {}
        _gather(name, functools.partial(_definition, _embedded(channel, name), channel, msg_dir), types)
        store.register(types)
        store.get_msgdef(name)
    except DataError:
        raise
    except (TypesysError, SyntaxError, UnicodeError, RecursionError) as error:
        raise _bad_definition(channel, str(error).partition("\n")[0]) from None
    return store


def _from_ros1(store: Typestore, name: str, data: memoryview) -> Any:
    try:
        return store.deserialize_ros1(data, name)
    except SerdeError:
        if name != _IMAGE:
            raise
        return store.deserialize_ros1(data[:-_REALSENSE_BYTES], name)


def _embedded(channel: Channel, name: str) -> dict[str, Any]:
    text = channel.definition.decode(errors="replace")
    if channel.language == "ros2idl":
        parts = [part for part in _IDL_HEADING.split(text) if part.strip()]
        return {key: value for part in parts for key, value in get_types_from_idl(part).items()}
    if text.strip() or channel.language == "ros1msg":
        return dict(get_types_from_msg(text, name))
    return {}


def _definition(embedded: dict[str, Any], channel: Channel, msg_dir: str | None, name: str) -> Any:
    """From the bag, else from `--msg-dir`, else as ROS itself defines the type."""
    if name in embedded:
        return embedded[name]
    if msg_dir is not None and (file := _msg_file(Path(msg_dir).expanduser(), name)):
        return get_types_from_msg(file.read_text("utf-8-sig", "replace"), name)[name]
    standard = _standard_types(channel.encoding)
    if name in standard:
        return standard[name]
    place = "the bag does not define" if msg_dir is None else f"neither the bag nor {msg_dir} defines"
    remedy = f"Give a folder that holds {name}.msg with --msg-dir, or choose other topics with --map."
    raise DataError(f"{place} the type {name}.", remedy)


@functools.cache
def _standard_types(encoding: str) -> dict[str, Any]:
    """Only old bags lack definitions, and Humble is the last release that wrote such."""
    return dict(get_typestore(Stores.ROS2_HUMBLE if encoding == "cdr" else Stores.ROS1_NOETIC).fielddefs)


def _msg_file(folder: Path, name: str) -> Path | None:
    """`package/msg/Name.msg` at any depth, or else the only `Name.msg`."""
    if not folder.is_dir():
        raise UsageError("--msg-dir names no folder.", "Check the path.", file=folder)
    package, *_, short = name.split("/")
    files = sorted(folder.resolve().rglob(f"{short}.msg"))
    if own := [file for file in files if package in file.parts[-3:]]:
        return own[0]
    return files[0] if len(files) == 1 and name not in _standard_types("cdr") else None


def _gather(name: str, definition: Callable[[str], Any], types: dict[str, Any], depth: int = 0) -> None:
    """Adds a type and those that it is made of to `types`."""
    if depth > MAX_NESTING:
        raise TypesysError(f"it nests over {MAX_NESTING} levels deep")
    if name not in types:
        own = definition(name)
        for part in _part_names(own):
            _gather(part, definition, types, depth + 1)
        types[name] = own


def _part_names(definition: Any) -> Iterator[str]:
    _, fields = definition
    for _, (kind, details) in fields:
        if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
            kind, details = details[0]
        if kind == Nodetype.NAME:
            yield details


def _bad_definition(channel: Channel, cause: object) -> DataError:
    return DataError(
        f"the definition of its type '{channel.type}' cannot be used: {cause}.",
        "Choose other topics with --map.",
    )
