import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

import epistore
from epistore import EpistoreWarning, Normalizer, UsageError
from epistore.datasets import WindowDataset
from tests.support.recordings import random_episodes

SIX = {"mean", "std", "min", "max", "q01", "q99"}
DELTAS = ["--horizon", 2, "--delta", "all"]


@pytest.fixture
def fit(cli, stored):
    def run(state, action, *flags):
        store = stored(
            [{"obs": np.array(state, float).reshape(len(state), -1), "action": np.array(action, float)}]
        )
        return cli("fit-norm", store.path, *flags)

    return run


def test_the_z_score_of_4_among_0_2_4(fit):
    def run(trainer, *flags):
        return fit([0, 2, 4], [0, 2, 4], "--for", trainer, *flags)

    openpi = run("openpi").json["norm_stats"]
    assert {key: set(own) for key, own in openpi.items()} == dict.fromkeys(
        ("state", "actions"), SIX - {"min", "max"}
    )
    assert (4 - openpi["state"]["mean"][0]) / (openpi["state"]["std"][0] + 1e-6) == approx(1.224744, abs=1e-6)
    state = run("robomimic").json["obs_normalization_stats"]["state"]
    assert (4 - state["offset"][0][0]) / state["scale"][0][0] == approx(1.223995, abs=1e-6)
    run("diffusion-policy", "--mode", "zscore", "-o", "out/")
    params = torch.load("out/normalizer.pt")
    assert 4 * params["params_dict.obs.scale"] + params["params_dict.obs.offset"] == torch.ones(1)
    assert (params["params_dict.action.input_stats.std"].item(), params["params_dict.state.scale"].dtype) == (
        2,
        torch.float32,
    )
    run("act", "-o", "out/")
    stats = pickle.loads(Path("out/dataset_stats.pkl").read_bytes())
    assert ((4 - stats["qpos_mean"]) / stats["qpos_std"], stats["example_qpos"].tolist()) == (
        1,
        [[0], [2], [4]],
    )
    assert b"_core" not in Path("out/dataset_stats.pkl").read_bytes()


def test_ranges_flat_dimensions_and_those_left_alone(fit):
    def run(trainer, *flags):
        return fit(
            [0, 2, 4], [[0, 7, 0], [2, 7, 1], [4, 7 + 5e-5, 1]], "--for", trainer, "--leave-alone", 2, *flags
        ).json

    dp, actions = run("diffusion-policy"), run("robomimic")["action_normalization_stats"]["actions"]
    assert (dp["params_dict.action.scale"], dp["params_dict.action.offset"]) == ([0.5, 1, 1], [-1, -7, 0])
    assert run("diffusion-policy", "--mode", "zscore")["params_dict.action.scale"] == [0.5, 1, 1]
    assert actions["scale"] == [[4 / 1.999998, 1, 1]]
    assert actions["offset"] == [[0.999999 * (4 / 1.999998), 7, 0]]
    assert run("act")["action_std"] == approx([2, 1e-2, 1])
    assert [run("openpi")["norm_stats"]["actions"][m][2] for m in ("mean", "std", "q01", "q99")] == [
        0,
        1,
        -1,
        1,
    ]
    assert Normalizer.load(run("native")).normalize_action([4.0, 7, 0.25]).tolist() == [1, -1, 0.25]
    vla, octo = run("openvla", "--name", "mine")["mine"], run("octo")["data"]
    assert (vla["num_transitions"], vla["num_trajectories"], set(vla["proprio"])) == (3, 1, SIX)
    assert (vla["action"]["mask"], vla["action"]["q99"]) == ([True, True, False], octo["action"]["p99"])


@pytest.mark.parametrize(("trainer", "mean", "std"), [("openpi", 4.75, 4.841229), ("lerobot", 6, 5)])
def test_pooling_of_relative_chunks(fit, trainer, mean, std):
    document = fit([0, 10, 20, 30], [1, 11, 21, 31], "--for", trainer, *DELTAS).json
    action = document["norm_stats"]["actions"] if trainer == "openpi" else document["action"]
    assert action["mean"] + action["std"] == approx([mean, std], abs=1e-6)


def test_gr00t_fits_each_offset(fit, cli, shared):
    fit([0, 10, 20, 30], [1, 11, 21, 31], "--for", "gr00t", *DELTAS, "-o", "meta/stats.json")
    plain, relative = (json.loads(Path(f"meta/{n}stats.json").read_text()) for n in ("", "relative_"))
    assert (plain["action"]["mean"], set(plain["observation.state"]), set(relative["action"])) == (
        [16],
        SIX,
        SIX,
    )
    assert (relative["action"]["mean"], relative["action"]["std"]) == ([[1], [11]], [[0], [0]])
    words = "fit-norm", shared / "lerobot/v20-gr00t-picknplace", "--for", "gr00t", "--horizon", 16, "--delta"
    groups = cli(*words, "0-6").json["relative_stats.json"]
    assert {key: np.shape(own["q01"]) for key, own in groups.items()} == {"left_arm": (16, 7)}
    assert "whole groups" in cli(*words, "0-5", status=2).err


def test_a_formula_that_blows_up_is_named_by_dimension(fit):
    action = np.stack([np.arange(1000), np.arange(1000) >= 995], 1)
    assert (
        "action, dimension 1: q01 is 0 and q99 0, so openpi in quantile mode maps its 1 to 1,999,999"
        in fit(action[:, 0], action, "--for", "openpi").err
    )
    assert "cannot give it back" in fit(action[:, 0], action, "--for", "openvla").err
    for flags in (["--mode", "zscore"], ["--leave-alone", 1]):
        assert "dimension" not in fit(action[:, 0], action, "--for", "openpi", *flags).err


def test_lerobot_pools_inputs_and_scales_images(cli, stored):
    parts = [random_episodes(seed=seed, camera=True) for seed in (0, 1)]
    words = "fit-norm", *(stored(part).path for part in parts), "--for", "lerobot"
    assert "silently leave obs/front" in cli(*words).err
    front = cli(*words, "--image-stats").json["observation.images.front"]
    pixels = np.concatenate([episode["obs/front"] for part in parts for episode in part]) / 255
    np.testing.assert_allclose(front["std"], pixels.std((0, 1, 2)).reshape(3, 1, 1))
    assert (front["count"], len(front)) == ([84], 10)


@given(st.integers(1, 12), st.integers(1, 3), st.integers(1, 9), st.sampled_from([1, 1 << 22]))
def test_delta_windows_have_matching_statistics(stored, length, observed, acted, block):
    store = stored(random_episodes([12, 70, 13, 30, 99]), val_ratio=0.4)
    horizons = (length, min(observed, length), acted)
    deltas = {"delta": "0,2", "state_keys": ["pos"], "split": "train"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("epistore.prep.blocks.BLOCK_BYTES", block)
        data = WindowDataset(store, *horizons, normalize="zscore", **deltas)
        raw = WindowDataset(store, *horizons, normalize=None, obs_keys=["pos"], split="train")
    batch, plain = data.batch(range(len(data))), raw.batch(range(len(raw)))
    state, expected = plain["obs"][:, -1], plain["action"].clone()
    expected[..., [0, 2]] -= state[:, None, [0, 2]]
    torch.testing.assert_close(
        batch["action"], (expected - expected.mean((0, 1))) / expected.std((0, 1), correction=0)
    )
    torch.testing.assert_close(data.normalizer.absolute_action(batch["action"], state), plain["action"])


def test_statistics_of_other_horizons_deltas_or_episodes_are_noticed(cli, stored):
    store, deltas = stored(random_episodes(), val_ratio=0.3), {"delta": [0, 1], "state_keys": ["grip"]}
    flags = "--horizon", 16, "--delta", "0-1", "--state-keys", "grip"
    cli("fit-norm", store.path, *flags, "--save", "d", "-o", "d.json")
    cli("fit-norm", store.path, "--split", "all", "--save", "all", "-o", "all.json")
    loaded, expected = Normalizer.load("d.json"), WindowDataset(store, **deltas)[3]["action"]
    for given_as in (
        {"stats": "d"},
        {"normalizer": loaded},
        {"normalizer": Normalizer.from_state_dict(loaded.state_dict())},
    ):
        torch.testing.assert_close(WindowDataset(store, **deltas, **given_as)[3]["action"], expected)
        for other in ({}, deltas | {"pred_horizon": 8}, deltas | {"delta": 0}):
            with pytest.raises(
                UsageError, match="statistics are of chunks of 16 with deltas on 0-1 from grip"
            ):
                WindowDataset(store, **other, **given_as)
        with pytest.warns(EpistoreWarning, match="another obs_horizon"):
            WindowDataset(store, obs_horizon=3, **deltas, **given_as)
    with pytest.raises(UsageError, match="of plain actions"):
        WindowDataset(store, normalizer=store.normalizer(), **deltas)
    for given_as in ({"stats": "all"}, {"normalizer": Normalizer.load("all.json")}):
        with pytest.warns(EpistoreWarning, match="other episodes"):
            WindowDataset(store, split="train", **given_as)
    assert epistore.verify(store).ok


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--delta", "all"], "--horizon"),
        (["--horizon", 2, "--delta", "0"], "deltas need a state"),
        (["--horizon", 2, "--delta", "all", "--state-keys", "pos"], "no dimension 3"),
        (["--leave-alone", "4"], "are 0 to 3"),
        (["--leave-alone", "3-1"], "such as 0-5"),
        (["--for", "act", "--mode", "minmax"], "Known: zscore"),
        (["--for", "openpy"], "Did you mean 'openpi'"),
    ],
)
def test_wrong_flags(cli, stored, flags, words):
    assert words in cli("fit-norm", stored(random_episodes()).path, *flags, status=2).err


def test_what_would_be_silently_wrong_is_not(cli, stored):
    path = stored([{"obs": {"obs": np.ones(9), "x": np.full(9, np.nan)}, "action": np.arange(9)}]).path
    assert "would take the key 'obs'" in cli("fit-norm", path, "--for", "diffusion-policy", status=2).err
    assert "obs_min is not finite" in cli("fit-norm", path, "--for", "minmax", status=1).err
    assert (
        "deltas are for positions"
        in cli("fit-norm", path, "--horizon", 2, "--delta", -1, "--state-keys", "obs").err
    )
