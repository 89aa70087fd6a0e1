"""A normalizer from arrays, with padding, and in its own file."""

import json
import pickle

import numpy as np
import pytest
import torch

from epistore import Normalizer, UsageError
from epistore.batches import Mixture, Windows
from tests.support.recordings import random_episodes

SIMPLE = Normalizer.from_arrays([[0, 7], [10, 7]], [-2, 2])


@pytest.mark.parametrize("mode", ["minmax", "zscore", "quantile", None, {"pos": None}])
def test_arrays_give_the_stores_normalizer(stored, mode):
    store = stored(random_episodes())
    rows = store.read(["obs/grip", "obs/pos", "action"])
    obs = {"grip": rows["obs/grip"], "pos": torch.tensor(rows["obs/pos"], requires_grad=True)}
    found, expected = Normalizer.from_arrays(obs, rows["action"], mode), store.normalizer(mode)
    assert (found.obs_keys, list(found.state_dict())) == (expected.obs_keys, list(expected.state_dict()))
    for key, values in expected.state_dict().items():
        np.testing.assert_allclose(found.state_dict()[key], values, atol=1e-9)


def test_leading_axes_are_steps():
    state = Normalizer.from_arrays(np.arange(12).reshape(2, 3, 2), [3, 1]).state_dict()
    assert state == {"obs_min": [0, 1], "obs_max": [10, 11], "act_min": [1], "act_max": [3], "eps": 1e-6}


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_padding_goes_on_and_comes_off(kind):
    padded = SIMPLE.padded(3)
    assert padded.normalize_obs(kind([10.0, 7])).tolist() == [1, 0, 0]
    assert padded.unnormalize_action(kind([0.5, np.nan, 9])).tolist() == [1]
    assert padded.unnormalize_action(kind([0.5])).tolist() == [1]
    assert (padded.state_dict(), SIMPLE.pad_dims) == (SIMPLE.state_dict(), None)


def test_a_robot_gets_the_recorded_actions_from_the_file_alone(stored, tmp_path):
    store = stored(random_episodes(camera=True))
    options = {"obs_keys": ["pos", "grip"], "delta": "0-2", "state_keys": ["pos"], "pad_dims": 8}
    data = Windows(store, 4, 2, 2, normalize={"obs": "zscore", "action": "quantile"}, **options)
    data.normalizer.save(path := tmp_path / "run/normalizer.json")
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    loaded = Normalizer.load(path)
    assert (loaded.obs_keys, loaded.pad_dims, loaded.chunking) == (["pos", "grip"], 8, data.chunking)
    assert (loaded.robot.obs["pos"].mode, loaded.robot.action.mode) == ("zscore", "quantile")
    assert loaded.robot.cameras == {"front": (24, 32, 3)}
    assert loaded.state_dict() == data.normalizer.state_dict()

    raw, item = Windows(store, 4, 2, 2, obs_keys=["pos", "grip"], normalize=None)[5], data[5]
    np.testing.assert_allclose(loaded.normalize_obs(raw["obs"]), item["obs"], atol=1e-5)
    actions = loaded.absolute_action(item["action"], raw["obs"][1, :3])
    np.testing.assert_allclose(actions, raw["action"], atol=1e-5)
    np.testing.assert_equal(Windows(store, 4, 2, 2, normalizer=loaded, **options)[5], item)
    with pytest.raises(UsageError, match="one state"):
        loaded.absolute_action(item["action"], raw["obs"][:, :3])


@pytest.mark.parametrize(("pad_dims", "widths"), [(None, (5, 4)), (9, 9)])
def test_a_mixtures_normalizers_have_its_padding(stored, tmp_path, pad_dims, widths):
    narrow = stored([{"obs": [[0.0], [1], [2], [4]], "action": [[3.0], [5], [4], [7]]}])
    parts = {"narrow": Windows(narrow, 4, 2, 2), "wide": Windows(stored(random_episodes()), 4, 2, 2)}
    mixture = Mixture(parts, pad_dims=pad_dims)
    mixture.normalizers["narrow"].save(tmp_path / "narrow.json")
    loaded, raw = Normalizer.load(tmp_path / "narrow.json"), Windows(narrow, 4, 2, 2, normalize=None)[1]
    assert loaded.pad_dims == widths
    np.testing.assert_allclose(loaded.normalize_obs(raw["obs"]), mixture[1]["obs"])
    np.testing.assert_allclose(loaded.unnormalize_action(mixture[1]["action"]), raw["action"])


def test_column_names_and_the_rate_are_kept(stored, tmp_path):
    store = stored(random_episodes())
    store.metadata["fps"] = 20
    store.fields["action"] = store.fields["action"].replace(columns=("x", "y", "z", "grip"))
    for normalizer in (store.normalizer(), Windows(store, 4, 2, 2).normalizer):
        normalizer.save(tmp_path / "normalizer.json")
        robot = Normalizer.load(tmp_path / "normalizer.json").robot
        assert (robot.fps, robot.action.columns) == (20, ("x", "y", "z", "grip"))


def test_a_pickle_without_the_newer_attributes_works():
    old = Normalizer(SIMPLE.obs, SIMPLE.action)
    assert not {"robot", "pad_dims"} & vars(old).keys()
    assert pickle.loads(pickle.dumps(old)).normalize_action([2]).tolist() == [1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Normalizer.from_arrays(object(), [1]), "obs must be numbers"),
        (lambda: Normalizer.from_arrays([[1], [1, 2]], [1]), "cannot be read as an array"),
        (lambda: Normalizer.from_arrays([1], []), "no steps"),
        (lambda: Normalizer.from_arrays([[1, 2], [3, np.nan]], [1]), r"obs\[1, 1\] is nan"),
        (lambda: Normalizer.from_state_dict(3), "not a normalizer's state"),
        (lambda: Normalizer.from_state_dict(SIMPLE.state_dict(), {"pos": (1,)}), "1 dimensions in all"),
        (lambda: Normalizer.load(3), "not statistics"),
        (lambda: Normalizer.load({"normalizer_version": 1}), "not statistics"),
        (lambda: Normalizer.load({"normalizer_version": 2}), "Upgrade"),
        (lambda: SIMPLE.save(3), "of type int"),
        (lambda: SIMPLE.padded(1), "pad_dims=2 or more"),
        (lambda: SIMPLE.unnormalize_action([0, 0, 0]), r"padded\(3\)"),
        (lambda: SIMPLE.padded(3).unnormalize_action([0, 0]), "or 3 with padding"),
        (lambda: SIMPLE.normalize_action(None), "must be numbers"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_a_saved_file_is_not_read_in_another_mode_nor_written_over_a_folder(tmp_path):
    SIMPLE.save(path := tmp_path / "normalizer.json")
    with pytest.raises(UsageError, match="keeps its own modes"):
        Normalizer.load(path, "zscore")
    (tmp_path / "folder").mkdir()
    with pytest.raises(UsageError, match="cannot be written"):
        SIMPLE.save(tmp_path / "folder")
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["folder", "normalizer.json"]
