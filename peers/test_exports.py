"""Each project reads what `export` writes."""

import json

import numpy as np
import pytest

import epistore
from epistore.datasets import WindowDataset
from tests.support.language import add_language, spoken
from tests.support.recordings import random_episodes
from tests.support.robots import write_lerobot


@pytest.fixture
def store(stored):
    episodes = [episode | {"task": f"task {n % 2}"} for n, episode in enumerate(random_episodes(camera=True))]
    return stored(episodes)


@pytest.mark.parametrize("name", ["buffer.zarr", "buffer.zarr.zip"])
def test_zarr_2_opens_a_replay_buffer(cli, peer, store, name):
    cli("export", store.path, "--to", "diffusion-policy", "-o", name)
    found = peer("zarr2", "read", name)
    assert found["meta/episode_ends"].tolist() == [9, 29, 42]
    for field, values in store.read(["action", "obs/pos", "obs/front"]).items():
        np.testing.assert_array_equal(found[f"data/{field.removeprefix('obs/')}"], values, strict=True)


def test_robomimic_gives_the_same_windows(cli, peer, stored, shared):
    store = stored(shared / "robomimic/franka-reaching")
    cli("export", store.path, "--to", "robomimic", "-o", "demos.hdf5")
    found = peer("robomimic", "read", "demos.hdf5", "valid")
    data = WindowDataset.robomimic(store, 2, 4, split="valid", next_obs=True, extra_keys=["reward"])
    ours = data.batch(range(len(data)))
    # robomimic 0.3 stacks frames for observations only.
    np.testing.assert_allclose(found["actions"], ours["action"][:, -found["actions"].shape[1] :], rtol=1e-6)
    for side in ("obs", "next_obs"):
        for key, values in ours[side].items():
            np.testing.assert_allclose(found[f"{side}/{key}"], values, rtol=1e-6)


def test_lerobot_loads_values_tasks_frames_and_statistics(cli, peer, store):
    cli("export", store.path, "--to", "lerobot", "-o", "dataset", "--fps", 30)
    found, ours = peer("lerobot", "read", "dataset"), store.read(["action", "obs/grip", "obs/front"])
    np.testing.assert_array_equal(found["action"], ours["action"])
    np.testing.assert_array_equal(found["observation.grip"], ours["obs/grip"])
    np.testing.assert_allclose(found["std:action"], ours["action"].std(0), rtol=1e-5)
    assert found["task"].tolist() == [episode.task for episode in store for _ in range(episode.steps)]
    frames = np.moveaxis(found["observation.images.front"], 1, -1) * 255
    assert np.abs(frames - ours["obs/front"]).mean((1, 2, 3)).max() < 4


def test_lerobot_loads_depth_and_colours_from_several_files(peer, stored, monkeypatch):
    monkeypatch.setattr("epistore.converters.exports.lerobot.writer._FILE_EPISODES", 2)
    rng, episodes = np.random.default_rng(0), random_episodes()
    for episode in episodes:
        steps = len(episode["action"])
        episode["obs/top"] = rng.integers(0, 256, (steps, 1, 1, 3), np.uint8).repeat(32, 1).repeat(32, 2)
        episode["obs/depth"] = rng.integers(0, 60_000, (steps, 16, 20), np.uint16)
        episode["obs/far_depth"] = rng.random((steps, 16, 20, 1), np.float32)
    store = stored(episodes)
    epistore.export(store, "dataset", to="lerobot")
    found, ours = peer("lerobot", "read", "dataset"), store.read(list(store.fields))
    np.testing.assert_array_equal(found["action"], ours["action"])
    assert np.abs(np.moveaxis(found["observation.images.top"], 1, -1) * 255 - ours["obs/top"]).max() < 8
    for name, scale in {"depth": 1, "far_depth": 1000}.items():  # LeRobot gives millimetres
        expected = ours[f"obs/{name}"].reshape(-1, 1, 16, 20) * float(scale)
        np.testing.assert_allclose(found[f"observation.images.{name}"], expected, rtol=1e-6)
        np.testing.assert_allclose(found[f"std:observation.images.{name}"], [[[expected.std()]]], rtol=1e-5)


def test_lerobot_loads_the_language_columns(peer, stored, tmp_path):
    root = write_lerobot(tmp_path / "set", random_episodes([2, 1]))
    add_language(root, [spoken("reach", timestamp=0.0)], [[], [spoken("stop", tool_calls=['{"a": 1}'])], []])
    epistore.export(stored(root), "dataset", to="lerobot")
    found = {
        key: list(map(json.loads, rows)) for key, rows in peer("lerobot", "read_language", "dataset").items()
    }
    assert found["language_events"] == [[], [spoken("stop", tool_calls=[{"a": 1}])], []]
    assert found["language_persistent"] == [[spoken("reach", timestamp=0.0, tool_calls=[])]] * 3


@pytest.mark.parametrize("encoding", [{}, {"resize": "96x128"}], ids=["av1", "h264"])
def test_lerobot_reads_copied_packets_that_start_between_keyframes(peer, stored, shared, tmp_path, encoding):
    (tmp_path / "edits.csv").write_text("episode,start,stop\n1,3,12\n2,5,16\n")
    source = shared / "lerobot/v21-g1-partial"
    store = stored(source, images="video", skip_bad=True, edits="edits.csv", **encoding)
    report = epistore.export(store, "dataset", to="lerobot")
    assert any("packets of video are copied" in note for note in report.notes)
    frames = np.moveaxis(peer("lerobot", "read", "dataset")["observation.images.cam_high"], 1, -1) * 255
    np.testing.assert_array_equal(frames.round(), store.read("obs/cam_high")["obs/cam_high"])
