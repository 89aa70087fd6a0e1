"""Each way to store a bag gives the same episode, and a crash loses only what was not written."""

import contextlib
import io
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
import yaml
from google.protobuf.wrappers_pb2 import DoubleValue
from mcap.writer import IndexType
from mcap.writer import Writer as McapWriter
from mcap_protobuf.writer import Writer as ProtobufWriter

import epistore
from epistore.converters.formats.bag import extra
from epistore.jobs.demo import run as demo
from tests.support import bags
from tests.support.bags import assert_episodes, convert, follow, write_folder, write_mcap, write_ros1

MESSAGES, EPISODE = bags.arm_recording()
UNINDEXED = {"index_types": IndexType.NONE, "repeat_channels": False, "repeat_schemas": False}


def split(path, suffix=".mcap"):
    """A ROS 2 folder of eleven files, whose numbers do not sort as text."""
    path.mkdir()
    names = [f"{path.name}_{number}{suffix}" for number in range(11)]
    for number, name in enumerate(names):
        part = MESSAGES[9 * number : 9 * number + 9]
        if suffix == ".mcap":
            write_mcap(path / name, part, "NONE")
        else:
            db3(Path(f"part{number}"), part).rename(path / name)
    about = {"rosbag2_bagfile_information": {"relative_file_paths": names}}
    (path / "metadata.yaml").write_text(yaml.safe_dump(about))
    return path


def db3(path, messages=MESSAGES):
    return next(write_folder(path, messages).glob("*.db3"))


WRITERS = {
    "mcap": lambda path: write_mcap(path, MESSAGES, "NONE"),
    "mcap zstd": lambda path: write_mcap(path, MESSAGES, "ZSTD"),
    "mcap lz4": lambda path: write_mcap(path, MESSAGES, "LZ4"),
    "mcap without chunks": lambda path: write_mcap(path, MESSAGES, use_chunking=False),
    "mcap without an index": lambda path: write_mcap(path, MESSAGES, **UNINDEXED),
    "mcap of ros1": lambda path: write_mcap(path, MESSAGES, store=bags.ROS1),
    "ros1": lambda path: write_ros1(path, MESSAGES),
    "ros1 bz2": lambda path: write_ros1(path, MESSAGES, "BZ2"),
    "ros1 lz4": lambda path: write_ros1(path, MESSAGES, "LZ4"),
    "db3": db3,
    "db3 folder": lambda path: write_folder(path, MESSAGES),
    "db3 zstd": lambda path: write_folder(path, MESSAGES, compression="FILE"),
    "db3 with zstd messages": lambda path: write_folder(path, MESSAGES, compression="MESSAGE"),
    "mcap folder": lambda path: write_folder(path, MESSAGES, "MCAP"),
    "mcap folder zstd": lambda path: write_folder(path, MESSAGES, "MCAP", "FILE"),
    "split mcap": split,
    "split db3": lambda path: split(path, ".db3"),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_container_gives_the_episode(cli, kind):
    assert_episodes(convert(cli, WRITERS[kind](Path("run"))), [EPISODE])


def test_json_messages(cli):
    with Path("run.mcap").open("wb") as file:
        writer = McapWriter(file)
        writer.start()
        state, action = (writer.register_channel(topic, "json", 0) for topic in ("/state", "/action"))
        for step in range(3):
            writer.add_message(action, step, json.dumps({"grip": step / 2}).encode(), step)
            writer.add_message(state, step, json.dumps({"x": step + 0.5, "y": 0.25}).encode(), step)
        writer.finish()
    expected = {"obs/state": [[0.5, 0.25], [1.5, 0.25], [2.5, 0.25]], "action": [[0], [0.5], [1]]}
    assert_episodes(convert(cli, "run.mcap"), [expected])


def test_protobuf_messages(cli):
    with Path("run.mcap").open("wb") as file, ProtobufWriter(file) as writer:
        for step in range(3):
            writer.write_message("/action", DoubleValue(value=step / 2), step, step)
            writer.write_message("/state", DoubleValue(value=-step), step, step)
    assert_episodes(convert(cli, "run.mcap"), [{"obs/state": [[0], [-1], [-2]], "action": [[0], [0.5], [1]]}])


def test_a_folder_of_bags_gives_an_episode_for_each(cli):
    Path("all").mkdir()
    write_mcap(Path("all/a.mcap"), MESSAGES)
    write_ros1(Path("all/b.bag"), MESSAGES)
    split(Path("all/c"))
    store = convert(cli, "all")
    assert list(store.episodes.names) == ["a", "b", "c"]
    assert_episodes(store, [EPISODE] * 3)
    cli("verify", "out.zarr", "--against", "all")


def assert_is_start(store, least):
    steps = store.episodes.steps
    assert least <= steps < 30
    assert_episodes(store, [{name: values[:steps] for name, values in EPISODE.items()}])
    assert "cut short" in store.manifest.skipped[0].reason


@pytest.mark.parametrize("kind", ["mcap", "mcap zstd", "mcap without chunks", "ros1", "ros1 lz4", "db3"])
def test_a_crashed_bag_gives_its_whole_messages(cli, kind):
    path = WRITERS[kind](Path("run"))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 2 // 3])
    assert "/joint_states" in cli("inspect", path, status=1).err
    assert_is_start(follow(cli, path, says="cut short"), least=5)


@pytest.mark.parametrize("size", [0, 2500])
def test_a_crashed_folder_has_no_metadata_and_is_still_one_recording(cli, size):
    folder = split(Path("run"))
    for name in ("metadata.yaml", "run_10.mcap"):
        (folder / name).unlink()
    last = folder / "run_9.mcap"
    last.write_bytes(last.read_bytes()[:size])
    assert_is_start(follow(cli, folder, says="cut short"), least=26)


def test_db3_files_without_metadata_are_one_recording(cli):
    (split(Path("run"), ".db3") / "metadata.yaml").unlink()
    assert_episodes(convert(cli, "run"), [EPISODE])


@pytest.mark.parametrize(
    ("first", "second", "cut"),
    [("arm_2024-05-01-10-00-00_0", "arm_2024-05-01-10-00-02_1", 51), ("arm_0", "arm_1", 50)],
)
def test_split_ros1_bags_are_one_recording(cli, first, second, cut):
    Path("run").mkdir()
    write_ros1(Path(f"run/{first}.bag"), MESSAGES[:cut])
    write_ros1(Path(f"run/{second}.bag"), MESSAGES[cut:])
    assert_episodes(convert(cli, "run"), [EPISODE])
    assert cli("inspect", "run/*.bag", "--json").json["episodes"] == 2


@pytest.mark.parametrize("start", [0, 3.1])
def test_numbered_ros1_bags_that_do_not_adjoin_are_episodes(cli, start):
    Path("run").mkdir()
    write_ros1(Path("run/episode_0.bag"), MESSAGES)
    write_ros1(Path("run/episode_1.bag"), [(topic, start + time, own) for topic, time, own in MESSAGES])
    assert_episodes(convert(cli, "run"), [EPISODE] * 2)


def test_a_pause_gets_the_flag_that_cuts_there(cli):
    write_mcap(Path("one.mcap"), MESSAGES)
    write_mcap(Path("two.mcap"), MESSAGES + [(topic, time + 10, own) for topic, time, own in MESSAGES])
    assert "--split-gap" not in cli("convert", "one.mcap", "-o", "one.zarr", "--workers", 1).out
    shown = cli("convert", "two.mcap", "-o", "two.zarr", "--workers", 1).out
    assert "--split-gap 1 starts" in " ".join(shown.split())
    assert_episodes(convert(cli, "two.mcap", "--split-gap", 1), [EPISODE] * 2)


def test_a_packed_file_that_is_cut_at_its_start(cli):
    file = next(WRITERS["db3 zstd"](Path("run")).glob("*.zstd"))
    file.write_bytes(file.read_bytes()[:100])
    assert "ends before its first whole block" in cli("inspect", "run", status=1).err


def test_finished_files_that_are_named_as_their_folder_stay_apart(cli):
    Path("episode").mkdir()
    for number in range(2):
        write_mcap(Path(f"episode/episode_{number}.mcap"), MESSAGES)
    assert_episodes(convert(cli, "episode"), [EPISODE] * 2)


def test_messages_in_the_log_of_a_database_are_read(cli):
    path = db3(Path("run"))
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        rows = database.execute("SELECT * FROM messages WHERE id > 9").fetchall()
        database.execute("DELETE FROM messages WHERE id > 9")
        database.execute("PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        shutil.copytree("run", "killed")
    before = {file: file.read_bytes() for file in Path("killed").iterdir()}
    assert_episodes(convert(cli, "killed"), [EPISODE])
    assert before == {file: file.read_bytes() for file in Path("killed").iterdir()}


def test_a_missing_file_of_a_split_bag(cli):
    (split(Path("run")) / "run_9.mcap").unlink()
    Path("run/run_10.mcap").unlink()
    store = follow(cli, "run", says="it is missing")
    assert_episodes(store, [{name: values[:26] for name, values in EPISODE.items()}])


def test_a_changed_byte_fails_the_checksum(cli):
    path = write_mcap(Path("bad.mcap"), MESSAGES, "NONE")
    data = bytearray(path.read_bytes())
    data[data.index(EPISODE["action"][7].tobytes())] ^= 1
    path.write_bytes(data)
    write_mcap(Path("good.mcap"), MESSAGES)
    assert_episodes(follow(cli, "*.mcap", says="checksum"), [EPISODE])


@pytest.mark.parametrize("kind", ["mcap", "mcap lz4", "ros1", "db3"])
def test_mangled_files_give_only_our_errors(kind):
    path, rng = WRITERS[kind](Path("run")), np.random.default_rng(0)
    whole = path.read_bytes()
    for _ in range(8):
        data = io.BytesIO(whole)
        for place in rng.integers(16, len(whole), 12).tolist():
            data.seek(place)
            data.write(rng.bytes(4))
        path.write_bytes(data.getvalue())
        with contextlib.suppress(epistore.EpistoreError):
            epistore.inspect(path, workers=1)


def test_without_the_extra_the_error_names_it(cli, monkeypatch):
    write_mcap(Path("run.mcap"), MESSAGES)
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    assert '".[ros]"' in cli("inspect", "run.mcap", status=2).err
    monkeypatch.setattr(demo, "RECORDINGS", {name: demo.RECORDINGS[name] for name in ("bag", "table.csv")})
    assert [step.source.name for step in demo.run_demo(Path("demo"))] == ["table.csv"]
