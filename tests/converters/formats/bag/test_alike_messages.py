"""Messages that are decoded many at once, against `rosbags` decoding each by itself."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import pytest
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from epistore.converters.containers.bags.base import Channel
from epistore.converters.formats.bag import topic_reader
from epistore.converters.formats.bag.alike import decode_alike
from epistore.converters.formats.bag.frame_decoding import FrameDecoder
from epistore.converters.formats.bag.messages import frame_of, stamp_of
from epistore.schemas.errors import DataError
from tests.support.bags import ROS1, ROS2, convert, follow, image, joints, jpeg, plain, write_mcap, write_ros1

COUNT = 40
LAB = get_typestore(Stores.ROS2_HUMBLE)
for name, definition in {
    "lab/msg/Hand": "std_msgs/Header header\nbool closed\nfloat32 grip\nint16[3] pads\nstring mode\n"
    "float64[] none\nuint8 level\ngeometry_msgs/Point[] tips\nint64 ticks",
    "foxglove_msgs/msg/JointState": "string name\nfloat64 position\nfloat64 velocity",
    "foxglove_msgs/msg/JointStates": "builtin_interfaces/Time timestamp\nfoxglove_msgs/JointState[] joints",
}.items():
    LAB.register(get_types_from_msg(definition, name))


def drawn(store, kind, details, shapes, numbers):
    """A value whose texts and lengths come from `shapes`, and whose numbers come from `numbers`."""
    if kind == Nodetype.NAME:
        values = (drawn(store, *about, shapes, numbers) for _, about in store.fielddefs[details][1])
        return store.types[details](*values)
    if kind == Nodetype.BASE:
        if details[0] == "string":
            return "é" * shapes.integers(2) + str(shapes.integers(10**6))[shapes.integers(3) :]
        if details[0].startswith("float"):
            return float(np.array(numbers.normal(), details[0]))
        return int(numbers.integers(1, 100)) if details[0] != "bool" else bool(numbers.integers(2))
    (inner_kind, inner), length = details
    length = length if kind == Nodetype.ARRAY else shapes.integers(min(length or 3, 3) + 1)
    items = [drawn(store, inner_kind, inner, shapes, numbers) for _ in range(length)]
    if inner_kind == Nodetype.NAME or inner[0] == "string":
        return items
    return np.array(items, {"byte": "uint8", "char": "uint8"}.get(inner[0], inner[0]))


def alike_messages(store, name, seed, count=COUNT):
    numbers = np.random.default_rng([seed, 1])
    return [drawn(store, Nodetype.NAME, name, np.random.default_rng(seed), numbers) for _ in range(count)]


def assert_stands_for(alike, number, expected):
    if dataclasses.is_dataclass(expected):
        for name, value in vars(alike).items():
            assert_stands_for(value, number, getattr(expected, name))
    elif isinstance(expected, list):
        for value, own in zip(alike, expected, strict=True):
            assert_stands_for(value, number, own)
    elif isinstance(expected, str):
        assert alike == expected
    else:
        np.testing.assert_array_equal(alike[..., number], expected, strict=isinstance(expected, np.ndarray))


@pytest.mark.parametrize(("encoding", "store"), [("cdr", LAB), ("ros1", ROS1)])
def test_every_standard_type(encoding, store):
    serialize, decode = getattr(store, f"serialize_{encoding}"), getattr(store, f"deserialize_{encoding}")
    declined = set()
    for seed, name in enumerate(store.fielddefs):
        serialized = [bytes(serialize(message, name)) for message in alike_messages(store, name, seed, 3)]
        first, *others = (decode(data, name) for data in serialized)
        if (alike := decode_alike(store, encoding, first, serialized)) is None:
            declined.add(name)
            continue
        for number, expected in enumerate(others):
            assert_stands_for(alike, number, expected)
    assert len(declined) < len(store.fielddefs) / 8
    assert not [name for name in declined if name.startswith(("sensor_msgs", "geometry_msgs"))]


def test_big_endian_messages_are_left_to_rosbags():
    name = "geometry_msgs/msg/Point"
    first, *_ = messages = [ROS2.types[name](0.0, 0.0, 0.0), ROS2.types[name](1.0, 2.0, 3.0)]
    serialized = [bytes(ROS2.serialize_cdr(message, name, little_endian=False)) for message in messages]
    assert decode_alike(ROS2, "cdr", first, serialized) is None


@pytest.fixture
def both_ways(cli, monkeypatch):
    """Converts a bag as usual and then message by message, and returns the values, which must be equal."""

    def run(*words, at_once=True):
        found = []
        monkeypatch.setattr(
            topic_reader, "decode_alike", lambda *given: found.append(decode_alike(*given)) or found[-1]
        )
        with convert(cli, *words) as quick:
            fields, values = quick.fields, {name: quick.episode(0)[name][:] for name in quick.fields}
        assert any(alike is not None for alike in found) == at_once
        monkeypatch.setattr(topic_reader, "_FEWEST_ALIKE", math.inf)
        slow = convert(cli, *words, "--overwrite")
        assert slow.fields == fields
        for name, own in values.items():
            np.testing.assert_array_equal(slow.episode(0)[name], own, strict=True)
        return values

    return run


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("lab/msg/Hand", ""),
        ("lab/msg/Hand", ".pads.1"),
        ("lab/msg/Hand", ".closed"),
        ("lab/msg/Hand", ".grip"),
        ("lab/msg/Hand", ".mode"),
        ("sensor_msgs/msg/Imu", ""),
        ("nav_msgs/msg/Odometry", ".pose.covariance"),
        ("foxglove_msgs/msg/JointStates", ".velocity"),
    ],
)
def test_the_store_is_the_same(both_ways, name, path):
    messages = [("/own", step / 10, own) for step, own in enumerate(alike_messages(LAB, name, 2))]
    messages += [("/command", step / 10, plain(float(step))) for step in range(COUNT)]
    values = both_ways(write_mcap(Path("run.mcap"), messages, store=LAB), f"--map=/own{path}=obs/own")
    assert len(values["obs/own"]) == COUNT


@pytest.mark.parametrize("write", [write_mcap, write_ros1])
def test_joints_take_the_times_of_their_stamps(both_ways, write):
    messages = [("/joint_states", step / 10, joints([step, -step], step / 4)) for step in range(COUNT)]
    values = both_ways(write(Path("run.bag"), messages), "--clock", "header")
    assert values["obs/joint_states"].tolist() == [[step, -step] for step in range(COUNT)]
    assert values["timestamp"].tolist() == [step / 4 for step in range(COUNT)]


def test_joints_that_swap_places_in_messages_of_one_length(both_ways):
    messages = [("/joint_states", step / 10, joints([step, -step])) for step in range(COUNT)]
    swapped = messages[COUNT - 2][2]
    swapped.name, swapped.position = swapped.name[::-1], swapped.position[::-1].copy()
    values = both_ways(write_mcap(Path("run.mcap"), messages), at_once=False)
    assert values["obs/joint_states"].tolist() == [[step, -step] for step in range(COUNT)]


def test_runs_with_other_joints_and_with_none(both_ways):
    positions = [[step, -step][: (2, 1, 0, 2)[step // 20]] for step in range(80)]
    messages = [("/joint_states", step / 100, joints(own)) for step, own in enumerate(positions)]
    values = both_ways(write_mcap(Path("run.mcap"), messages))
    expected = [*positions[:20], *([step, -19] for step in range(20, 40)), *positions[60:]]
    assert values["obs/joint_states"].tolist() == expected


def test_a_missing_stamp_is_named_by_its_row(cli):
    stamps = [None if step == 27 else step for step in range(COUNT)]
    messages = [("/joint_states", step, joints([step], stamp)) for step, stamp in enumerate(stamps)]
    store = follow(cli, write_mcap(Path("run.mcap"), messages), "--clock", "header", says="row 27")
    assert store.steps == COUNT


@pytest.mark.parametrize("first_large", [1, 20, 1100])
def test_uint64_on_both_sides_of_the_largest_int64(both_ways, first_large):
    counts = [5 if step < first_large else 2**64 - step for step in range(1200)]
    messages = [("/count", step, ROS2.types["std_msgs/msg/UInt64"](own)) for step, own in enumerate(counts)]
    values = both_ways(write_mcap(Path("run.mcap"), messages), "--map=/count=obs/count")
    assert values["obs/count"][:, 0].tolist() == counts


@pytest.mark.parametrize("encoding", ["cdr", "ros1"])
@pytest.mark.parametrize("make", [image, lambda pixels, stamp: jpeg(pixels.tobytes(), stamp)])
def test_frames_and_their_stamps(encoding, make):
    rng, decoder, decoded = np.random.default_rng(0), None, 0
    for step in range(COUNT):
        pixels = rng.integers(0, 256, (3, 5, 3) if step < 20 else (5, 3 + step // 30, 3), np.uint8)
        message = make(pixels, None if step % 7 == 0 else step / 3)
        message.header.frame_id, name = "left" if step < 10 else "rear", message.__msgtype__
        data = bytes(ROS2.serialize_cdr(message, name, little_endian=step != 15 or encoding == "ros1"))
        data = data + bytes(step % 4) if encoding == "cdr" else bytes(ROS2.cdr_to_ros1(data, name))
        decoder = decoder or FrameDecoder(Channel("/front", name, encoding), None)
        pattern = decoder._pattern
        assert decoder(memoryview(data)) == (frame_of(message), stamp_of(message))
        decoded += decoder._pattern is not pattern
    assert decoded < 8
    with pytest.raises(DataError, match="this is no"):
        decoder(memoryview(data[:-5]))
