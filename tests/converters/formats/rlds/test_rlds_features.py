"""Each kind of feature, and what RLDS means by its keys."""

import json
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes, smooth_frames
from tests.support.rlds import TEXT, encoded, group, image, sequence, tensor, write_dataset, write_rlds

RNG = np.random.default_rng(0)
ACTION = RNG.normal(size=(3, 2)).astype(np.float32)
FRAMES = smooth_frames(RNG, 3)


def dataset(steps, *records, beside=None):
    """Episodes of three steps, with an action unless `steps` declares one."""
    own = {} if "action" in steps else {"steps/action": ACTION}
    features = {"action": tensor("float32", 2)} | steps
    return write_dataset(Path("toy"), features, {"train": [[own | record for record in records]]}, beside)


def extremes(dtype):
    if dtype == "bool":
        return np.array([[True, False]] * 3)
    limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
    return np.array([[limits.min, limits.max], [0, 1], [127, limits.max // 3]], dtype)


def test_every_dtype_in_every_encoding_keeps_its_extremes(stored):
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    steps, record, expected = {}, {}, {}
    for dtype in ("bool", *integers, "float16", "float32", "float64"):
        values = extremes(dtype)
        raw = [row.tobytes() for row in values]
        for encoding, written in {
            "none": values,
            "bytes": raw,
            "zlib": list(map(zlib.compress, raw)),
        }.items():
            if (dtype, encoding) != ("float64", "none"):  # whose list holds float32
                name = f"{dtype}_{encoding}"
                steps[name] = tensor(dtype, 2, encoding=encoding)
                record[f"steps/{name}"], expected[name] = written, values
    assert_holds(stored(dataset(steps, record)), [expected])


def test_jpeg_bytes_are_kept(stored):
    jpegs = [encoded(frame, "JPEG") for frame in FRAMES]
    store = stored(
        dataset({"observation": group({"top": image(-1, -1, 3)})}, {"steps/observation/top": jpegs})
    )
    assert store.read_jpeg("obs/top", 0, 3) == jpegs


@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", 1), ("uint8", 4), ("uint16", 1), ("uint16", 3), ("float32", 1)]
)
def test_png_keeps_every_bit(stored, dtype, channels):
    pixels = (
        np.random.default_rng(1).random((3, 16, 20, channels)) * (255 if dtype == "uint8" else 6e4)
    ).astype(dtype)
    files = [imagecodecs.png_encode(p.view(np.uint8) if dtype == "float32" else p) for p in pixels]
    path = dataset({"depth": image(16, 20, channels, dtype=dtype)}, {"steps/depth": list(map(bytes, files))})
    assert_holds(stored(path), [{"depth": pixels}])


def test_steps_of_varying_shape_are_padded_and_their_shapes_kept(stored):
    points = np.arange(1, 7, dtype=np.float32).reshape(3, 2)
    grids = [np.ones(shape, np.int16) for shape in ((1, 2), (2, 1), (0, 3))]
    steps = {"points": sequence(tensor("float32", 2)), "grid": tensor("int16", -1, -1, encoding="bytes")}
    record = {
        "steps/points/ragged_flat_values": points,
        "steps/points/ragged_row_lengths_0": np.array([2, 0, 1]),
        "steps/grid/value": [grid.tobytes() for grid in grids],
        "steps/grid/shape": np.array([grid.shape for grid in grids]),
    }
    episode = stored(dataset(steps, record)).episode(0)
    assert episode["points"].tolist() == [[[1, 2], [3, 4]], [[0, 0], [0, 0]], [[5, 6], [0, 0]]]
    assert episode["shapes/points"].tolist() == [[2, 2], [0, 2], [1, 2]]
    assert episode["grid"].tolist() == [[[1, 1, 0], [0, 0, 0]], [[1, 0, 0], [1, 0, 0]], [[0, 0, 0]] * 2]
    assert episode["shapes/grid"].tolist() == [[1, 2], [2, 1], [0, 3]]


def test_texts_lists_of_texts_and_raw_bytes(stored):
    steps = {
        "blob": tensor("string"),
        "words": sequence(TEXT),
        "said": {"translation": {"languages": ["de"]}},
    }
    record = {
        "steps/blob": [b"\xff\x00", "é\0", ""],
        "steps/words/ragged_flat_values": ["a", "b", "c"],
        "steps/words/ragged_row_lengths_0": np.array([0, 2, 1]),
        "steps/said/de": ["ja", "ja", "nein"],
    }
    episode = stored(dataset(steps, record)).episode(0)
    assert list(episode["blob"]) == ["data:;base64,/wA=", "é\0", ""]
    assert list(map(json.loads, episode["words"])) == [[], ["a", "b"], ["c"]]
    assert list(episode["said/de"]) == ["ja", "ja", "nein"]


def test_labels_sound_and_boxes(stored):
    steps = {
        "phase": {"classLabel": {"numClasses": "2"}},
        "sound": {"audio": tensor("int64", 4)["tensor"]},
        "box": {"boundingBox": tensor("float32", 4)["tensor"]},
    }
    values = {"phase": np.array([1, 0, 1]), "sound": np.arange(12).reshape(3, 4), "box": np.tile(ACTION, 2)}
    path = dataset(steps, {f"steps/{name}": own for name, own in values.items()})
    (path / "steps-phase.labels.txt").write_text("reach\ngrasp\n")
    store = stored(path)
    assert_holds(store, [values])
    assert store.fields["phase"].labels == ("reach", "grasp")


def test_a_feature_of_an_unknown_kind_is_left_out_with_a_warning(cli):
    path = dataset({"flow": {"jsonFeature": {"json": "{}"}}}, {"steps/flow": [b"a"] * 3})
    report = cli("convert", path, "-o", "o.zarr", "--json").json
    assert "flow" in report["left_out"]
    assert "left_out" in [finding["kind"] for finding in report["findings"]]


def test_features_beside_the_steps_are_attributes_or_episode_fields(stored):
    beside = {
        "episode_metadata": group({"file_path": TEXT, "success": tensor("bool"), "goal": image(24, 32, 3)})
    }
    records = [
        {
            "episode_metadata/file_path": [f"run {number}"],
            "episode_metadata/success": np.array([number]),
            "episode_metadata/goal": [encoded(FRAMES[number])],
        }
        for number in range(2)
    ]
    (episode,) = stored(dataset({}, *records, beside=beside), only_successful=True)
    assert episode.attributes == {"file_path": "run 1", "success": True}
    np.testing.assert_array_equal(episode.arrays["goal"], FRAMES[1])


def test_flags_give_the_ending_and_leave_out_invalid_episodes(cli):
    steps = {"is_terminal": tensor("bool")}
    records = [
        {"steps/is_terminal": np.array([0, 0, terminal]), "invalid": np.array([invalid])}
        for terminal, invalid in ((1, 0), (1, 1), (0, 0))
    ]
    run = cli("convert", dataset(steps, *records, beside={"invalid": tensor("bool")}), "-o", "o.zarr")
    assert "flagged as invalid: train_1" in run.text
    found = [(episode.name, episode.ending) for episode in epistore.open("o.zarr")]
    assert found == [("train_0", "terminated"), ("train_2", "truncated")]


@pytest.mark.parametrize("key", ["language_instruction", "observation/natural_language_instruction"])
def test_language_is_the_task_and_no_field_unless_it_is_asked_for(stored, key):
    path = dataset({key: TEXT}, {f"steps/{key}": ["öffne"] * 3}, {f"steps/{key}": [""] * 3})
    store = stored(path)
    assert ([episode.task for episode in store], list(store.fields)) == (["öffne", None], ["action"])
    assert list(stored(path, keep=key).episode(0)[key.replace("observation", "obs")]) == ["öffne"] * 3


def test_language_that_changes_stays_a_field(stored):
    said = ["", "reach", "grasp"]
    episode = stored(dataset({"language_instruction": TEXT}, {"steps/language_instruction": said})).episode(0)
    assert (episode.task, list(episode["language_instruction"])) == ("reach", said)


def test_language_as_padded_codes_is_the_task(stored):
    codes = np.array([list("push é".encode().ljust(16, b"\0"))] * 3)
    path = dataset({"observation/instruction": tensor("int32", 16)}, {"steps/observation/instruction": codes})
    assert stored(path).episode(0).task == "push é"


def dict_action(**widths):
    parts = {
        name: np.full((3, width), number, np.float32) for number, (name, width) in enumerate(widths.items())
    }
    steps = {"action": group({name: tensor("float32", width) for name, width in widths.items()})}
    return dataset(steps, {f"steps/action/{name}": values for name, values in parts.items()})


@pytest.mark.parametrize("gripper", ["gripper_closedness_action", "open_gripper"])
def test_a_dict_action_is_joined_in_the_conventional_order(stored, gripper):
    store = stored(dict_action(world_vector=2, rotation_delta=1, **{gripper: 1}, terminate_episode=1, base=2))
    columns = ["world_vector[0]", "world_vector[1]", "rotation_delta", gripper]
    assert store.fields["action"].columns == tuple(f"action/{name}" for name in columns)
    rows = {name: values[0].tolist() for name, values in store.episode(0).items()}
    assert rows == {
        "action": [0, 0, 1, 2],
        "source_action/terminate_episode": [3],
        "source_action/base": [4, 4],
    }


def test_other_parts_are_joined_by_name_with_a_warning_until_they_are_chosen(cli, stored):
    path = dict_action(joints=2, hand=1, terminate_episode=1)
    assert "--action-keys" in cli("convert", path, "-o", "o.zarr").text
    assert epistore.open("o.zarr").episode(0)["action"][0].tolist() == [1, 0, 0]
    assert stored(path, action_keys="action/joints,action/hand").episode(0)["action"][0].tolist() == [0, 0, 1]


def test_an_episode_without_steps_keeps_its_place(stored):
    episodes = random_episodes([4, 0, 5], camera=True)
    assert_holds(stored(write_rlds(Path("toy"), episodes)), episodes)


def test_the_edit_for_a_dummy_last_step_keeps_the_ending_the_reward_and_the_jpegs(stored):
    jpegs, last = [encoded(frame, "JPEG") for frame in FRAMES], np.array([0, 0, 1])
    steps = {"observation/top": image(24, 32, 3), "observation/state": tensor("int64")}
    steps |= {"reward": tensor("int64"), "is_last": tensor("bool"), "is_terminal": tensor("bool")}
    values = [jpegs, np.array([5, 6, 7]), last, last, last]
    path = dataset(steps, {f"steps/{key}": own for key, own in zip(steps, values, strict=True)})
    store = stored(path, shift="done=1,is_last=1,reward=1")
    (episode,) = store
    assert_holds(store, [{"action": ACTION[:2], "reward": last[1:], "is_last": last[1:] == 1}])
    assert (episode.ending, episode["obs/state"].tolist()) == ("terminated", [5, 6])
    assert store.read_jpeg("obs/top", 0, 2) == jpegs[:2]
