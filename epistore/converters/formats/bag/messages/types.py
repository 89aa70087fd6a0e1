"""What each type of message is good for, and which reader takes it."""

import re
from typing import Any, Literal

from epistore.converters.formats.bag.messages.access import member
from epistore.converters.formats.bag.messages.numbers.flattened import FlatReader
from epistore.converters.formats.bag.messages.numbers.joints import (
    JointReader,
    TrajectoryReader,
    quantities_of,
)
from epistore.converters.formats.bag.messages.numbers.series import SeriesReader
from epistore.converters.formats.bag.messages.numbers.transforms import TransformReader

Kind = Literal["camera", "state", "command", "text", "transforms", "other"]

_KINDS: dict[Kind, str] = {
    "camera": r"sensor_msgs/(Compressed)?Image|foxglove/(RawImage|CompressedImage|CompressedVideo)",
    "state": (
        r"sensor_msgs/(JointState|Imu|NavSatFix|MagneticField|Range)|nav_msgs/Odometry|turtlesim/Pose"
        r"|geometry_msgs/(Pose|Twist|Wrench|Accel|Point|Vector3|Quaternion|Transform)(WithCovariance)?(Stamped)?"
        r"|geometry_msgs/Pose2D|std_msgs/Float(32|64)(MultiArray)?"
        r"|foxglove/(JointStates|Pose|PoseInFrame|Odometry|LocationFix|Vector3|Point3|Quaternion)"
    ),
    "command": r"sensor_msgs/Joy|trajectory_msgs/JointTrajectory",
    "text": r"std_msgs/String",
    "transforms": r"tf2?/(TF|tf)Message|foxglove/FrameTransforms?",
}
_PACKAGE_ALIASES = {"foxglove_msgs": "foxglove", "tf2_msgs": "tf2", "turtlesim_msgs": "turtlesim"}
_JOINT_STATES = ("sensor_msgs/JointState", "foxglove/JointStates")


def _plain_name(type_name: str) -> str:
    """`sensor_msgs/msg/Image` gives `sensor_msgs/Image`, and `foxglove.Pose` gives `foxglove/Pose`."""
    package, *rest = re.split(r"[/.]|::", type_name)
    return "/".join([_PACKAGE_ALIASES.get(package, package), *rest[-1:]])


def kind_of(type_name: str) -> Kind:
    """By its type alone. A `state` such as a twist is a command too, where its topic's name says so."""
    name = _plain_name(type_name)
    for kind, pattern in _KINDS.items():
        if re.fullmatch(pattern, name):
            return kind
    return "other"


def parts_of(type_name: str, first_message: Any) -> list[str]:
    """The paths of the streams that a topic gives as an observation. The empty path is the topic itself."""
    if _plain_name(type_name) in _JOINT_STATES:
        return ["", *quantities_of(first_message)[1:]]
    if _plain_name(type_name) == "sensor_msgs/Imu" and _lacks_orientation(first_message):
        return ["angular_velocity", "linear_acceleration"]
    return [""]


def _lacks_orientation(imu: Any) -> bool:
    """An IMU says so by a covariance that begins with -1."""
    covariance = member(imu, "orientation_covariance")
    return covariance is not None and list(covariance[:1]) == [-1]


def series_reader(type_name: str, path: str = "", *, by_header: bool = False) -> SeriesReader:
    """The reader of one stream of a topic that is no camera.

    Args:
        type_name: The topic's type, as the bag spells it.
        path: What follows the topic's name and a dot in `--map`, such as `velocity` or `pose.position`.
        by_header: Whether the clock is that of the headers, of which a message of transforms has several.
    """
    name = _plain_name(type_name)
    if name in _JOINT_STATES:
        return JointReader(path)
    if name == "trajectory_msgs/JointTrajectory":
        return TrajectoryReader(path)
    if kind_of(type_name) == "transforms":
        return TransformReader(path, by_header)
    return FlatReader(path)
