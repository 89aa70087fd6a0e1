from types import SimpleNamespace

import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes, write_robomimic
from tests.support.robots import write_lerobot


def test_stores_and_files_merge_with_new_statistics(cli):
    parts = [random_episodes(seed=seed, camera=True) for seed in range(3)]
    epistore.convert([episode | {"task": "b"} for episode in parts[0]], "a.zarr", gamma=0)
    epistore.convert([episode | {"task": "a"} for episode in parts[1]], "b.zarr", images="raw")
    cli("convert", "a.zarr", "b.zarr", write_robomimic("c.hdf5", parts[2]), "-o", "all.zarr")
    store, episodes = epistore.open("all.zarr"), [episode for part in parts for episode in part]
    assert_holds(store, episodes)
    assert [episode.task for episode in store] == ["b"] * 3 + ["a"] * 3 + [None] * 3
    assert store.episode(0)["rtg"][0] == pytest.approx(episodes[0]["reward"].sum())
    np.testing.assert_array_equal(
        store.stats()["action"].max, np.vstack([e["action"] for e in episodes]).max(0)
    )
    assert len(store.windows) == 3 * (42 - 21)


@pytest.fixture
def episodes():
    found = random_episodes([9, 20, 13, 10])
    return [
        e | {"reward": np.full(len(e["reward"]), n / 4), "success": n % 2 == 0} for n, e in enumerate(found)
    ]


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("--episodes 3,0-1", [0, 1, 3]),
        ("--episodes 2:", [2, 3]),
        ("--episodes episode_[12]", [1, 2]),
        ("--min-length 13", [1, 2]),
        ("--min-return 6.5", [2, 3]),
        ("--only-successful", [0, 2]),
        ("--only-successful --episodes 1-3 --min-length 10", [2]),
    ],
)
def test_filters(cli, stored, episodes, flags, kept):
    assert (
        f"keeps {len(kept)} of" in cli("convert", stored(episodes).path, "-o", "a.zarr", *flags.split()).text
    )
    assert_holds(epistore.open("a.zarr"), [{"action": episodes[number]["action"]} for number in kept])


def test_success_in_any_step_and_none_to_be_found(cli, stored):
    episodes = [e | {"info/is_success": np.arange(len(e["action"])) == 10} for e in random_episodes()]
    assert stored(episodes, only_successful=True).episode_ends.tolist() == [20, 33]
    path = stored(random_episodes()).path
    assert "--min-return" in cli("inspect", path, "--only-successful", status=2).err
    assert "0 to 2" in cli("inspect", path, "--episodes", "1-3", status=2).err


def test_a_store_too_large_for_its_disk_is_warned_of_first(cli, monkeypatch):
    write_robomimic("a.hdf5", random_episodes(camera=True))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=5000))
    assert "its disk has 5 kB free" in cli("convert", "a.hdf5", "-o", "a.zarr").err
    assert "its disk has 5 kB free" in cli("convert", "a.hdf5", "-o", "a.zarr", "--dry-run").text


def test_a_stores_settings_stay_and_its_damage_is_not_copied(cli, stored):
    first = stored(random_episodes(), gamma=0.5, obs_keys=["pos"], pred_horizon=4)
    again = stored(first)
    assert (again.obs_keys, again.manifest.windows.length) == (["pos"], 4)
    np.testing.assert_array_equal(again.read("rtg")["rtg"], first.read("rtg")["rtg"])
    merged = cli("convert", first.path, stored(random_episodes()).path, "-o", "b.zarr").text
    assert "had --gamma 0.5, and this store has 1.0" in merged
    assert "had --obs-keys pos, and this store has none" in merged
    chunk = first.path / "data/action/c.0.0"
    chunk.write_bytes(chunk.read_bytes()[::-1])
    for words in (["convert"], ["export", "--to", "robomimic"]):
        assert "c.0.0 fails its checksum" in cli(*words, first.path, "-o", "c", status=1).err


def test_frame_rates_that_differ_are_named(cli, tmp_path):
    paths = [write_lerobot(tmp_path / f"at{fps}", random_episodes(), fps=fps) for fps in (10, 30)]
    assert "[frame_rate] The frame rates differ: 10" in cli("convert", *paths, "-o", "a.zarr").text
