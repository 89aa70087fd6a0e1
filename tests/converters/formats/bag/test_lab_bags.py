"""Bags with the topics that common robots record, which convert at once or by the command that is offered."""

import functools
from pathlib import Path

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.support import bags

STORE = get_typestore(Stores.ROS2_HUMBLE)
for _name, _text in {
    "interbotix_xs_msgs/msg/JointGroupCommand": "string name\nfloat32[] cmd",
    "interbotix_xs_msgs/msg/JointSingleCommand": "string name\nfloat32 cmd",
    "franka_msgs/msg/Errors": "bool joint_reflex\nbool cartesian_reflex",
    "franka_msgs/msg/FrankaState": (
        "std_msgs/Header header\nfloat64[7] q\nfloat64[16] O_T_EE\nErrors current_errors\n"
        "uint8 ROBOT_MODE_MOVE=2\nuint8 robot_mode"
    ),
}.items():
    STORE.register(get_types_from_msg(_text, _name))
STEPS = range(20)


def message(kind, *members):
    return STORE.types[kind.replace("/", "/msg/")](*members)


def header(time, frame=""):
    stamp = message("builtin_interfaces/Time", *divmod(bags.nanoseconds(time), 10**9))
    return message("std_msgs/Header", stamp, frame)


def joint_state(time, positions, velocity=(), effort=()):
    arrays = (np.array(values, float) for values in (list(positions.values()), velocity, effort))
    return message("sensor_msgs/JointState", header(time), list(positions), *arrays)


def vector(x=0.0, y=0.0, z=0.0):
    return message("geometry_msgs/Vector3", x, y, z)


def pose(time, x):
    parts = message("geometry_msgs/Point", x, 0, 0), message("geometry_msgs/Quaternion", 0, 0, 0, 1)
    return message("geometry_msgs/PoseStamped", header(time), message("geometry_msgs/Pose", *parts))


def transform(time, parent, child, offset):
    shift = message("geometry_msgs/Transform", offset, message("geometry_msgs/Quaternion", 0, 0, 0, 1))
    return message(
        "tf2_msgs/TFMessage", [message("geometry_msgs/TransformStamped", header(time, parent), child, shift)]
    )


def record(name, topics_at, extra=()):
    """All topics have a message at each step, and a camera has one just after."""
    messages = list(extra)
    for step in STEPS:
        time = step / 10
        messages += [(topic, time, value) for topic, value in topics_at(step, time)]
        messages.append(("/cam/image_raw", time + 0.01, bags.image(np.full((16, 16, 3), step, np.uint8))))
    return bags.write_mcap(Path(name), sorted(messages, key=lambda own: own[1]), store=STORE)


def aloha(step, time):
    for side, sign in (("left", 1), ("right", -1)):
        arm = np.array([sign * step, sign * 2 * step], np.float32)
        yield f"/puppet_{side}/joint_states", joint_state(time, {"waist": sign * step, "gripper": 0.5})
        yield (
            f"/puppet_{side}/commands/joint_group",
            message("interbotix_xs_msgs/JointGroupCommand", "arm", arm),
        )
        yield (
            f"/puppet_{side}/commands/joint_single",
            message("interbotix_xs_msgs/JointSingleCommand", "gripper", sign * step / 4),
        )


def franka(step, time):
    errors = message("franka_msgs/Errors", False, False)
    state = message(
        "franka_msgs/FrankaState", header(time), np.full(7, step / 2), np.eye(4).ravel(), errors, 2
    )
    yield "/franka_state_controller/franka_states", state
    yield "/joint_states", joint_state(time, {"joint1": step, "joint2": -step}, [1, 2], [3, 4])
    yield "/joint_states", joint_state(time, {"finger": step / 100})
    yield "/impedance_controller/equilibrium_pose", pose(time, step + 0.5)


def ur(step, time, order=("elbow", "shoulder")):
    positions = {"elbow": step, "shoulder": -step}
    yield "/joint_states", joint_state(time, {name: positions[name] for name in order}, [0, 0], [np.nan] * 2)
    wrench = message("geometry_msgs/Wrench", vector(z=step), vector(x=-step))
    yield "/wrench", message("geometry_msgs/WrenchStamped", header(time), wrench)
    if step == 0:
        points = [
            message(
                "trajectory_msgs/JointTrajectoryPoint",
                np.array([-due, due], float),
                *[np.empty(0)] * 3,
                message("builtin_interfaces/Duration", 0, due * 10**8),
            )
            for due in (0, 4, 8)
        ]
        yield (
            "/arm_controller/joint_trajectory",
            message("trajectory_msgs/JointTrajectory", header(time), ["shoulder", "elbow"], points),
        )


def rover(step, time):
    yield "/cmd_vel", message("geometry_msgs/Twist", vector(x=step), vector(z=-step))
    yield (
        "/joy",
        message("sensor_msgs/Joy", header(time), np.array([step], np.float32), np.array([1], np.int32)),
    )
    yield "/tf", transform(time, "odom", "base_link", vector(x=step))
    yield (
        "/scan",
        message(
            "sensor_msgs/LaserScan",
            header(time),
            0,
            1,
            0.5,
            0,
            0.1,
            0.1,
            9,
            np.array([1, np.inf, 3], np.float32),
            np.empty(0, np.float32),
        ),
    )
    if step == 0:
        yield "/tf_static", transform(time, "base_link", "camera", vector(z=2))
    if step in (3, 6):
        yield "/move_base_simple/goal", pose(time, step)
    yield "/cmd_vel_nav", message("geometry_msgs/Twist", vector(x=2 * step), vector())


def advised(cli, path):
    """Follows the warning that there is no action."""
    words = cli("inspect", path).text.split()
    return bags.convert(cli, path, "--action-keys", words[words.index("--action-keys") + 1].rstrip(","))


def test_both_arms_and_grippers_of_aloha_are_offered_as_the_action(cli):
    store = bags.follow(cli, record("aloha.mcap", aloha), says="several topics")
    assert store.episode(0)["action"].tolist() == [[n, 2 * n, n / 4, -n, -2 * n, -n / 4] for n in STEPS[:-1]]
    assert len(set(store.fields["action"].columns)) == 6
    observations = {"obs/cam_image_raw", "obs/puppet_left_joint_states", "obs/puppet_right_joint_states"}
    assert set(store.fields) == {*observations, "action", "timestamp"}


def test_a_glob_chooses_commands(cli):
    store = bags.convert(cli, record("aloha.mcap", aloha), "--action-keys", "/puppet_right/commands/*")
    assert store.episode(0)["action"][4].tolist() == [-4, -8, -1]
    assert "obs/puppet_right_joint_states" in store.fields


def test_the_target_of_a_franka_becomes_the_action_and_is_then_no_observation(cli):
    store = advised(cli, record("franka.mcap", franka))
    assert store.episode(0)["action"][4].tolist() == [4.5, 0, 0, 0, 0, 0, 1]
    assert not [name for name in store.fields if "equilibrium" in name]
    assert store.episode(0)["obs/joint_states"][4].tolist() == [4, -4, 0.04]
    assert store.episode(0)["obs/franka_state_controller_franka_states"][4, :8].tolist() == [*[2] * 7, 1]


def test_a_ur_follows_its_trajectory_and_measures_no_effort(cli):
    store = advised(cli, record("ur.mcap", ur))
    assert store.fields["action"].columns == ("shoulder", "elbow")
    assert store.episode(0)["action"][:, 1].tolist() == [0] * 4 + [4] * 4 + [8] * 11
    assert store.episode(0)["obs/wrench"][4].tolist() == [0, 0, 4, -4, 0, 0]
    assert "obs/joint_states_velocity" in store.fields
    assert "obs/joint_states_effort" not in store.fields
    assert "each joint's effort: left out" in cli("inspect", "ur.mcap").text


def test_without_commands_the_next_positions_can_be_the_action(cli):
    flags = "--action-from-next", "--action-keys", "/joint_states", "--drop", "/wrench"
    episode = bags.convert(cli, record("ur.mcap", ur), *flags).episode(0)
    assert (episode["obs/joint_states"][4].tolist(), episode["action"][4].tolist()) == ([4, -4], [5, -5])


def test_a_single_zero_for_all_velocities_does_not_cost_the_positions(cli):
    path = record("a.mcap", lambda step, time: [("/joints", joint_state(time, {"a": step, "b": 1}, [0]))])
    assert bags.convert(cli, path).episode(0)["obs/joints"][4].tolist() == [4, 1]


def test_bags_that_order_their_joints_differently_are_matched_by_name(cli):
    other = record("b.mcap", functools.partial(ur, order=("shoulder", "elbow")))
    store = bags.follow(cli, record("a.mcap", ur), other, says="by name")
    assert [episode["obs/joint_states"][4].tolist() for episode in store] == [[4, -4], [4, -4]]


def test_a_mobile_base_is_driven_by_its_last_velocity_and_clicks_do_not_cut_it(cli):
    store = bags.follow(cli, record("rover.mcap", rover), says="/cmd_vel, /cmd_vel_nav")
    assert store.episode(0)["action"].tolist() == [[n, 0, 0, 0, 0, -n] for n in STEPS]


def test_paths_take_a_frame_of_tf_and_parts_of_a_twist(cli):
    path = record("rover.mcap", rover)
    store = bags.convert(cli, path, "--map", "/tf.camera=obs/pose", "--map", "/joy.axes.0=action")
    assert store.episode(0)["obs/pose"].tolist() == [[n, 0, 2, 0, 0, 0, 1] for n in STEPS]
    store = bags.convert(cli, path, "--action-keys", "/cmd_vel.angular.z,/cmd_vel.linear.x", "--overwrite")
    assert store.episode(0)["action"].tolist() == [[-n, n] for n in STEPS]


@pytest.mark.parametrize(("last", "is_told"), [(3, True), (17, False)])
def test_a_sensor_that_takes_most_of_the_episode_with_it_is_named(cli, last, is_told):
    path = record("a.mcap", lambda step, time: [("/hand", pose(time, step))] if step <= last else [])
    assert ("to the last of /hand" in cli("inspect", path).text) == is_told
