"""The advice on conversations, LeRobot datasets, encodings and statistics, followed as a user would."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import epistore
from tests.support.chats import said, write_rows
from tests.support.recordings import random_episodes
from tests.support.robots import CAMERA, encoded, write_lerobot
from tests.support.videos import numbered, write_video

CHAT = {"messages": said("user: Hi", "assistant: Hello")}


def refusal(cli, *words, status=1):
    return " ".join(cli(*words, status=status).err.split())


def followed(cli, source, advice, *flags, status=1):
    """The store that a conversion makes once it has the flags that its error names."""
    words = ("convert", source, "-o", "a.zarr", "--workers", 1, *flags)
    assert advice[0] in refusal(cli, *words, status=status)
    cli(*words, *advice)
    return epistore.open("a.zarr")


def text_of(episode):
    return bytes(episode["token_ids"].tolist()).decode()


def test_conversations_need_a_tokenizer(cli):
    store = followed(cli, write_rows("a.jsonl", [CHAT]), ["--tokenizer", "bytes"], status=2)
    assert list(map(text_of, store)) == ["user: Hi\x03\nassistant: Hello\x03"]


@pytest.mark.parametrize("bad", [{"messages": [{"role": "user"}, 3]}, {"messages": said("user: \ud800")}])
def test_a_bad_conversation_is_skipped(cli, bad):
    store = followed(cli, write_rows("a.jsonl", [CHAT, bad, CHAT]), ["--skip-bad"], "--tokenizer", "bytes")
    assert list(map(text_of, store)) == ["user: Hi\x03\nassistant: Hello\x03"] * 2


TABLE = "in/data/chunk-000/episode_000001.parquet"
VIDEO = f"in/videos/chunk-000/{CAMERA}/episode_000001.mp4"
DAMAGE = {
    "no table": lambda: Path(TABLE).unlink(),
    "short table": lambda: pl.read_parquet(TABLE).head(3).write_parquet(TABLE),
    "no video": lambda: Path(VIDEO).unlink(),
    "short video": lambda: write_video(Path(VIDEO), map(numbered, range(3)), 30),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_lerobot_episode_is_skipped(cli, damage):
    episodes = random_episodes()
    write_lerobot(Path("in"), episodes, "v2.1", video=True)
    DAMAGE[damage]()
    store = followed(cli, "in", ["--skip-bad"])
    assert [e["action"].tolist() for e in store] == [e["action"].tolist() for e in episodes[::2]]


def test_a_lerobot_camera_with_a_gap_is_dropped(cli):
    episodes = random_episodes([9])
    table = write_lerobot(Path("in"), episodes) / "data/chunk-000/file-000.parquet"
    frames = [{"bytes": None if step == 4 else encoded(numbered(step)), "path": "x"} for step in range(9)]
    pl.read_parquet(table).with_columns(pl.Series(CAMERA, frames)).write_parquet(table)
    store = followed(cli, "in", ["--drop", CAMERA])
    np.testing.assert_array_equal(next(iter(store))["action"], episodes[0]["action"])


@pytest.mark.parametrize("rows", [2, 50_000])
@pytest.mark.parametrize(("encoding", "task"), [("cp1252", "Café"), ("shift_jis", "レース")])
def test_the_encoding_is_named(cli, rows, encoding, task):
    text = "episode,obs,action,task\n" + "0,0.5,1,plain\n" * rows + f"1,0.5,1,{task}\n"
    Path("a.csv").write_bytes(text.encode(encoding))
    assert "--encoding" in cli("inspect", "a.csv", "--encoding", "ascii", status=1).err
    cli("convert", "a.csv", "-o", "a.zarr", "--encoding", encoding)
    assert list(epistore.open("a.zarr").episodes.tasks) == ["plain", task]


def write_log(**arrays):
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=(40, width)) for name, width in arrays.items()}
    np.savez("a.npz", **arrays, done=np.arange(40) % 20 == 19)
    return arrays


def test_statistics_of_deltas_need_a_horizon(cli):
    write_log(obs=2, action=2)
    words = ("fit-norm", "a.npz", "--for", "openpi", "--delta", "0-1")
    assert "--horizon" in refusal(cli, *words, status=2)
    assert len(cli(*words, "--horizon", 4).json["norm_stats"]["actions"]["mean"]) == 2


def test_statistics_are_saved_in_a_store(cli):
    write_log(obs=2, action=2)
    assert "--save keeps statistics in a store" in refusal(
        cli, "fit-norm", "a.npz", "--save", "own", status=2
    )
    cli("convert", "a.npz", "-o", "a.zarr")
    assert "own" in "".join(cli("fit-norm", "a.zarr", "--save", "own")[1:])


def test_a_trainer_takes_the_state_that_is_named(cli):
    arrays = write_log(obs=2, joints=3, action=2)
    words = ("fit-norm", "a.npz", "--for", "openpi", "--drop", "obs")
    mean = cli(*words, "--state-keys", "joints").json["norm_stats"]["state"]["mean"]
    np.testing.assert_allclose(mean, arrays["joints"].mean(axis=0), atol=1e-6)


def test_a_dimension_that_blows_up_is_left_alone(cli):
    action = np.c_[np.linspace(-1, 1, 400), np.arange(400) == 7]
    np.savez("a.npz", obs=action[:, :1], action=action)
    words = ("fit-norm", "a.npz", "--for", "openpi", "--horizon", 1)
    advice = re.search(r"add (--leave-alone \d+)", refusal(cli, *words, status=0))
    assert "dimension 1" not in refusal(cli, *words, *advice[1].split(), status=0)
