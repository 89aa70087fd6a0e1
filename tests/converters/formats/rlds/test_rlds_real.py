"""Datasets that tensorflow-datasets wrote, against their records as the protobuf library reads them."""

import zlib

import imagecodecs
import numpy as np
import pytest

from tests.support.recordings import assert_holds
from tests.support.rlds import shard_records


def records_of(folder):
    shards = sorted(folder.glob("*.tfrecord*"), key=lambda path: ("train" not in path.name, path.name))
    return [record for shard in shards for record in shard_records(shard)]


def rows(record, key, dtype=np.float32):
    return np.array(record[f"steps/{key}"], dtype).reshape(len(record["steps/is_first"]), -1)


def test_bridge(shared, stored):
    store, records = stored(shared / "rlds/bridge"), records_of(shared / "rlds/bridge")
    for split in ("train", "valid"):
        actions = np.concatenate([store.episode(number)["action"] for number in store.splits[split]])
        assert (len(store.splits[split]), len(actions)) == (25, 250)
        assert actions.sum(dtype=float) == pytest.approx(179.1919, abs=1e-4)
    assert_holds(
        store, [{"action": rows(r, "action"), "obs/state": rows(r, "observation/state")} for r in records]
    )
    assert [episode.task for episode in store] == [
        r["steps/language_instruction"][0].decode() for r in records
    ]
    for camera in (f"image_{number}" for number in range(4)):
        jpegs = [jpeg for record in records for jpeg in record[f"steps/observation/{camera}"]]
        assert store.read_jpeg(f"obs/{camera}", 0, 500) == jpegs


def test_inspect_finds_bridges_black_camera_and_its_repeated_split(shared, cli):
    findings = cli("inspect", shared / "rlds/bridge", "--json", "--workers", 1).json["findings"]
    assert "obs/image_3" in [finding["field"] for finding in findings if finding["kind"] == "black_camera"]
    repeats = [finding["message"] for finding in findings if finding["kind"] == "duplicate"]
    assert ["'valid' and 'train'" in message for message in repeats] == [True] * 25


@pytest.mark.parametrize("flags", [[], ["--skip-bad"]])
def test_metadata_alone_names_the_missing_shards(shared, cli, flags):
    error = cli("convert", shared / "rlds/franka-no-shards", "-o", "o.zarr", *flags, status=1).err
    assert all(f"example_dataset-{split}.tfrecord-00000-of-00001" in error for split in ("train", "val"))


@pytest.mark.parametrize("name", ["dict-actions", "array-record"])
def test_dict_actions(shared, stored, name):
    if name == "array-record":
        pytest.importorskip("array_record")
    store = stored(shared / f"rlds/generated-{name}")
    parts = ("world_vector", "rotation_delta", "gripper_closedness_action")
    expected = [
        {
            "action": np.hstack([rows(record, f"action/{part}") for part in parts]),
            "obs/image": np.stack(list(map(imagecodecs.png_decode, record["steps/observation/image"]))),
        }
        for record in records_of(shared / "rlds/generated-dict-actions")
    ]
    assert (len(store), store.steps) == (5, 31)
    by_action = {episode["action"].tobytes(): episode for episode in expected}  # the writer shuffles
    assert_holds(store, [by_action.pop(episode["action"].tobytes()) for episode in store])


def test_feature_kinds(shared, stored):
    folder = shared / "rlds/generated-feature-kinds"
    store, records = stored(folder), records_of(folder)
    assert (len(store), store.steps, len(store.fields["phase"].labels)) == (5, 31, 3)

    def unpacked(record, key, unpack, dtype, *shape):
        data = b"".join(bytes(unpack(value)) for value in record[f"steps/observation/{key}"])
        return np.frombuffer(data, dtype).reshape(-1, *shape)

    for episode, record in zip(store, records, strict=True):
        expected = {
            "action": rows(record, "action", np.float64),
            "obs/delta": rows(record, "observation/delta", np.int32),
            "obs/state_bytes": unpacked(record, "state_bytes", bytes, np.float16, 7),
            "obs/state_zlib": unpacked(record, "state_zlib", zlib.decompress, np.float64, 7),
            "obs/grid": unpacked(record, "grid", zlib.decompress, np.int16, 3, 2),
            "obs/depth_m": unpacked(record, "depth_m", imagecodecs.png_decode, np.float32, 8, 8, 1),
            "obs/depth_mm": unpacked(record, "depth_mm", imagecodecs.png_decode, np.uint16, 8, 8, 1),
        }
        assert_holds([episode], [expected])
        counts = episode["shapes/observation/contacts"][:, 0]
        assert counts.tolist() == record["steps/observation/contacts/ragged_row_lengths_0"]
        contacts = np.concatenate([step[:n] for step, n in zip(episode["obs/contacts"], counts, strict=True)])
        assert contacts.ravel().tolist() == record["steps/observation/contacts/ragged_flat_values"]
        assert episode.attributes["episode_id"] == record["episode_id"][0] % 2**64
