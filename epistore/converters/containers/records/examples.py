"""`tf.Example`: a protobuf map from keys to lists of bytes, floats or integers.

The protobuf library would copy every value and hide where it lies. Here a record is indexed once, and
each list is read later by its own range of the file.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from epistore.converters.containers.records.shards import damaged
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array

Span = tuple[int, int]  # the start and stop of some bytes
BYTES, FLOATS, INTEGERS = 1, 2, 3  # the field numbers of a feature's three kinds of list
_KIND_WORDS = {BYTES: "bytes", FLOATS: "floats", INTEGERS: "integers"}
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_MAX_VARINT_BYTES = 10


def index(record: bytes) -> dict[str, Span]:
    """Where each key's feature lies in a record."""
    spans = {}
    for features in _members(record, (0, len(record)), 1):
        for entry in _members(record, features, 1):
            parts = {number: (start, stop) for number, start, stop in _fields(record, entry)}
            start, stop = parts.get(1, (0, 0))
            spans[record[start:stop].decode(errors="replace")] = parts.get(2, (0, 0))
    return spans


def count(data: bytes, feature: Span, kind: int) -> int:
    """How many values a feature has, without decoding them."""
    spans = _value_spans(data, feature, kind)
    if kind == BYTES:
        return sum(1 for _ in spans)
    if kind == FLOATS:
        return sum(stop - start for start, stop in spans) // 4
    return int(np.count_nonzero(np.frombuffer(_joined(data, spans), np.uint8) < 0x80))


def first_bytes(data: bytes, feature: Span) -> bytes:
    """The first value of a list of bytes."""
    start, stop = next(_value_spans(data, feature, BYTES), (0, 0))
    return data[start:stop]


def values(data: bytes, feature: Span, kind: int) -> Array:
    """A feature's list as a vector of float32, int64 or `bytes` objects."""
    spans = _value_spans(data, feature, kind)
    if kind == BYTES:
        return np.fromiter((data[start:stop] for start, stop in spans), object)
    packed = _joined(data, spans)
    if kind == INTEGERS:
        return _varints(np.frombuffer(packed, np.uint8))
    if len(packed) % 4:
        raise _malformed()
    return np.frombuffer(packed, "<f4")


def serialize(lists: Mapping[str, Array | Sequence[bytes]]) -> bytes:
    """The record that holds some lists. Arrays are flattened."""
    entries = []
    for key, own in lists.items():
        if not isinstance(own, np.ndarray):
            feature = _delimited(BYTES, b"".join(_delimited(1, value) for value in own))
        elif own.dtype.kind == "f":
            feature = _delimited(FLOATS, _delimited(1, own.astype("<f4").tobytes()))
        else:
            packed = b"".join(map(_as_varint, own.astype(np.uint64).ravel().tolist()))
            feature = _delimited(INTEGERS, _delimited(1, packed))
        entries.append(_delimited(1, _delimited(1, key.encode()) + _delimited(2, feature)))
    return _delimited(1, b"".join(entries))


def _delimited(number: int, content: bytes) -> bytes:
    return _as_varint(number << 3 | _DELIMITED) + _as_varint(len(content)) + content


def _as_varint(value: int) -> bytes:
    result = bytearray()
    while value >= 0x80:
        result.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*result, value])


def _value_spans(data: bytes, feature: Span, kind: int) -> Iterator[Span]:
    """Numbers may be packed into one span, or each have their own. Joined, both are the same bytes."""
    for number, start, stop in _fields(data, feature):
        if number == kind:
            yield from _members(data, (start, stop), 1)
        elif number in _KIND_WORDS and stop > start:
            raise damaged(f"the record has {_KIND_WORDS[number]} where {_KIND_WORDS[kind]} are declared.")


def _joined(data: bytes, spans: Iterator[Span]) -> bytearray:
    joined = bytearray()
    for start, stop in spans:
        joined += data[start:stop]
    return joined


def _members(data: bytes, message: Span, wanted: int) -> Iterator[Span]:
    return ((start, stop) for number, start, stop in _fields(data, message) if number == wanted)


def _fields(data: bytes, message: Span) -> Iterator[tuple[int, int, int]]:
    """The number of each field in a message, and the start and stop of its value."""
    place, end = message
    while place < end:
        tag, start = _varint(data, place, end)
        wire_type = tag & 7
        if wire_type == _DELIMITED:
            size, start = _varint(data, start, end)
            place = start + size
        elif wire_type == _VARINT:
            place = _varint(data, start, end)[1]
        elif wire_type in (_FIXED32, _FIXED64):
            place = start + (4 if wire_type == _FIXED32 else 8)
        else:
            raise _malformed()
        if place > end:
            raise _malformed()
        yield tag >> 3, start, place


def _varint(data: bytes, place: int, end: int) -> tuple[int, int]:
    """A number, and the place after it."""
    value = shift = 0
    while place < end and shift < 7 * _MAX_VARINT_BYTES:
        byte = data[place]
        place += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, place
        shift += 7
    raise _malformed()


def _varints(packed: Array) -> Array:
    """Each number has seven bits in a byte, the lowest first. The top bit is clear in its last byte."""
    is_last = packed < 0x80
    if is_last.all():
        return packed.astype(np.int64)
    lasts = np.flatnonzero(is_last)
    sizes = np.diff(lasts, prepend=-1)
    if not is_last[-1] or sizes.max() > _MAX_VARINT_BYTES:
        raise _malformed()
    numbers = packed[lasts].astype(np.uint64)
    for back in range(1, sizes.max()):
        longer = np.flatnonzero(sizes > back)
        numbers[longer] = numbers[longer] << np.uint64(7) | packed[lasts[longer] - back] & 0x7F
    return numbers.view(np.int64)


def _malformed() -> DataError:
    return damaged("the record is no well-formed tf.Example.")
