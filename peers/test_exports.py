"""Each project reads what `export` writes."""

import numpy as np
import pytest

from epistore.datasets import WindowDataset
from tests.support.recordings import random_episodes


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
