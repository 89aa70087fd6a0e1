"""The demo's ROS 2 bag, which needs the `ros` extra."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from epistore.jobs.demo.reach import play
from epistore.prep.alignment import SECOND

_FRAME = SECOND // 30
_PAUSE = 5 * SECOND


def write_bag(path: Path) -> dict[str, Any]:
    """Three episodes in one recording, with a pause between them."""
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    if path.exists():
        shutil.rmtree(path)
    store = get_typestore(Stores.ROS2_HUMBLE)
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        writer.set_custom_data("task", "grasp the red cube")
        connections = {}
        for topic, time, message in _messages(store.types):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(connections[topic], time, store.serialize_cdr(message, message.__msgtype__))
    return {"split_gap": 1}


def _messages(types: dict[str, Any]) -> Iterator[tuple[str, int, Any]]:
    """The joints are published twice as often as the commands and the frames."""
    joint_state, picture = types["sensor_msgs/msg/JointState"], types["sensor_msgs/msg/CompressedImage"]
    rng, time, empty = np.random.default_rng(8), 1_700_000_000 * SECOND, np.empty(0)
    for _ in range(3):
        episode = play(rng)
        for step, action in enumerate(episode["action"]):
            header = types["std_msgs/msg/Header"](
                types["builtin_interfaces/msg/Time"](*divmod(time, SECOND)), ""
            )
            state = joint_state(header, ["x", "y"], episode["hand"][step], empty, empty)
            frame = np.frombuffer(simplejpeg.encode_jpeg(episode["camera"][step]), np.uint8)
            yield "/joint_states", time, state
            yield "/command", time, joint_state(header, ["x", "y", "grip"], action, empty, empty)
            yield "/camera", time, picture(header, "jpeg", frame)
            yield "/joint_states", time + _FRAME // 2, state
            time += _FRAME
        time += _PAUSE
