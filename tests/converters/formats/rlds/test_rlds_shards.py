"""Splits and shards: sound, missing and damaged."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import epistore
from epistore.converters import registry
from epistore.schemas.source import ScanContext
from tests.support.helpers import wait_for_helpers
from tests.support.recordings import assert_holds, random_episodes
from tests.support.rlds import tensor, write_dataset, write_rlds

EPISODES = random_episodes([9, 10, 11, 12])
FIRST = Path("toy/toy-train.tfrecord-00000-of-00002")
needs_array_record = pytest.mark.skipif(sys.platform != "linux", reason="the extra has it only for Linux")


def record(value=0):
    return {"steps/action": np.full((9, 2), value)}


def write(splits):
    return write_dataset(Path("toy"), {"action": tensor("int8", 2)}, splits)


def follow(cli, *said):
    """The store that the error's own flags lead to."""
    error = cli("convert", "toy", "-o", "o.zarr", "--json", status=1).json["error"]
    assert [text for text in said if text not in error["message"]] == []
    assert not Path("o.zarr").exists()
    assert cli("convert", "toy", "-o", "o.zarr", *error["try"], "--json").json["skipped"]
    return epistore.open("o.zarr")


@pytest.mark.parametrize("name", ["val", "validation"])
def test_splits_keep_their_episodes_and_validation_is_named_valid(stored, name):
    store = stored(
        write({"train": [[record(0)], [], [record(1)]], name: [[record(2)]], "test": [[record(3)]]})
    )
    found = {split: [store.episode(n)["action"][0, 0] for n in own] for split, own in store.splits.items()}
    assert found == {"train": [0, 1], "valid": [2], "test": [3]}


def test_a_version_folder_is_found_from_above(stored):
    write_rlds(Path("tensorflow_datasets/other_name/1.0.0"), EPISODES)
    assert_holds(stored("tensorflow_datasets"), EPISODES)


def test_shards_are_indexed_by_helpers_and_not_spooled(stored, monkeypatch, tmp_path):
    episodes = random_episodes([9] * 8)
    path = write_rlds(Path("toy"), episodes, per_shard=1)
    Path("scratch").mkdir()
    registry.named("rlds").scan(path, ScanContext(epistore.Recipe(), Path("scratch")))
    assert list(Path("scratch").iterdir()) == []
    helped = wait_for_helpers(monkeypatch, tmp_path)
    assert_holds(stored(path, workers=2), episodes)
    assert "epistore.converters.formats.rlds.indexing" in helped


def test_a_missing_shard_is_named_and_the_rest_keep_their_numbers(cli, stored):
    write_rlds(Path("toy"), EPISODES)
    FIRST.unlink()
    store = follow(cli, FIRST.name, "2 episodes")
    assert_holds(store, EPISODES[2:])
    assert [episode.name for episode in store] == ["train_2", "train_3"]
    assert_holds(stored("toy", skip_bad=True, episodes="3"), EPISODES[3:])


@pytest.mark.parametrize(
    ("damage", "said", "kept"),
    [
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "checksum", [1, 2, 3]),
        (lambda data: bytes([data[0] ^ 1]) + data[1:], "the length of the record", [2, 3]),
        (lambda data: data[:-1], "cut off", [0, 2, 3]),
        (lambda data: data[: int.from_bytes(data[:8], "little") + 16], "2 are declared", [0, 2, 3]),
        (lambda data: b"", "2 are declared", [2, 3]),
    ],
)
def test_damage_is_placed_and_costs_only_what_it_must(cli, damage, said, kept):
    write_rlds(Path("toy"), EPISODES)
    FIRST.write_bytes(damage(FIRST.read_bytes()))
    assert_holds(follow(cli, FIRST.name, said), [EPISODES[number] for number in kept])


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ({"steps/action": np.zeros(7, int)}, "7 values"),
        ({"steps/action": np.zeros(8)}, "floats where integers"),
        (record(300), "300, which is no int8"),
        ({"other": np.zeros(8)}, "no steps"),
        (b"\x0a\x7f", "tf.Example"),
    ],
)
def test_a_record_that_does_not_fit_its_features(cli, bad, said):
    write({"train": [[record(1), bad, record(2)]]})
    assert [episode["action"][0, 0] for episode in follow(cli, "train_1", said)] == [1, 2]


@needs_array_record
def test_array_record_shards_sound_and_damaged(cli, stored):
    write_rlds(Path("toy"), EPISODES, file_format="array_record")
    assert_holds(stored("toy"), EPISODES)
    shard = Path(str(FIRST).replace("tfrecord", "array_record"))
    data = bytearray(shard.read_bytes())
    data[400] ^= 1
    shard.write_bytes(data)
    assert_holds(follow(cli, shard.name), EPISODES[1:])


@needs_array_record
def test_array_record_without_its_package_names_the_extra(cli, monkeypatch):
    write_rlds(Path("toy"), EPISODES, file_format="array_record")
    monkeypatch.setitem(sys.modules, "array_record.python.array_record_module", None)
    assert "pip install array-record" in cli("inspect", "toy", "--skip-bad", status=2).err


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"name": "../toy"}, "outside the folder"),
        ({"fileFormat": "riegeli"}, "riegeli"),
        ({"splits": []}, "lists no shards"),
        ({"splits": [{"name": "train", "numShards": "1000000000"}]}, "limit"),
        ({"splits": 3}, "dataset_info.json cannot be read"),
    ],
)
def test_a_description_that_cannot_be_followed(cli, change, said):
    info = write_rlds(Path("toy"), EPISODES) / "dataset_info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | change))
    assert said in cli("inspect", "toy", status=1).err


@pytest.mark.parametrize("name", [FIRST.name, "features.json"])
def test_naming_one_file_leads_to_the_folder(cli, name):
    write_rlds(Path("toy"), EPISODES)
    assert "Name its folder" in cli("inspect", Path("toy", name), status=1).err


@pytest.mark.parametrize("name", ["features.json", "dataset_info.json"])
def test_a_missing_description_is_named(cli, name):
    (write_rlds(Path("toy"), EPISODES) / name).unlink()
    assert f"it has no {name}" in cli("inspect", "toy", status=1).err


def test_a_dataset_without_steps_is_not_rlds(cli):
    features = write_rlds(Path("toy"), EPISODES) / "features.json"
    features.write_text(features.read_text().replace('"steps"', '"frames"'))
    assert "not RLDS" in cli("inspect", "toy", status=1).err


def test_a_git_lfs_pointer_is_called_one(cli):
    write_rlds(Path("toy"), EPISODES)
    FIRST.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in cli("inspect", "toy", status=1).err
