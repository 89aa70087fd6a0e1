"""From topics to fields, episodes and tasks."""

import contextlib
import re
import sqlite3
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.support.bags import (
    arm_recording,
    assert_episodes,
    convert,
    follow,
    joints,
    jpeg,
    plain,
    write_folder,
    write_mcap,
)

MESSAGES, EPISODE = arm_recording()


def write(*extra, messages=MESSAGES, **options):
    return write_mcap(
        Path("run.mcap"), sorted([*messages, *extra], key=lambda message: message[1]), **options
    )


def steps(start, stop):
    return {name: values[start:stop] for name, values in EPISODE.items()}


def kinds(store):
    return {finding.kind for finding in store.manifest.findings}


def test_a_command_is_held_and_nothing_comes_from_the_future(cli):
    states = [("/joint_states", step / 10, joints([step])) for step in range(5)]
    path = write(("/cmd", 0.05, plain(7.0)), ("/cmd", 0.25, plain(9.0)), messages=states)
    expected = {"obs/joint_states": [[0], [1], [2], [3]], "action": [[7], [7], [9], [9]]}
    assert_episodes(convert(cli, path, "--rate", 10), [expected | {"timestamp": [0, 0.1, 0.2, 0.3]}])


def test_jpeg_bytes_are_kept(cli):
    frames = [simplejpeg.encode_jpeg(frame) for frame in EPISODE["obs/front"][:3]]
    store = convert(cli, write(messages=[("/front", step, jpeg(data)) for step, data in enumerate(frames)]))
    assert list(map(bytes, store.read_jpeg("obs/front", 0, 3))) == frames


def test_map_takes_only_what_it_names(cli):
    flags = "--map", "/joint_states.position.joint_1=obs/elbow", "--map", "arm/command=action"
    store = convert(cli, write(), *flags, "--reference", "/arm/command")
    assert set(store.fields) == {"obs/elbow", "action", "timestamp"}
    assert_episodes(store, [{"obs/elbow": EPISODE["obs/joint_states"][:, 1:2], "action": EPISODE["action"]}])
    assert "/front" in store.manifest.left_out


def test_topics_under_action_are_joined(cli):
    flags = "--map /front=obs/front --map /arm/command=action/arm --map /grip=action/grip"
    store = convert(cli, write(("/grip", 0, plain(0.5))), *flags.split())
    assert_episodes(store, [{"action": np.column_stack([EPISODE["action"], np.full(30, 0.5)])}])


@pytest.mark.parametrize(
    "flag", ["--map=/joint_state=obs/q", "--split-topic=joint_state", "--task-topic=joint_state"]
)
def test_a_misspelt_topic_gets_the_right_name(cli, flag):
    assert "Did you mean '/joint_states'" in cli("inspect", write(), flag, status=1).err


def test_several_commands_are_listed(cli):
    path = write(("/base/cmd_vel", 0, plain(1.0)))
    assert_episodes(follow(cli, path, says="/arm/command, /base/cmd_vel"), [EPISODE])


def test_no_command_is_a_warning(cli):
    renamed = [(topic.replace("command", "goal"), *rest) for topic, *rest in MESSAGES]
    store = convert(cli, write(messages=renamed))
    assert "action" not in store.fields
    assert any("--map" in finding.message for finding in store.manifest.findings)


@pytest.mark.parametrize(
    ("extra", "status"),
    [([], 0), ([("/cmd", 0, plain(1.0))], 1)],
)
def test_inspect_lists_the_topics(cli, extra, status):
    run = cli("inspect", write(("/log", 0, plain("hello")), *extra), status=status)
    shown = " ".join((run.out + run.err).split())
    assert re.search(r"/arm/command sensor_msgs/msg/JointState 30 (messages, )?10\.0", shown)
    assert "/log std_msgs/msg/String 1" in shown


def test_inspect_lists_the_topics_when_a_message_is_at_fault(cli):
    shown = cli("inspect", write(("/front", 9, jpeg(b"no picture"))), status=1).err
    assert "30 messages, 10.0 Hz" in shown


def old_db3(topic):
    """With a lab's own type, and no definitions."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg("float64 width", "lab/msg/Grip"))
    grips = [(topic, step / 10, store.types["lab/msg/Grip"](step / 4)) for step in range(31)]
    folder = write_folder(Path("run"), [*MESSAGES, *grips], store=store)
    with contextlib.closing(sqlite3.connect(next(folder.glob("*.db3")), isolation_level=None)) as database:
        database.execute("DROP TABLE message_definitions")
    return folder


def test_msg_dir_gives_the_definitions_that_an_old_db3_lacks(cli):
    words = old_db3("/grip"), "--map", "/grip=obs/grip"
    assert "lab/msg/Grip.msg with --msg-dir" in cli("inspect", *words, status=1).err
    assert "names no folder" in cli("inspect", *words, "--msg-dir", "src", status=2).err
    Path("src/lab/msg").mkdir(parents=True)
    Path("src/lab/msg/Grip.msg").write_text("# In metres.\r\nfloat64 width\r\n", "utf-8-sig")
    assert_episodes(convert(cli, *words, "--msg-dir", "src"), [{"obs/grip": np.arange(31)[:, None] / 4}])


def test_an_unused_topic_is_never_decoded(cli):
    store = convert(cli, old_db3("/grip"))
    assert_episodes(store, [EPISODE])
    assert "left_out" not in kinds(store)


def test_a_state_that_cannot_be_decoded_is_left_out_with_a_warning(cli):
    store = convert(cli, old_db3("/grip/state"))
    assert_episodes(store, [EPISODE])
    assert "left_out" in kinds(store)


def test_a_broken_camera_can_be_dropped(cli):
    path = write(*(("/wrist", time, jpeg(b"no picture")) for time in (0, 3)))
    assert_episodes(follow(cli, path, says="/wrist"), [EPISODE])


def test_a_broken_message_is_skipped_on_request(cli):
    folder = write_folder(Path("run"), [*MESSAGES, ("/arm/command", 9, joints([0, 0]))])
    with contextlib.closing(sqlite3.connect(next(folder.glob("*.db3")), isolation_level=None)) as database:
        database.execute("UPDATE messages SET data = substr(data, 1, 20) WHERE id = ?", [len(MESSAGES) + 1])
    store = follow(cli, folder, says="row 30")
    assert_episodes(store, [EPISODE])
    assert "1 message that cannot be decoded" in store.manifest.skipped[0].reason


def test_split_gap(cli):
    paused = [message for message in MESSAGES if not 1.005 < message[1] < 2]
    assert_episodes(convert(cli, write(messages=paused), "--split-gap", 0.5), [steps(0, 10), steps(20, 30)])


@pytest.mark.parametrize(
    ("marks", "spans"),
    [
        ({0: True, 0.5: True, 1.005: False, 2: True}, [(0, 10), (20, 30)]),
        ({0: "start", 1.005: "stop", 2: "start"}, [(0, 10), (20, 30)]),
        ({0: 0, 0.5: 0, 1.005: 1}, [(0, 10), (11, 30)]),
        ({0: "next", 1.005: "next"}, [(0, 10), (11, 30)]),
    ],
)
def test_split_topic(cli, marks, spans):
    path = write(*(("/episode", time, plain(value)) for time, value in marks.items()))
    assert_episodes(convert(cli, path, "--split-topic", "/episode"), [steps(*span) for span in spans])


def test_the_task_comes_from_the_metadata_a_topic_or_the_flag(cli):
    def tasks(*words):
        return cli("inspect", *words, "--json").json["tasks"]

    assert tasks(write(metadata={"task": "wipe"})) == {"wipe": 1}
    assert tasks(write_folder(Path("run"), MESSAGES, custom={"lerobot.operator_prompt": "fold"})) == {
        "fold": 1
    }
    path = write(("/task", 0, plain("pick")), ("/said", 1, plain("push")), metadata={"task": "wipe"})
    assert tasks(path) == {"pick": 1}
    assert tasks(path, "--task-topic", "/said") == {"push": 1}
    assert tasks(write(), "--task", "pour") == {"pour": 1}


def test_a_task_that_changes_is_a_warning_whose_advice_splits(cli):
    path = write(("/task", 0, plain("pick")), ("/task", 1.005, plain("place")))
    assert "--split-topic /task" in cli("inspect", path).text
    assert list(convert(cli, path, "--split-topic", "/task").episodes.tasks) == ["pick", "place"]


def test_one_clock_for_all_streams(cli):
    states = [("/joint_states", step, joints([step], step + 200)) for step in range(4)]
    commands = [("/command", step + 0.5, joints([step], step + 200)) for step in range(4)]
    path = write(*commands, messages=states)
    store = convert(cli, path)
    assert_episodes(store, [{"obs/joint_states": [[1], [2], [3]], "action": [[0], [1], [2]]}])
    assert "clock_skew" in kinds(store)
    both = np.arange(4)[:, None]
    store = convert(cli, path, "--clock", "header", "--overwrite")
    assert_episodes(store, [{"obs/joint_states": both, "action": both}])


def test_stamps_near_log_time_are_no_skew(cli):
    assert "clock_skew" not in kinds(convert(cli, write()))


def test_the_header_clock_needs_stamps(cli):
    unstamped = [
        (topic, time, joints(own.position) if "command" in topic else own) for topic, time, own in MESSAGES
    ]
    assert_episodes(follow(cli, write(messages=unstamped), "--clock", "header", says="no stamp"), [EPISODE])
