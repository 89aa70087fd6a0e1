"""Steps under labels, as pandas writes them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import epistore
from tests.support.recordings import assert_holds

RNG = np.random.default_rng(0)
OBS, ACT = RNG.integers(-99, 99, (2, 12, 3)) / 4
REW = np.arange(12) % 2 * 1.0
PARTS = [slice(0, 5), slice(5, 12)]
EXPECTED = [{"obs/state": OBS[part], "action": ACT[part], "reward": REW[part]} for part in PARTS]
FRAME = pd.DataFrame(
    {"action": ACT.tolist(), "obs": OBS.tolist(), "reward": REW, "done": np.isin(range(12), (4, 11))}
)


def save(value, **options):
    Path("a.json").write_text(json.dumps(value, **options))
    return "a.json"


@pytest.mark.parametrize("orient", ["index", "columns", "split", "records", "table", "values"])
def test_every_orient_of_json(orient):
    frame = FRAME[["obs", "action", "reward", "done"]] if orient == "values" else FRAME
    frame.to_json("a.json", orient=orient)
    epistore.convert("a.json", "a.zarr", windows=False, workers=1)  # and no warning
    assert_holds(epistore.open("a.zarr"), EXPECTED)


@pytest.mark.parametrize("orient", ["index", "dict", "split", "tight"])
def test_dicts_of_a_frame_keep_an_index_of_their_own(stored, orient):
    Path("a.pkl").write_bytes(pickle.dumps(FRAME.set_axis(range(-4, 20, 2)).to_dict(orient)))
    store = stored("a.pkl")
    assert_holds(store, EXPECTED)
    assert store.read("index")["index"].tolist() == list(range(-4, 20, 2))


def test_times_as_labels(stored):
    frame = FRAME.set_axis(pd.date_range("2024-01-31 23:59:55", periods=12, freq="s"))
    frame.to_json("a.json", date_format="iso")
    store = stored("a.json")
    assert_holds(store, EXPECTED)
    assert store.read("index")["index"][5].startswith("2024-02-01T00:00:00")


def test_labels_are_ordered_as_numbers(stored):
    steps = {f"step_{row}": step for row, step in FRAME.to_dict("index").items()}
    store = stored(save(steps | {"seed": 3}, sort_keys=True))
    assert_holds(store, EXPECTED)
    assert store.episode(0).attributes == {"seed": 3}
    assert not [f for f in epistore.inspect("a.json").findings if f.kind == "ambiguous"]


def test_shuffled_labels_are_warned_of(cli, stored):
    assert "order of their numbers" in cli("inspect", save(FRAME[::-1].to_dict("index"))).text
    assert_holds(stored("a.json"), EXPECTED)


@pytest.mark.parametrize("orient", ["index", "dict", "split"])
def test_a_table_for_each_episode(stored, orient):
    assert_holds(stored(save([FRAME[part].drop(columns="done").to_dict(orient) for part in PARTS])), EXPECTED)


@pytest.mark.parametrize("orient", ["index", "dict", "split"])
def test_a_row_for_each_episode(stored, orient):
    frame = pd.DataFrame([FRAME[part].to_dict("list") for part in PARTS])
    assert_holds(stored(save(frame.to_dict(orient))), EXPECTED)


def test_numbered_agents_stay_parts_of_a_step(cli, stored):
    steps = [{"obs": {"0": [t, 1], "1": [t, 2]}, "action": {"0": 0, "1": 1}} for t in range(3)]
    assert "--items episodes" in cli("inspect", save(steps)).text
    assert stored("a.json").episode(0)["obs/1"].tolist() == [[0, 2], [1, 2], [2, 2]]
    assert stored("a.json", items="episodes").episode_ends.tolist() == [2, 4, 6]


def test_steps_under_the_names_of_episodes_are_warned_of(cli):
    steps = {f"run_{row}": step for row, step in FRAME.to_dict("index").items()}
    assert "save them as a list" in cli("inspect", save(steps)).text


def test_shared_rows_cannot_expand_without_limit(cli):
    names = ["obs", "action", *map(str, range(3000))]
    Path("a.pkl").write_bytes(pickle.dumps({"columns": names, "data": [[0] * len(names)] * 50_000}))
    assert "past the limit" in cli("inspect", "a.pkl", status=1).err


def test_a_missing_cell_is_named(cli, stored):
    columns = FRAME.to_dict()
    del columns["obs"][7]
    assert "field obs, row 7" in cli("inspect", save(columns), status=1).err
    assert_holds(stored("a.json", skip_bad=True), EXPECTED[:1])
