"""Messages of each decoder as named columns, against values that are written out here."""

import json

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from epistore.converters.formats.bag.messages import kind_of, parts_of, series_reader, stamp_of
from epistore.schemas.errors import DataError, UsageError

STORE = get_typestore(Stores.ROS2_HUMBLE)
STORE.register(
    get_types_from_msg(
        "uint8 OPEN=1\nstd_msgs/Header header\nstring label\nbool closed\nfloat32[2] pads\n"
        "geometry_msgs/Point[] tips\nbuiltin_interfaces/Time seen",
        "lab/msg/Hand",
    )
)
SECOND = 10**9
JOINTS, TRAJECTORY, TF = "sensor_msgs/JointState", "trajectory_msgs/JointTrajectory", "tf2_msgs/TFMessage"
POSE = ("position.x", "position.y", "position.z", *(f"orientation.{axis}" for axis in "xyzw"))


def ros(name, *values):
    package, short = name.split("/")
    full = f"{package}/msg/{short}"
    return STORE.deserialize_cdr(STORE.serialize_cdr(STORE.types[full](*values), full), full)


def header(seconds=0, frame=""):
    return ros("std_msgs/Header", ros("builtin_interfaces/Time", seconds, 0), frame)


def vector(*values):
    return ros("geometry_msgs/Vector3", *values)


def floats(values=()):
    return np.array(values, float)


def read(type_name, messages, path="", times=None):
    reader = series_reader(type_name, path)
    for seconds, message in zip(times or range(len(messages)), messages, strict=True):
        reader.add(round(seconds * SECOND), message)
    return reader.finish()


def joints(names, position=(), velocity=()):
    return ros(JOINTS, header(), list(names), floats(position), floats(velocity), floats())


def trajectory(names, points):
    def point(seconds, positions):
        after = ros("builtin_interfaces/Duration", *divmod(round(seconds * SECOND), SECOND))
        return ros(f"{TRAJECTORY}Point", floats(positions), floats(), floats(), floats(), after)

    return ros(TRAJECTORY, header(), list(names), [point(*pair) for pair in points.items()])


def hand(tips):
    points = [ros("geometry_msgs/Point", tip, 0, 0) for tip in tips]
    seen = ros("builtin_interfaces/Time", 5, 5)
    return ros("lab/Hand", header(3), "cup", True, np.array([0.5, 0.25], "f4"), points, seen)


def transforms(*links):
    def stamped(parent, child, pose, seconds=0):
        own = ros("geometry_msgs/Transform", vector(*pose[:3]), ros("geometry_msgs/Quaternion", *pose[3:]))
        return ros("geometry_msgs/TransformStamped", header(seconds, parent), child, own)

    return ros(TF, [stamped(*link) for link in links])


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("sensor_msgs/msg/CompressedImage", "camera"),
        ("foxglove_msgs/msg/CompressedVideo", "camera"),
        ("foxglove.RawImage", "camera"),
        ("geometry_msgs/WrenchStamped", "state"),
        ("sensor_msgs/msg/Joy", "command"),
        ("tf/tfMessage", "transforms"),
        ("lab/msg/Image", "other"),
        ("", "other"),
    ],
)
def test_kinds(name, kind):
    assert kind_of(name) == kind


def test_odometry_is_a_pose_and_a_twist():
    pose = ros(
        "geometry_msgs/Pose", ros("geometry_msgs/Point", 0, 1, 2), ros("geometry_msgs/Quaternion", 3, 4, 5, 6)
    )
    twist = ros("geometry_msgs/Twist", vector(7, 8, 9), vector(10, 11, 12))
    pose = ros("geometry_msgs/PoseWithCovariance", pose, np.ones(36))
    twist = ros("geometry_msgs/TwistWithCovariance", twist, np.ones(36))
    message = ros("nav_msgs/Odometry", header(7), "base", pose, twist)
    series = read("nav_msgs/Odometry", [message])
    assert (series.values.tolist(), series.quaternions) == ([list(range(13))], (3,))
    assert series.columns[6:8] == ("pose.pose.orientation.w", "twist.twist.linear.x")
    assert read("nav_msgs/Odometry", [message], "pose").columns == POSE
    assert read("nav_msgs/Odometry", [message], "twist.twist.angular.z").values.tolist() == [[12]]
    assert stamp_of(message) == 7 * SECOND
    with pytest.raises(UsageError, match=r"Did you mean 'pose\.pose'"):
        read("nav_msgs/Odometry", [message], "pose.pos")


def test_joy_has_axes_then_buttons():
    message = ros("sensor_msgs/Joy", header(), np.array([0.5], "f4"), np.array([0, 1], "i4"))
    series = read("sensor_msgs/Joy", [message] * 1500)
    assert series.columns == ("axes.0", "buttons.0", "buttons.1")
    assert series.values.tolist() == [[0.5, 0, 1]] * 1500
    assert read("sensor_msgs/Joy", [message], "buttons").values.dtype == np.int32
    assert stamp_of(message) is None


def test_other_types_are_flattened():
    series = read("lab/Hand", [hand([7]), hand([8])])
    assert series.columns == ("closed", "pads.0", "pads.1", "tips.0.x", "tips.0.y", "tips.0.z")
    assert series.values.tolist() == [[1, 0.5, 0.25, 7, 0, 0], [1, 0.5, 0.25, 8, 0, 0]]
    assert read("lab/Hand", [hand([7])], "label").values.tolist() == ["cup"]


def test_a_list_that_grows_is_refused_and_a_path_mends_it():
    messages = [hand([7]), hand([8, 9])]
    with pytest.raises(DataError, match="'tips' has 2 values in one message, and 1 in the first"):
        read("lab/Hand", messages)
    assert read("lab/Hand", messages, "tips[0].x").values.tolist() == [[7], [8]]


def test_json_is_read_by_name():
    lines = [
        '{"orientation": {"w": 7, "x": 4, "y": 5, "z": 6}, "position": {"z": 3, "y": 2, "x": 1}}',
        '{"position": {"x": 1.5, "y": null, "z": 3}, "orientation": {"x": 4, "y": 5, "z": 6, "w": 7}}',
    ]
    series = read("foxglove.Pose", [json.loads(line) for line in lines])
    assert series.columns == POSE
    np.testing.assert_array_equal(series.values, [[1, 2, 3, 4, 5, 6, 7], [1.5, np.nan, 3, 4, 5, 6, 7]])


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([{"a": 1}, {"b": 1}], "has no 'a'"),
        ([{"a": 1}, {"a": "1"}], "another type"),
        ([{"a": [1, 2]}, {"a": [1, "2"]}], "other than numbers"),
        ([{"a": [1, 2]}, {"a": [None, "2"]}], "other than numbers"),
        ([{"a": 1}, {"a": 1, "b": 2}], "has 'b'"),
        ([{"a": 2**60 + 1, "b": 0.5}], "too large"),
        ([{"a": 2**60 + 1}, {"a": 0.5}], "too large"),
        ([{"a": 2**60 + 1}, {"a": None}], "too large"),
        ([{"a": [2**64 - 1, -1]}], "too large"),
        ([{"a": 2**70 + 1}], "too large"),
        ([{"a": []}], "all empty"),
        ([{"a": "x", "b": "y"}], "holds no numbers"),
    ],
)
def test_json_that_makes_no_rows(messages, words):
    with pytest.raises(DataError, match=words):
        read("", messages)


def test_protobuf_joints_and_stamps():
    file = descriptor_pb2.FileDescriptorProto(name="joints.proto", package="foxglove")
    kinds = descriptor_pb2.FieldDescriptorProto
    members = {
        "Time": {"seconds": kinds.TYPE_INT64, "nanos": kinds.TYPE_INT32},
        "Joint": {"name": kinds.TYPE_STRING, "position": kinds.TYPE_DOUBLE, "effort": kinds.TYPE_DOUBLE},
        "JointStates": {"timestamp": "Time", "joints": "Joint"},
    }
    for name, own in members.items():
        declared = file.message_type.add(name=name)
        for number, (key, kind) in enumerate(own.items(), 1):
            typed = {"type_name": kind} if isinstance(kind, str) else {"type": kind}
            label = kinds.LABEL_REPEATED if key == "joints" else kinds.LABEL_OPTIONAL
            declared.field.add(name=key, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    states = message_factory.GetMessageClass(pool.FindMessageTypeByName("foxglove.JointStates"))
    message = states(timestamp={"seconds": 2, "nanos": 3}, joints=[{"name": "a", "position": 0.5}])
    assert stamp_of(message) == 2 * SECOND + 3
    assert parts_of("foxglove.JointStates", message) == [""]
    series = read("foxglove.JointStates", [message])
    assert (series.columns, series.values.tolist()) == (("a",), [[0.5]])
    assert read("lab.Other", [message], "joints.0.position").values.tolist() == [[0.5]]


def test_joints_are_found_by_name_in_every_message():
    random = np.random.default_rng(0)
    messages, latest, expected = [joints("ab", [0, 0])], {"a": 0, "b": 0}, {}
    for seconds in range(1, 60):
        names = random.permutation(list("abc"))[: random.integers(1, 4)].tolist()
        values = random.normal(size=len(names))
        messages.append(joints(names, values))
        latest |= dict(zip(names, values, strict=True))
        if len(latest) == 3:
            expected[seconds * SECOND] = [latest[name] for name in "abc"]
    series = read(JOINTS, messages)
    assert series.columns == ("a", "b", "c")
    assert dict(zip(series.times.tolist(), series.values.tolist(), strict=True)) == expected
    assert series.longest_hold >= SECOND
    assert "in only some messages" in series.notes[0]


def test_quantities_of_joints():
    messages = [joints("ab", [1, 2], [3, 4]), joints("ba", [6, 5], [8, 7])]
    assert parts_of(JOINTS, messages[0]) == ["", "velocity"]
    assert read(JOINTS, messages, "velocity").values.tolist() == [[3, 4], [7, 8]]
    assert read(JOINTS, messages, "position.b").values.tolist() == [[2], [6]]
    assert read(JOINTS, [joints("a", velocity=[3])]).notes == ("has no positions, so its velocity is taken.",)
    assert read(JOINTS, [joints("ab", velocity=[9, 9]), *messages]).values.tolist() == [[1, 2], [5, 6]]
    with pytest.raises(DataError, match="no message has a value for effort"):
        read(JOINTS, messages, "effort")
    with pytest.raises(UsageError, match="Did you mean 'velocity'"):
        read(JOINTS, messages, "velocty")
    with pytest.raises(DataError, match="names 2 joints, but its position has 1"):
        read(JOINTS, [joints("ab", [1])])


def test_a_trajectory_runs_until_the_next_replaces_it():
    first = trajectory("ab", {0: [0, 10], 1: [1, 11], 3: [2, 12]})
    messages = [first, trajectory("ab", {}), trajectory("ba", {0.5: [13, 3], 2: [14, 4]})]
    series = read(TRAJECTORY, messages)
    assert (series.times / SECOND).tolist() == [0, 1, 2.5, 4]
    assert series.values.tolist() == [[0, 10], [1, 11], [3, 13], [4, 14]]
    assert len(series.notes) == 2


def test_single_points_that_are_sent_faster_than_they_are_due_all_stay():
    series = read(TRAJECTORY, [trajectory("a", {0.5: [step]}) for step in range(3)], times=[0, 0.1, 0.2])
    assert (series.times / SECOND).tolist() == [0.5, 0.6, 0.7]
    assert series.values.tolist() == [[0], [1], [2]]


def matrix(pose):
    x, y, z, w = pose[3:]
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = np.eye(3) + 2 * w * cross + 2 * cross @ cross, pose[:3]
    return result


@pytest.mark.parametrize("path", ["tool", "world.tool", "camera.tool"])
def test_transforms_are_composed_along_the_chain(path):
    poses = np.random.default_rng(0).normal(size=(5, 7))
    poses[:, 3:] /= np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
    reader = series_reader(TF, path, by_header=True)
    reader.add_static(transforms(("world", "base", poses[0], 99), ("base", "camera", poses[1], 99)))
    reader.add(0, transforms(("/base", "arm", poses[2], 1), ("arm", "tool", poses[3], 2)))
    reader.add(0, transforms(("base", "arm", poses[4], 3)))
    series = reader.finish()
    start = np.linalg.inv(matrix(poses[1])) if path == "camera.tool" else matrix(poses[0])
    assert series.times.tolist() == [2 * SECOND, 3 * SECOND]
    for found, arm in zip(series.values, poses[[2, 4]], strict=True):
        np.testing.assert_allclose(matrix(found), start @ matrix(arm) @ matrix(poses[3]), atol=1e-12)


def test_transforms_need_a_frame_and_a_tree():
    still = [0, 0, 0, 0, 0, 0, 1]
    with pytest.raises(UsageError, match="several frames"):
        read(TF, [transforms(("a", "b", still), ("b", "c", still))])
    with pytest.raises(DataError, match="no tree"):
        read(TF, [transforms(("a", "b", still), ("b", "a", still))], "a")
    with pytest.raises(DataError, match="no transforms connect"):
        read(TF, [transforms(("a", "b", still), ("c", "d", still))], "b.d")
