"""Bags that other people recorded, against their messages as rosbags and mcap give them."""

import io
import json
import re
import shlex
import shutil
import struct
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from PIL import Image
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

import epistore
from epistore.batches import Windows


@pytest.fixture
def bags(shared):
    return shared / "bags"


def messages_of(path, *topics, decode=True):
    """By topic, a list of (log time, message)."""
    found = defaultdict(list)
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
        for connection, time, data in reader.messages():
            if connection.topic in topics:
                message = reader.deserialize(data, connection.msgtype) if decode else bytes(data)
                found[connection.topic].append((time, message))
    return found


def rows_of(reference, observations, commands=()):
    start = max(stream[0][0] for stream in (*observations, *commands))
    stop = min(stream[-1][0] for stream in observations)
    return [time for time, _ in reference if start <= time <= stop]


def held(stream, rows, value):
    return [value([message for time, message in stream if time <= row][-1]) for row in rows]


def xyz(*vectors):
    return [getattr(vector, axis) for vector in vectors for axis in "xyzw" if hasattr(vector, axis)]


def pose(message):
    return xyz(message.pose.position, message.pose.orientation)


def imu(message):
    return xyz(message.orientation, message.angular_velocity, message.linear_acceleration)


def grey(message):
    return message.data.reshape(message.height, message.width)


def converted(cli, path, *flags, output="out.zarr"):
    cli("convert", path, *flags, "-o", output, "--workers", 1)
    cli("verify", output, "--against", path)
    return epistore.open(output)


def offered_flags(cli, path):
    return shlex.split(cli("inspect", path, status=1).err.splitlines()[-1])[3:]


def assert_fields(store, expected):
    assert len(store) == 1
    for name, values in expected.items():
        np.testing.assert_array_equal(store.episode(0)[name], values, err_msg=name)


@pytest.mark.parametrize("name", ["example-lz4.bag", "example-bz2.bag"])
def test_turtles(cli, bags, name):
    path = bags / "turtlesim" / name
    topics = [f"/turtle{number}/{kind}" for kind in ("pose", "cmd_vel") for number in (1, 2)]
    first, second, *commands = map(messages_of(path, *topics).get, topics)
    assert [len(stream) for stream in (first, second, *commands)] == [1344, 1344, 357, 208]
    store = converted(cli, path, "--action-keys", "/turtle1/cmd_vel,/turtle2/cmd_vel", "--rate", 10)
    start = max(stream[0][0] for stream in (first, second, *commands))
    rows = range(start, min(first[-1][0], second[-1][0]) + 1, 10**8)
    actions = np.hstack([held(own, rows, lambda twist: xyz(twist.linear, twist.angular)) for own in commands])
    poses = held(
        first, rows, lambda own: [own.x, own.y, own.theta, own.linear_velocity, own.angular_velocity]
    )
    assert_fields(store, {"action": actions, "obs/turtle1_pose": poses})
    np.testing.assert_array_equal(Windows(store.path, normalize=None)[5]["action"], np.float32(actions[4:20]))


def test_one_of_two_turtles_is_offered(cli, bags):
    path = bags / "turtlesim/example-lz4.bag"
    flags = offered_flags(cli, path)
    assert flags == ["--action-keys", "/turtle1/cmd_vel", "--drop", "/turtle2/*"]
    shapes = {name: field.shape for name, field in converted(cli, path, *flags).fields.items()}
    assert shapes == {"obs/turtle1_pose": (5,), "action": (6,), "timestamp": ()}


def test_convert_lists_the_streams_of_a_camera_and_inspect_its_settings_too(cli, bags):
    briefly = cli("convert", bags / "realsense", "-o", "a.zarr", status=1).err
    assert "Color_0/image/metadata" in briefly
    assert "option/Gamma" not in briefly
    assert "option/Gamma" in cli("inspect", bags / "realsense", status=1).err


def test_a_turtle_in_tf_is_where_its_pose_says(cli, bags):
    flags = "--map", "/tf.turtle1=obs/frame", "--map", "/turtle1/pose=obs/pose", "--align", "nearest"
    episode = converted(cli, bags / "turtlesim/example-lz4.bag", *flags).episode(0)
    np.testing.assert_allclose(episode["obs/frame"][:, :2], episode["obs/pose"][:, :2], atol=0.05)


@pytest.mark.parametrize("clock", ["log", "header"])
def test_a_camera_with_poses_and_an_imu(cli, bags, clock):
    path = bags / "camera-pose-imu/tiny_svo.bag"
    topics = "/camera/image_raw", "/Rig", "/imu/data", "/imu/magnetometer"
    streams = list(map(messages_of(path, *topics).get, topics))
    assert [len(stream) for stream in streams[:3]] == [10, 42, 35]
    if clock == "header":
        streams = [
            [(own.header.stamp.sec * 10**9 + own.header.stamp.nanosec, own) for _, own in stream]
            for stream in streams
        ]
    rows = rows_of(streams[0], streams)
    store = converted(cli, path, "--clock", clock)
    expected = {
        "obs/camera_image_raw": held(streams[0], rows, grey),
        "obs/Rig": held(streams[1], rows, pose),
        "obs/imu_data": held(streams[2], rows, imu),
        "timestamp": [(row - rows[0]) / 1e9 for row in rows],
    }
    assert_fields(store, expected)
    assert "clock_skew" in {finding.kind for finding in store.manifest.findings}


def test_a_batch_of_grey_frames(cli, bags):
    path = bags / "camera-pose-imu/tiny_svo.bag"
    store = converted(cli, path, "--action-keys", "/Rig")
    frames = [grey(message) for _, message in messages_of(path, "/camera/image_raw")["/camera/image_raw"]]
    np.testing.assert_array_equal(Windows(store.path)[1]["images"]["camera_image_raw"].squeeze(), frames[:2])


@pytest.mark.parametrize("name", ["tiny.bag", "tiny.mcap"])
def test_one_recording_as_ros1_and_as_mcap(cli, bags, name):
    found = messages_of(bags / "ros1-mcap/tiny.bag", "/dvs/image_raw", "/dvs1/image_raw")
    rows = rows_of(found["/dvs1/image_raw"], found.values())
    expected = {
        f"obs/{own}_image_raw": held(found[f"/{own}/image_raw"], rows, grey) for own in ("dvs", "dvs1")
    }
    assert_fields(converted(cli, bags / "ros1-mcap" / name), expected)


def test_an_old_db3_without_definitions(cli, bags):
    path = bags / "pose-imu-db3"
    before = {file: file.stat().st_mtime_ns for file in path.iterdir()}
    store = converted(cli, path, "--reference", "/imu")
    assert {file: file.stat().st_mtime_ns for file in path.iterdir()} == before
    shutil.copytree(path, "copy", copy_function=shutil.copyfile)  # SQLite writes beside what rosbags opens
    Path("copy").chmod(0o755)
    found = messages_of(Path("copy"), "/imu", "/pose")
    assert [len(stream) for stream in found.values()] == [1565, 1565]
    rows = rows_of(found["/imu"], found.values())
    assert_fields(
        store, {"obs/imu": held(found["/imu"], rows, imu), "obs/pose": held(found["/pose"], rows, pose)}
    )


@pytest.mark.parametrize("camera", ["camera/frontleft", "camera/hand_color", "camera/hand_mono"])
def test_spot_frames_raw_and_as_jpeg(cli, bags, camera):
    topic, folder = f"/spot/{camera}/image", bags / "spot-images"
    ((_, raw),) = messages_of(folder / "raw.bag", topic)[topic]
    ((_, packed),) = messages_of(folder / "compressed.bag", f"{topic}/compressed")[f"{topic}/compressed"]
    pixels = raw.data.reshape(raw.height, raw.width, -1)
    pixels = (pixels[..., ::-1] if raw.encoding == "bgr8" else pixels).squeeze()
    assert_fields(converted(cli, folder / "raw.bag", "--map", f"{topic}=obs/cam"), {"obs/cam": [pixels]})
    store = converted(cli, folder / "compressed.bag", "--map", f"{topic}/compressed=obs/cam", output="b.zarr")
    assert bytes(store.read_jpeg("obs/cam", 0, 1)[0]) == packed.data.tobytes()
    frame = store.episode(0)["obs/cam"][0].astype(float)
    assert np.abs(frame - np.asarray(Image.open(io.BytesIO(packed.data)))).mean() < 0.5
    np.testing.assert_allclose(frame.mean((0, 1)), pixels.mean((0, 1)), atol=1)  # so red and blue agree


@pytest.mark.parametrize(
    ("name", "suffix"),
    [("raw.bag", ""), ("compressed.bag", "/compressed"), ("compressedDepth.bag", "/compressedDepth")],
)
def test_spot_depth_is_exact(cli, bags, name, suffix):
    topic = "/spot/depth/frontleft/image"
    ((_, raw),) = messages_of(bags / "spot-images/raw.bag", topic)[topic]
    store = converted(cli, bags / "spot-images" / name, "--map", f"{topic}{suffix}=obs/depth")
    assert_fields(store, {"obs/depth": [raw.data.view("<u2").reshape(raw.height, raw.width)]})


def test_realsense_images_have_four_bytes_too_many(cli, bags):
    path, topic = bags / "realsense/test_rs.bag", "/device_0/sensor_0/Depth_0/image/data"
    store = converted(cli, path, *offered_flags(cli, path))
    name = "obs/device_0_sensor_0_Depth_0_image_data"
    size = store.fields[name].row_bytes
    messages = [data for _, data in messages_of(path, topic, decode=False)[topic]]
    assert [struct.unpack_from("<I", data, len(data) - size - 8) for data in messages] == [(size,)] * 6
    assert [frame.tobytes() for frame in store.episode(0)[name]] == [
        data[-size - 4 : -4] for data in messages
    ]


def test_five_files_are_one_recording(cli, bags):
    path = bags / "split-mcap"
    counts = re.findall(r"String +([\d,]+) messages", cli("inspect", path, status=1).err)
    assert sum(map(int, counts)) == 6074
    texts = [message.data for _, message in messages_of(path, "AAA")["AAA"]]
    assert_fields(converted(cli, path, "--map", "AAA=obs/text"), {"obs/text": texts})


def test_a_db3_that_is_compressed_whole(cli, bags):
    texts = [message.msg for _, message in messages_of(bags / "zstd-db3", "/rosout")["/rosout"]]
    assert len(texts) == 6
    assert_fields(converted(cli, bags / "zstd-db3", "--map", "/rosout.msg=obs/text"), {"obs/text": texts})


def test_json_messages(cli, bags):
    path, found = bags / "desktop-json-mcap/example.mcap", defaultdict(list)
    shown = " ".join(cli("inspect", path, status=1).err.split())
    assert "screen desktop/ScreenCaptured 590 messages" in shown
    assert "mouse/state is left out: 'buttons' has" in shown
    with path.open("rb") as file:
        for _, channel, message in make_reader(file).iter_messages():
            found[channel.topic].append((message.log_time, json.loads(message.data)))
    rows = rows_of(found["screen"], [found["screen"]], [found["mouse"]])
    flags = "--map screen.utc_ns=obs/utc --map mouse.x=action/x --map mouse.y=action/y"
    expected = {
        "obs/utc": held(found["screen"], rows, lambda own: [own["utc_ns"]]),
        "action": held(found["mouse"], rows, lambda own: [own["x"], own["y"]]),
    }
    assert_fields(converted(cli, path, *flags.split()), expected)


def test_an_unknown_encoding_is_listed_with_and_without_chunks_and_an_index(cli, bags):
    paths = list((bags / "mcap-conformance").iterdir())
    assert len(paths) == 3
    for path in paths:
        assert "10 messages" in cli("inspect", path, status=1).err
        assert "encoded as 'a'" in cli("inspect", path, "--map", "example=obs/x", status=1).err
