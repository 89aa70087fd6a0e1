import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import epistore
from tests.support.recordings import random_episodes, write_robomimic

SHARES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def assert_fits(fitted, values):
    values = values.astype(float).reshape(len(values), -1)
    assert fitted["count"] == len(values)
    assert (fitted["min"], fitted["max"]) == (values.min(0).tolist(), values.max(0).tolist())
    np.testing.assert_allclose(fitted["mean"], values.mean(0), rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(fitted["std"], (values - values[0]).std(0), rtol=1e-6, atol=1e-15)
    for name, share in SHARES.items():
        assert fitted[name] == np.quantile(values, share, axis=0).tolist()


@given(
    seed=st.integers(0, 999),
    dtype=st.sampled_from(["float64", "float32", "float16", "int32", "uint8", "bool"]),
    steps=st.integers(1, 1500),
    coarse=st.booleans(),
    spill=st.booleans(),
)
def test_equals_numpy_in_memory_or_not(stored, seed, dtype, steps, coarse, spill):
    values = np.random.default_rng(seed).normal(0, 1 if coarse else 50, (steps, 3))
    values = (np.abs(values) if dtype == "uint8" else values.round() if coarse else values).astype(dtype)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("epistore.prep.blocks.BLOCK_BYTES", 1)
        if spill:
            patch.setattr("epistore.jobs.stats.fitting.SHELF_MEMORY", 0)
            patch.setattr("epistore.prep.statistics.quantiles.MERGE_ENTRIES", 0)
        store = stored([{"action": part} for part in np.array_split(values, 3)])
    assert_fits(store.stats()["action"].to_json(), values)


def test_a_large_offset_does_not_cancel_the_variance(stored):
    values = 1e9 + np.random.default_rng(0).normal(0, 1e-3, (5000, 1))
    assert_fits(stored([{"action": values}]).stats()["action"].to_json(), values)


@pytest.fixture
def demos():
    return write_robomimic("a.hdf5", random_episodes(camera=True), {"train": [0, 2], "valid": [1]})


@pytest.mark.parametrize(
    ("flags", "chosen"), [([], [0, 2]), (["--split", "valid"], [1]), (["--split", "all"], [0, 1, 2])]
)
def test_the_split(cli, demos, flags, chosen):
    document = cli("fit-norm", demos, *flags).json
    episodes = random_episodes(camera=True)
    assert_fits(document["fields"]["obs/pos"], np.concatenate([episodes[i]["obs/pos"] for i in chosen]))


def test_images_are_read_only_when_asked(cli, demos):
    cli("convert", demos, "-o", "a.zarr")
    fitted = cli("fit-norm", "a.zarr", "--image-stats", "--split", "valid").json["fields"]["obs/front"]
    assert fitted["mean"] == pytest.approx(random_episodes(camera=True)[1]["obs/front"].mean((0, 1, 2)))
    next(Path("a.zarr/data/obs/front").glob("c.*")).unlink()
    assert "obs/front" not in cli("fit-norm", "a.zarr").json["fields"]


def test_minmax_is_the_normalizers_state(cli, demos, stored):
    cli("fit-norm", demos, "--for", "minmax", "-o", "norm.json")
    state = json.loads(Path("norm.json").read_text())
    assert list(state) == ["obs_min", "obs_max", "act_min", "act_max", "eps"]
    assert state == stored(demos).normalizer().state_dict()


def test_save_adds_a_named_set_once(cli, demos):
    assert "needs one store" in cli("fit-norm", demos, "--save", "v", status=2).err
    cli("convert", demos, "-o", "a.zarr")
    cli("fit-norm", "a.zarr", "--split", "valid", "--save", "v")
    stats = epistore.open("a.zarr").stats("v")
    assert stats.episodes.tolist() == [1]
    assert_fits(stats["action"].to_json(), random_episodes(camera=True)[1]["action"])
    for name in ("v", "../x"):
        cli("fit-norm", "a.zarr", "--save", name, status=2)


def test_the_output_cannot_be_the_source(cli, demos):
    assert "would change a source" in cli("fit-norm", demos, "-o", demos, status=2).err


def test_a_state_in_another_order_than_the_observations_is_warned_of(stored):
    episodes = [{"obs": {"hand": [[1.0], [3.0]], "cube": [[10.0], [30.0]]}, "action": [[0.0], [1.0]]}]
    store = stored(episodes, obs_keys="hand,cube").path
    by_name = epistore.fit_norm(store, trainer="openpi", horizon=2)
    assert by_name.warnings == [
        "The state is joined as cube,hand, but the observations as hand,cube. Choose with --state-keys."
    ]
    chosen = epistore.fit_norm(store, trainer="openpi", horizon=2, state_keys="hand,cube")
    assert (chosen.warnings, chosen.document["norm_stats"]["state"]["mean"]) == ([], [2.0, 20.0])
