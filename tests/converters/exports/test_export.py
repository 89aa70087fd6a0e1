import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes, tree_of, write_robomimic
from tests.support.robots import write_lerobot
from tests.support.videos import numbers_in


@pytest.fixture
def episodes():
    found = random_episodes(camera=True)
    return [episode | {"obs/depth": episode["obs/front"][..., 0].astype(np.uint16)} for episode in found]


@pytest.mark.parametrize(
    ("to", "name"),
    [
        ("diffusion-policy", "b.zarr"),
        ("diffusion-policy", "b.zarr.zip"),
        ("robomimic", "b.hdf5"),
        ("lerobot", "b"),
    ],
)
def test_each_converts_back(cli, stored, episodes, to, name):
    report = cli("export", stored(episodes).path, "--to", to, "-o", name, "--json").json
    back = stored(name, images="lossless")
    assert (report["episodes"], back.origins[0].format) == (3, to)
    if to == "lerobot":
        frames = np.concatenate([episode.pop("obs/front") for episode in episodes])
        assert np.abs(back.read("obs/front")["obs/front"] - frames.astype(int)).mean((1, 2, 3)).max() < 4
    assert_holds(back, episodes)


def test_robomimic_has_masks_next_obs_and_env_args(cli, stored, monkeypatch):
    monkeypatch.setattr("epistore.converters.exports._BLOCK_BYTES", 24)
    episodes = [
        {"action": np.ones((8, 1)), "obs/x": np.arange(9.0) + n, "obs/y": np.arange(8.0)} for n in range(3)
    ]
    store = stored(write_robomimic("a.hdf5", episodes, {"valid": [2]}, {"env_args": '{"env_name": "Lift"}'}))
    assert (
        "repeats the last observation" in cli("export", store.path, "--to", "robomimic", "-o", "b.hdf5").text
    )
    with h5py.File("b.hdf5") as file:
        demo = file["data/demo_2"]
        assert (demo["next_obs/x"][:].tolist(), demo["next_obs/y"][:].tolist()) == (
            [*range(3, 11)],
            [*range(1, 8), 7],
        )
        assert (file["data"].attrs["env_args"], demo.attrs["num_samples"]) == ('{"env_name": "Lift"}', 8)
        assert file["mask/valid"][:].tolist() == [b"demo_2"]


def test_lerobot_keeps_names_tasks_and_frames_across_files(stored, tmp_path, monkeypatch):
    monkeypatch.setattr("epistore.converters.exports.lerobot.writer._VIDEO_MB", 0)
    monkeypatch.setattr("epistore.converters.exports.lerobot.writer._DATA_MB", 0)
    store = stored(write_lerobot(tmp_path / "a", random_episodes(), "v2.1", video=True, fps=20))
    epistore.export(store, "b", to="lerobot")
    back, stats = stored("b"), json.loads(Path("b/meta/stats.json").read_text())
    assert (back.fields.keys() - store.fields.keys(), back.metadata["fps"]) == ({"index"}, 20)
    assert all(
        back.fields[name] == store.fields[name] for name in ("action", "obs/pos", "obs/top", "task_index")
    )
    assert ([e.task for e in back], numbers_in(back.read("obs/top")["obs/top"])) == (
        ["push", "pull", "push"],
        [*range(42)],
    )
    pixels = store.read("obs/top")["obs/top"].reshape(-1, 3) / 255
    for measure, expected in {"std": pixels.std(0), "q90": np.quantile(pixels, 0.9, axis=0)}.items():
        np.testing.assert_allclose(stats["observation.images.top"][measure], expected.reshape(3, 1, 1))
    np.testing.assert_allclose(
        stats["action"]["q01"], np.quantile(store.read("action")["action"].astype(float), 0.01, axis=0)
    )


def test_what_a_format_cannot_hold_is_named(stored):
    episode = {"action": np.ones((9, 1)), "obs/x": np.ones(10), "note": ["a"] * 9, "task": "push"}
    report = epistore.export(stored([episode]), "b.zarr", to="diffusion-policy")
    assert report.left_out == ["note", "final/obs/x", "tasks"]


@pytest.mark.parametrize("to", ["diffusion-policy", "robomimic", "lerobot"])
def test_names_stay_inside_and_nothing_else_is_replaced(cli, tmp_path, episodes, to):
    write_robomimic("a.hdf5", episodes)
    cli("convert", "a.hdf5", "-o", "a.zarr", "--map", "obs/front=obs/../../../up")
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    before = tree_of(tmp_path)
    for target in ("a.hdf5", "a.zarr", "a.zarr/inner", "mine", "."):
        cli("export", "a.zarr", "--to", to, "-o", target, "--overwrite", status=2)
    assert tree_of(tmp_path) == before
    cli("export", "a.zarr", "--to", to, "-o", "out")
    cli("export", "a.zarr", "--to", to, "-o", "out", status=2)
    cli("export", "a.zarr", "--to", to, "-o", "out", "--overwrite", "--episodes", "1")
    assert cli("inspect", "out", "--json").json["steps"] == 20
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.hdf5", "a.zarr", "mine", "out"]


@pytest.mark.parametrize("name", ["data", "data/images"])
def test_other_hdf5_with_the_key_data_is_not_replaced(cli, episodes, name):
    write_robomimic("a.hdf5", episodes)
    with h5py.File("mine.hdf5", "w") as file:
        file[name] = np.arange(5)
    before = Path("mine.hdf5").read_bytes()
    cli("export", "a.hdf5", "--to", "robomimic", "-o", "mine.hdf5", "--overwrite", status=2)
    assert Path("mine.hdf5").read_bytes() == before


def test_obs_keys_become_lerobots_state(stored, episodes):
    epistore.export(stored(episodes), "b", to="lerobot", obs_keys=["grip", "pos"])
    expected = np.hstack([episodes[1]["obs/grip"], episodes[1]["obs/pos"]]).astype(np.float32)
    np.testing.assert_array_equal(stored("b").episode(1)["obs/state"], expected)


@pytest.mark.parametrize(
    ("to", "renamed"),
    [
        ("diffusion-policy", {"obs/x": "x"}),
        ("robomimic", {"action": "actions", "reward": "rewards"}),
        ("lerobot", {"obs/x": "observation.x", "reward": "next.reward"}),
    ],
)
def test_renamed_fields_are_named(cli, stored, to, renamed):
    store = stored([{"action": np.ones((9, 1)), "obs/x": np.ones(9), "reward": np.ones(9)}])
    assert cli("export", store.path, "--to", to, "-o", "a", "--json").json["renamed"] == renamed
    text = cli("export", store.path, "--to", to, "-o", "b").text
    assert all(f"{old} as {new}" in text for old, new in renamed.items())
