"""Writers of ROS bags and MCAP files. A message is (topic, seconds, value), with the value made here."""

import shlex

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import epistore

ROS2, ROS1 = get_typestore(Stores.ROS2_HUMBLE), get_typestore(Stores.ROS1_NOETIC)
EPOCH = 1_700_000_000 * 10**9


def nanoseconds(seconds):
    return EPOCH + round(seconds * 1e9)


def _header(stamp):
    time = ROS2.types["builtin_interfaces/msg/Time"](
        *divmod(0 if stamp is None else nanoseconds(stamp), 10**9)
    )
    return ROS2.types["std_msgs/msg/Header"](time, "")


def joints(positions, stamp=None):
    names, none = [f"joint_{i}" for i in range(len(positions))], np.empty(0)
    return ROS2.types["sensor_msgs/msg/JointState"](
        _header(stamp), names, np.array(positions, float), none, none
    )


def image(pixels, stamp=None):
    height, width, _ = pixels.shape
    kind = ROS2.types["sensor_msgs/msg/Image"]
    return kind(_header(stamp), height, width, "rgb8", 0, width * 3, pixels.ravel())


def jpeg(data, stamp=None):
    return ROS2.types["sensor_msgs/msg/CompressedImage"](
        _header(stamp), "jpeg", np.frombuffer(data, np.uint8)
    )


def plain(value):
    """A Bool, Int32, Float64 or String of std_msgs."""
    name = {bool: "Bool", int: "Int32", float: "Float64", str: "String"}[type(value)]
    return ROS2.types[f"std_msgs/msg/{name}"](value)


def write_mcap(path, messages, compression="ZSTD", metadata=None, store=ROS2, **options):
    with path.open("wb") as file:
        writer = McapWriter(file, compression=CompressionType[compression], **{"chunk_size": 2000} | options)
        version, encoding = (1, "ros1") if store is ROS1 else (2, "cdr")
        writer.start(f"ros{version}")
        if metadata:
            writer.add_metadata("episode", metadata)
        channels = {}
        for topic, seconds, message in messages:
            name, time = message.__msgtype__, nanoseconds(seconds)
            if topic not in channels:
                definition = store.generate_msgdef(name, version)[0].encode()
                spelling = name.replace("/msg/", "/") if store is ROS1 else name
                schema = writer.register_schema(spelling, f"ros{version}msg", definition)
                channels[topic] = writer.register_channel(topic, encoding, schema)
            writer.add_message(channels[topic], time, _serialized(message, store), time)
        writer.finish()
    return path


def write_ros1(path, messages, compression=None):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 2000
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    return _write(writer, path, messages, ROS1)


def write_folder(path, messages, storage="SQLITE3", compression=None, custom=None, store=ROS2):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    for key, text in (custom or {}).items():
        writer.set_custom_data(key, text)
    return _write(writer, path, messages, store)


def _serialized(message, store):
    name = message.__msgtype__
    if store is ROS1:
        return bytes(ROS2.cdr_to_ros1(ROS2.serialize_cdr(message, name), name))
    return bytes(store.serialize_cdr(message, name))


def _write(writer, path, messages, store):
    with writer:
        connections = {}
        for topic, seconds, message in messages:
            name = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=store)
            writer.write(connections[topic], nanoseconds(seconds), _serialized(message, store))
    return path


def arm_recording(steps=30):
    """Messages at 10 Hz, and the episode that they make."""
    rng = np.random.default_rng(0)
    episode = {
        "obs/joint_states": rng.normal(size=(steps, 3)),
        "action": rng.normal(size=(steps, 2)),
        "obs/front": rng.integers(0, 256, (steps, 16, 20, 3), np.uint8),
    }
    messages = []
    for step in range(steps):
        time = step / 10
        messages += [
            ("/joint_states", time, joints(episode["obs/joint_states"][step], time)),
            ("/arm/command", time + 0.01, joints(episode["action"][step], time + 0.01)),
            ("/front", time + 0.02, image(episode["obs/front"][step], time + 0.02)),
        ]
    messages.append(("/joint_states", steps / 10, joints([0, 0, 0], steps / 10)))
    return messages, episode


def convert(cli, *words):
    cli("convert", *words, "-o", "out.zarr", "--workers", 1)
    return epistore.open("out.zarr")


def follow(cli, *words, says):
    """Runs a conversion that fails, and then the command on its error's last line."""
    shown = cli("convert", *words, "-o", "out.zarr", "--workers", 1, status=1).err
    assert says in " ".join(shown.split()), shown
    program, *offered = shlex.split(shown.splitlines()[-1])
    assert program == "epistore", shown
    cli(*offered)
    return epistore.open("out.zarr")


def assert_episodes(store, expected):
    for episode, fields in zip(store, expected, strict=True):
        for name, values in fields.items():
            np.testing.assert_array_equal(episode[name], values, err_msg=name)
