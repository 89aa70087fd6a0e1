"""`diff`, on datasets whose differences are planted."""

import copy
import json
import tracemalloc

import numpy as np
import pytest

import epistore
from epistore.prep import blocks
from tests.support.chats import said, write_rows
from tests.support.gamepads import random_controls, write_chunk
from tests.support.gcs import gcs_server
from tests.support.recordings import random_episodes, write_robomimic
from tests.support.robots import write_lerobot

pytestmark = pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")
LISTS = ("fields", "metadata", "added", "removed", "changed", "renamed", "renumbered", "reordered", "splits")


def told(a, b, **options):
    """The lists of the report that have entries."""
    report = epistore.diff(a, b, workers=1, **options).to_json()
    found = {key: report[key] for key in LISTS if report[key]}
    assert report["equal"] == (not found)
    return found


def numbers(pairs):
    return [(pair["a"]["number"], pair["b"]["number"]) for pair in pairs]


@pytest.fixture
def episodes():
    return random_episodes((9, 20, 13, 9, 11))


@pytest.mark.parametrize("format", ["reach.hdf5", "lerobot"])
def test_a_source_equals_its_store(demo, stored, format):
    store = stored(demo / format, val_ratio=0.3, gamma=0.9, exclude="1")
    assert told(demo / format, store) == told(store, demo / format) == {}
    assert [own["number"] for own in told(store, demo / format, as_is=True)["added"]] == [1]


def test_a_store_that_grew(episodes, stored):
    first, second = write_robomimic("1.hdf5", episodes[:3]), write_robomimic("2.hdf5", episodes[3:])
    before, grown = stored(first, val_ratio=0.4), stored(first, val_ratio=0.4).path
    epistore.append(grown, second, workers=1)
    assert told([first, second], grown) == {}
    found = told(before, grown)
    assert list(found) == ["added"]
    assert [own["number"] for own in found["added"]] == [3, 4]


@pytest.mark.parametrize("block_bytes", [64, 1 << 22])
def test_each_changed_value_is_found_at_its_step(episodes, monkeypatch, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    other = copy.deepcopy(episodes)
    planted = {0: {"action": 0}, 1: {"obs/pos": 19, "reward": 4}, 2: {"obs/pos": 0}, 4: {"obs/grip": 10}}
    for episode, fields in planted.items():
        for name, step in fields.items():
            rows = other[episode][name]
            rows[step:] = np.nextafter(rows[step:], 100)
    found = told(episodes, other)
    assert list(found) == ["changed"]
    assert {change["a"]["number"]: change["fields"] for change in found["changed"]} == planted


def test_nan_equals_nan_and_no_number(episodes):
    other = copy.deepcopy(episodes)
    episodes[1]["action"][3, 0], other[1]["action"][3, 0] = np.nan, -np.nan
    episodes[0]["score"] = other[0]["score"] = float("nan")
    assert told(episodes, other) == {}
    other[1]["action"][3, 0] = 0
    assert told(episodes, other)["changed"][0]["fields"] == {"action": 3}


def test_a_change_of_fields_changes_no_episode(episodes):
    other = [
        {"obs/pos": e["obs/pos"][:, :2], "action": e["action"].astype("f8"), "obs/new": e["obs/grip"]}
        for e in episodes
    ]
    found = told(episodes, other)
    assert list(found) == ["fields"]
    assert {own["field"]: own["change"] for own in found["fields"]} == {
        "obs/pos": "shape",
        "obs/grip": "removed",
        "obs/new": "added",
        "action": "dtype",
        "reward": "removed",
    }
    assert told(episodes, other, ignore="obs/*,action,reward") == {}


def test_columns_are_compared_by_name(episodes, stored, tmp_path):
    write_lerobot(tmp_path / "robot", episodes)
    whole, chosen = stored("robot"), stored("robot", select=["action=d,a"])
    assert list(told(whole, chosen)) == ["fields"]
    for episode in episodes:
        episode["action"][:, 3] = episode["action"][:, 3] * 2 + 1
    write_lerobot(tmp_path / "moved", episodes)
    (drift,) = epistore.diff(whole, stored("moved", select=["action=d,a"])).drift
    before = whole.read("action")["action"][:, 3].astype("f8")
    assert (drift.field, drift.column) == ("action", "d")
    assert drift.shift == pytest.approx((before.mean() + 1) / before.std())
    assert drift.spread == pytest.approx(2)


def test_a_removal_renames_the_rest_and_a_changed_one_is_still_known(episodes):
    other = copy.deepcopy(episodes[1:])
    other[2]["action"][5] = 0
    found = told(episodes, other)
    assert list(found) == ["removed", "changed", "renamed"]
    assert found["removed"] == [{"number": 0, "name": "episode_0", "copy_of": None}]
    assert numbers(found["renamed"]) == [(1, 0), (2, 1), (3, 2), (4, 3)]
    assert numbers(found["changed"]) == [(3, 2)]


def test_only_the_episode_that_moved_is_reordered(episodes):
    named = [episode | {"name": f"take {number}"} for number, episode in enumerate(episodes)]
    found = told(named, [*named[1:], named[0]])
    assert list(found) == ["reordered"]
    assert numbers(found["reordered"]) == [(0, 4)]


def test_a_duplicate_names_its_original(episodes):
    copy_of = {"number": 2, "name": "episode_2"}
    expected = [{"number": 5, "name": "episode_5", "copy_of": copy_of}]
    assert told(episodes, [*episodes, episodes[2]]) == {"added": expected}


def test_counters_renumber_and_the_rate_counts(episodes, tmp_path):
    write_lerobot(tmp_path / "all", episodes, tasks=("push",))
    write_lerobot(tmp_path / "rest", episodes[1:], tasks=("push",))
    write_lerobot(tmp_path / "slow", episodes, tasks=("push",), fps=10)
    found = told("all", "rest")
    assert "changed" not in found
    assert numbers(found["renumbered"]) == [(1, 0), (2, 1), (3, 2), (4, 3)]
    assert told("all", "slow", ignore="timestamp") == {"metadata": [{"key": "fps", "a": 30, "b": 10}]}


def test_metadata_counts_though_a_datasets_files_disagree(episodes):
    files = [
        write_robomimic(f"{number}.hdf5", episodes, attributes={"fps": fps})
        for number, fps in enumerate((10, 20, 30))
    ]
    assert told(files[:2], files[::2]) == {"metadata": [{"key": "fps", "a": 20, "b": 30}]}


def test_labels_lengths_and_final_rows_count(episodes):
    for episode in episodes:
        episode |= {"task": "push", "success": True}
        episode["obs/pos"] = np.vstack([episode["obs/pos"], np.ones(3)])
    other = copy.deepcopy(episodes)
    other[0]["task"], other[1]["success"] = "pull", False
    other[2]["obs/pos"][-1] = 2
    other[3] |= {name: other[3][name][:-2] for name in ("obs/pos", "obs/grip", "action", "reward")}
    assert [(c["labels"], c["attributes"], c["fields"]) for c in told(episodes, other)["changed"]] == [
        ({"task": ["push", "pull"]}, ["task"], {}),
        ({}, ["success"], {}),
        ({}, [], {"obs/pos": 13}),
        ({"length": [9, 7]}, [], {}),
    ]


def test_moves_between_splits(episodes):
    first = write_robomimic("1.hdf5", episodes, {"train": [0, 1, 2, 3], "valid": [4]})
    second = write_robomimic("2.hdf5", episodes, {"train": [0, 2], "valid": [1, 3]})
    moves = [(move["a"], move["b"], numbers(move["episodes"])) for move in told(first, second)["splits"]]
    assert moves == [(["train"], ["valid"], [(1, 1), (3, 3)]), (["valid"], [], [(4, 4)])]


def test_one_pixel_counts_and_a_lossless_encoding_does_not(stored):
    episodes = random_episodes(camera=True)
    raw = stored(episodes, images="raw")
    assert told(raw, stored(episodes, images="lossless")) == {}
    episodes[1]["obs/front"][7, 3, 3, 0] += 1
    report = epistore.diff(raw, stored(episodes))
    assert [(change.a.number, change.fields) for change in report.changed] == [(1, {"obs/front": 7})]
    assert not report.lossy


@pytest.mark.parametrize("images", ["jpeg", "video"])
def test_lossy_cameras(cli, stored, monkeypatch, images):
    episodes = random_episodes(camera=True)
    source = write_robomimic("demos.hdf5", episodes)
    lossy, again = stored(source, images=images), stored(source, images=images)
    assert "the store's own loss" in cli("diff", source, lossy.path).text
    assert "Lossy encoding alone" in cli("diff", source, lossy.path, "--as-is", status=1).text
    assert told(lossy, stored(lossy, images="lossless")) == {}

    episodes[1]["obs/front"][7, 3, 3] = 255
    changed = told(lossy, write_robomimic("demos.hdf5", episodes))["changed"]
    assert 1 in [change["a"]["number"] for change in changed]
    if images == "jpeg":
        assert [change["fields"] for change in changed] == [{"obs/front": 7}]
    other = stored(source, images=images)
    assert told(lossy, other)["changed"][0]["fields"] == {"obs/front": 7}

    read = epistore.Store.read

    def read_no_frames(store, names, *rows):
        assert "obs/front" not in names
        return read(store, names, *rows)

    monkeypatch.setattr(epistore.Store, "read", read_no_frames)
    assert told(lossy, again) == {}


def test_conversations(cli, stored, tmp_path):
    rows = [{"messages": said(f"user: {n} + 1?", f"assistant: {n + 1}")} for n in range(4)]
    write_rows(tmp_path / "old.jsonl", rows)
    rows[3] = {"messages": said("user: 3 + 1?", "assistant: 5")}
    write_rows(tmp_path / "new.jsonl", [rows[1], rows[0], *rows[2:]])
    store = stored("old.jsonl", tokenizer="bytes")
    assert told("old.jsonl", store) == {}
    found = told(store, "new.jsonl")
    assert numbers(found["renamed"]) == [(0, 1), (1, 0)]
    assert [set(change["fields"]) for change in found["changed"]] == [{"token_ids", "messages"}]
    text = cli("diff", "old.jsonl", "new.jsonl", "--tokenizer", "bytes", status=1).text
    assert "3 (row_3): token_ids from token" in text


def test_gamepad_logs(stored, tmp_path):
    for folder, game in (("old", "kart"), ("new", "golf")):
        write_chunk(tmp_path / folder / "SHARD_0000", "v", 0, random_controls(30), game="chess")
        write_chunk(tmp_path / folder / "SHARD_0000", "w", 0, random_controls(30, 1), game=game)
    store = stored("old")
    assert told("old", store) == {}
    (change,) = told(store, stored("new"))["changed"]
    assert change["labels"]["game"] == ["kart", "golf"]


def test_a_store_in_a_bucket(episodes, monkeypatch):
    source = write_robomimic("demos.hdf5", episodes)
    with gcs_server() as (_, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        epistore.convert(source, "gs://bucket/demos.zarr", workers=1)
        assert told("gs://bucket/demos.zarr", source) == {}
        assert list(told("gs://bucket/demos.zarr", write_robomimic("less.hdf5", episodes[:4]))) == ["removed"]


def test_exit_statuses(cli, episodes, stored, tmp_path):
    first = write_robomimic("1.hdf5", episodes)
    second = write_robomimic("2.hdf5", [{"action": episode["action"]} for episode in episodes])
    (tmp_path / "cut.hdf5").write_bytes((tmp_path / first).read_bytes()[:2000])
    assert cli("diff", first, first).text.endswith("They are equal.")
    assert cli("diff", first, second, "--json", status=1).json["equal"] is False
    assert cli("diff", first, "cut.hdf5", "--json", status=2).json["error"]["type"] == "DataError"
    cli("diff", first, "absent.hdf5", status=2)

    store = stored(first, keep="obs/pos").path
    assert cli("diff", store, second, "--json", status=2).json["error"]["try"] == ["--as-is"]
    assert "obs/pos was removed" in cli("diff", store, second, "--as-is", status=1).text


def test_the_summary_is_short_and_safe(cli, stored):
    episodes = [episode | {"name": f"\x1b[2J{n}"} for n, episode in enumerate(random_episodes([3] * 200))]
    other = [episode | {"action": episode["action"] + 1} for episode in episodes[::-1]]
    run = cli("diff", stored(episodes).path, stored(other).path, status=1)
    assert len(run.out.splitlines()) < 25
    assert "\x1b" not in run.out
    assert "action[0]: mean" in run.text
    json.dumps(epistore.diff(episodes, other).to_json(), allow_nan=False)


def test_memory_does_not_grow_with_the_steps(stored, monkeypatch):
    def peak(steps):
        frames = np.zeros((steps, 64, 64, 3), np.uint8)
        a = stored([{"obs/front": frames}], images="raw")
        frames[-1] = 1
        b = stored([{"obs/front": frames}], images="raw")
        tracemalloc.start()
        assert epistore.diff(a, b).changed[0].fields == {"obs/front": steps - 1}
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 18)
    assert peak(1000) < 1.5 * peak(100)
