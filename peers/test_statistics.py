"""Each trainer's own normalizer uses what `fit-norm` writes for it."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.recordings import random_episodes, write_robomimic


@pytest.mark.parametrize("mode", ["MEAN_STD", "QUANTILES"])
def test_lerobot(cli, peer, stored, mode):
    store = stored(random_episodes(camera=True))
    cli("fit-norm", store.path, "--for", "lerobot", "--image-stats", "-o", "root/meta/")
    action, state, frames = store.read(["action", "obs/grip", "obs/front"]).values()
    frames = np.moveaxis(frames, -1, 1).astype(np.float32) / 255
    given = {"action": action, "observation.grip": state, "observation.images.front": frames}
    np.savez("given.npz", **given)
    found = peer("lerobot", "normalize", "root", mode)
    for key in given:
        columns = np.moveaxis(found[key], 1, 0).reshape(given[key].shape[1], -1)
        pair = (
            (columns.mean(1), columns.std(1)) if mode == "MEAN_STD" else np.quantile(columns, [0.01, 0.99], 1)
        )
        np.testing.assert_allclose(np.transpose(pair), [[-(mode != "MEAN_STD"), 1]] * len(columns), atol=1e-3)


def test_robomimic(cli, peer):
    write_robomimic("a.hdf5", random_episodes())
    cli("export", "a.hdf5", "--to", "robomimic", "-o", "demos.hdf5")
    cli("fit-norm", "demos.hdf5", "--for", "robomimic", "-o", "stats.json")
    found = peer("robomimic", "normalize", "demos.hdf5", "stats.json")
    np.testing.assert_allclose(found["ours"], found["theirs"], atol=1e-5)


@pytest.mark.parametrize("unit", ["m", "mm"])
def test_lerobot_finds_its_own_names_and_depth_unit(cli, peer, unit):
    theirs = peer("lerobot", "write_with_depth", "root", unit)
    cli("fit-norm", "root", "--for", "lerobot", "--image-stats", "-o", "stats.json")
    Path("stats.json").replace("root/meta/stats.json")
    ours = peer("lerobot", "read", "root")
    for key in ("state", "actions", "image", "depth"):
        np.testing.assert_allclose(ours[f"std:{key}"], theirs[f"std:{key}"], rtol=0.02, err_msg=key)
    np.testing.assert_allclose(ours["std:depth"], ours["depth"].std(), rtol=1e-3)
