import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes


def episode(ending, final=False, steps=3):
    last = np.arange(steps) == steps - 1
    return {
        "obs": 10.0 * np.arange(1, steps + 1 + final)[:, None],
        "action": np.arange(steps),
        "reward": np.arange(1.0, steps + 1),
        "terminated": last & (ending == "terminated"),
        "truncated": last & (ending == "truncated"),
    }


@pytest.mark.parametrize(("to", "name"), [("minari", "set-v0"), ("d4rl", "flat.hdf5")])
def test_each_converts_back_and_replaces_only_itself(cli, stored, to, name):
    store = stored([episode("terminated", True), episode("truncated", True, 5)])
    report = cli("export", store.path, "--to", to, "-o", name, "--json").json
    assert (report["episodes"], report["steps"], report["left_out"]) == (2, 8, [])
    back = stored(name)
    assert_holds(back, [{name: own[name] for name in store.fields} for own in store])
    assert [own.ending for own in back] == ["terminated", "truncated"]
    assert [own.final["obs/state"].tolist() for own in back] == [[40], [60]]
    cli("export", store.path, "--to", to, "-o", name, "--overwrite")
    Path("mine").write_text("keep")
    cli("export", store.path, "--to", to, "-o", "mine", "--overwrite", status=2)


def test_minari_without_final_observations(stored):
    store = stored([episode("terminated"), episode("truncated", steps=1), episode("truncated")])
    report = epistore.export(store, "my set", to="minari")
    assert (report.episodes, report.steps) == (2, 5)
    assert "The last action and reward of 2 episodes are left out" in " ".join(report.notes)
    with h5py.File("my set/data/main_data.hdf5") as file:
        found = [{key: values[:].ravel().tolist() for key, values in own.items()} for own in file.values()]
    assert [own["observations"] for own in found] == [[10, 20, 30, 30], [10, 20, 30]]
    assert [own["terminations"] for own in found] == [[False, False, True], [False, False]]
    assert [own["truncations"] for own in found] == [[False, False, False], [False, True]]
    metadata = json.loads(Path("my set/data/metadata.json").read_text())
    assert (metadata["dataset_id"], json.loads(metadata["action_space"])["n"]) == ("my_set-v0", 3)


def test_minari_keeps_a_declared_action_space(stored):
    epistore.export(stored([episode("terminated")]), "a", to="minari")
    path, space = Path("a/data/metadata.json"), {"type": "Discrete", "dtype": "int64", "start": 0, "n": 9}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"action_space": json.dumps(space)}))
    epistore.export("a", "b", to="minari", workers=1)
    assert json.loads(json.loads(Path("b/data/metadata.json").read_text())["action_space"]) == space


def test_d4rl_joins_observations_and_keeps_the_rest_as_infos(stored, monkeypatch):
    monkeypatch.setattr("epistore.converters.exports._BLOCK_BYTES", 100)
    episodes = random_episodes(camera=True)
    joined = [np.hstack([own["obs/pos"], own["obs/grip"]]) for own in episodes]
    for own in episodes:
        own["action"] = own["action"][:-1]
        del own["reward"]
    report = epistore.export(stored(episodes), "a.hdf5", to="d4rl", obs_keys=["pos", "grip"])
    assert report.left_out == ["final/obs/front"]
    assert "no rewards" in report.notes[0]
    with h5py.File("a.hdf5") as file:
        np.testing.assert_array_equal(file["observations"], np.vstack([own[:-1] for own in joined]))
        np.testing.assert_array_equal(file["next_observations"], np.vstack([own[1:] for own in joined]))
        np.testing.assert_array_equal(file["infos/obs/front"][:8], episodes[0]["obs/front"][:-1])
        assert np.flatnonzero(file["timeouts"]).tolist() == [7, 26, 38]
        assert not np.any(file["terminals"])


def test_d4rl_invents_no_next_observation(stored):
    report = epistore.export(stored([episode("truncated"), episode("truncated", True)]), "a.hdf5", to="d4rl")
    assert report.left_out == ["final/obs/state"]
    with h5py.File("a.hdf5") as file:
        assert "next_observations" not in file


@pytest.mark.parametrize("to", ["minari", "d4rl"])
def test_several_rewards_a_step_are_refused(cli, stored, to):
    store = stored([episode("terminated") | {"reward": np.ones((3, 2))}])
    assert "--drop reward" in cli("export", store.path, "--to", to, "-o", "a", status=2).err
    assert "zeros" in cli("export", store.path, "--to", to, "-o", "a", "--drop", "reward").text
