"""The logs of the imitation library and RLlib, pairs, arrays with two axes of steps, and unknown keys."""

import base64
import json
import pickle
import warnings

import cramjam
import numpy as np
import pandas as pd
import polars as pl
import pytest

import epistore
from tests.support.recordings import assert_holds

RNG = np.random.default_rng(0)
OBS, ACT = RNG.normal(size=(12, 5)), RNG.normal(size=(12, 2))
WHOLE = [{"obs/state": OBS, "action": ACT}]
PARTS = [slice(0, 5), slice(5, 12)]
PARTED = [{"obs/state": OBS[part], "action": ACT[part]} for part in PARTS]
PAIRS = list(zip(OBS, ACT, strict=True))


@pytest.fixture
def saved(tmp_path):
    def save(value):
        (tmp_path / "log.pkl").write_bytes(pickle.dumps(value))
        return tmp_path / "log.pkl"

    return save


def offered(stored, path):
    with pytest.raises(epistore.DataError) as raised:
        stored(path)
    return raised.value.flags


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (PAIRS, WHOLE),
        ({"demos": [[obs.tolist(), act.tolist()] for obs, act in PAIRS], "env": "reach"}, WHOLE),
        ((OBS, ACT), WHOLE),
        ([PAIRS[part] for part in PARTS], PARTED),
        ([(OBS[part], ACT[part]) for part in PARTS], PARTED),
        ([(obs, n) for n, obs in enumerate(OBS)], [{"obs/state": OBS, "action": np.arange(12)[:, None]}]),
        ([(obs[:2], act) for obs, act in PAIRS], [{"obs/state": OBS[:, :2], "action": ACT}]),
    ],
)
def test_pairs(saved, stored, value, expected):
    assert_holds(stored(saved(value)), expected)


def test_pairs_that_may_be_the_other_way_round(saved, stored, cli, tmp_path):
    path = saved([(act, obs) for obs, act in PAIRS])
    assert "0=action,1=obs" in cli("convert", path, "-o", tmp_path / "a.zarr", "--workers", 1, "--json").out
    assert_holds(stored(path, map="0=action,1=obs"), WHOLE)


def test_imitation_npz(tmp_path, stored):
    path = tmp_path / "rollouts.npz"
    np.savez(path, obs=OBS, acts=ACT[:10], indices=[4], terminal=[True, False], infos=np.full(10, None))
    store = stored(path)
    assert store.episodes.lengths.tolist() == [4, 6]
    np.testing.assert_array_equal(store.read(["obs/state"], 0, 10)["obs/state"], np.delete(OBS, [4, 11], 0))
    np.testing.assert_array_equal(store.read_final("obs/state", np.arange(2)), OBS[[4, 11]])
    np.savez(path, obs=OBS, acts=ACT, indices=[4], terminal=[True, False])
    with pytest.raises(epistore.DataError, match="do not part 12 actions"):
        stored(path)


@pytest.mark.parametrize("multi_agent", [False, True])
def test_rllib_episodes_across_compressed_batches(tmp_path, stored, multi_agent):
    def packed(values):
        return base64.b64encode(bytes(cramjam.lz4.compress(pickle.dumps(values)))).decode()

    lines = []
    for rows in ([0, 1, 2, 5, 6], [3, 4, 7, 8], [9, 10, 11]):  # two environments take turns
        batch = {
            "obs": packed(OBS[rows]),
            "new_obs": packed(OBS[rows] + 1),
            "actions": ACT[rows].tolist(),
            "eps_id": [70 if row < 5 else 30 for row in rows],
            "terminateds": [row == 4 for row in rows],
        }
        several = {"type": "MultiAgentBatch", "policy_batches": {"default_policy": batch}}
        lines.append(json.dumps(several if multi_agent else {"type": "SampleBatch", **batch}))
    (tmp_path / "output.json").write_text("\n".join(lines))
    store = stored(tmp_path / "output.json")
    assert_holds(store, [part | {"next_obs/state": part["obs/state"] + 1} for part in PARTED])
    assert store.episodes.endings.tolist() == [1, 3]  # terminated, unfinished


@pytest.mark.parametrize("items", ["episodes", "envs"])
def test_the_axis_along_which_observations_change_little_is_offered_as_time(saved, stored, items):
    obs = RNG.normal(size=(9, 1, 3)) + RNG.normal(size=(9, 6, 3)).cumsum(1) / 50
    arrays = {"obs": obs, "actions": obs[..., :2], "rewards": obs[..., 0]}
    path = saved({key: value.swapaxes(0, 1) if items == "envs" else value for key, value in arrays.items()})
    assert offered(stored, path) == ["--items", items]
    assert_holds(stored(path, items=items), [{"obs/state": episode} for episode in obs])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"joints": OBS, "cmd": ACT}, WHOLE),
        ({"log": [{"joints": obs, "cmd": act} for obs, act in PAIRS]}, WHOLE),
        ({f"run{n}": {"joints": OBS[part], "cmd": ACT[part]} for n, part in enumerate(PARTS)}, PARTED),
        ([{"joints": OBS[part], "cmd": ACT[part]} for part in PARTS], PARTED),
    ],
)
def test_unknown_keys_get_a_guess_that_works(saved, stored, value, expected):
    assert offered(stored, saved(value))[:4] == ["--map", "cmd=action", "--map", "joints=obs"]
    assert_holds(stored(saved(value), map="cmd=action,joints=obs"), expected)


@pytest.mark.parametrize(
    ("name", "episodes", "steps"),
    [
        ("rllib-samplebatch", 3, 102),
        ("imitation-cartpole", 57, 26964),
        ("sb2-expert-cartpole", 100, 49527),
        ("rlds-builder-episodes", 11, 110),
    ],
)
def test_real_logs(shared, tmp_path, name, episodes, steps):
    with warnings.catch_warnings():
        warnings.simplefilter("error", epistore.EpistoreWarning)
        epistore.convert(shared / "logs" / name, tmp_path / "a.zarr", workers=1)
    table = epistore.open(tmp_path / "a.zarr").episodes
    assert (len(table), table.lengths.sum()) == (episodes, steps)
    assert 3 not in table.endings  # unfinished
    assert all(table.tasks) == name.startswith("rlds")


@pytest.mark.parametrize("as_steps", [False, True])
def test_actions_that_are_words(saved, stored, as_steps):
    words = ["up"] * 5 + ["left", "up"] * 3 + ["down"]
    steps = [{"obs": OBS[n], "action": words[n], "done": n in (4, 11)} for n in range(12)]
    store = stored(saved(steps if as_steps else [{"obs": OBS[p], "actions": words[p]} for p in PARTS]))
    labels = store.fields["action"].labels
    assert labels == ("down", "left", "up")
    assert [labels[number] for number in store.read(["action"], 0, 12)["action"][:, 0]] == words


@pytest.mark.parametrize("second", [[0, 1, 2], ["0.5", "1", "2"]])
def test_words_are_not_mixed_with_numbers(saved, stored, second):
    with pytest.raises(epistore.DataError, match="action"):
        stored(saved([{"obs": OBS[:4], "actions": ["up"] * 4}, {"obs": OBS[:3], "actions": second}]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_an_episode(stored, frame):
    def columns(part):
        return {f"obs_{n}": OBS[part, n] for n in range(5)} | {"action": ACT[part].tolist()}

    assert_holds(stored(frame(columns(slice(None)))), WHOLE)
    first = frame(columns(PARTS[0]) | {"task": ["push"] * 5})
    second = frame(dict(reversed(columns(PARTS[1]).items())) | {"task": ["pull"] * 7})
    store = stored([first, second])
    assert_holds(store, PARTED)
    assert list(store.episodes.tasks) == ["push", "pull"]
    assert store.fields["obs/state"].columns == tuple(f"obs_{n}" for n in range(5))


def test_a_missing_cell_of_a_frame_is_an_error(stored):
    with pytest.raises(epistore.DataError, match="row 1"):
        stored(pl.DataFrame({"obs": [1, 2, 3], "action": [1, None, 0]}))


def test_pairs_under_a_key_that_names_no_data_are_not_steps(saved, stored):
    with pytest.raises(epistore.DataError, match="no steps"):
        stored(saved({"boxes": [[[0, 1], [2, 3]]] * 5}))
