"""The layout that is offered for columns without names, and where it leads."""

import h5py
import numpy as np
import pytest

import epistore

RNG = np.random.default_rng(0)
STEP = np.arange(120) % 40
WALK = RNG.normal(size=(121, 4)).cumsum(axis=0) / 100
NOISE, BOUNDED = RNG.normal(size=(120, 5)), RNG.uniform(-1, 1, (120, 3))
CHOICE, REWARD, DONE = RNG.integers(0, 2, 120), RNG.normal(size=120), STEP == 39
LAYOUTS = {
    "obs:5,act:3,rew:1,done:1": [NOISE, BOUNDED, REWARD, DONE],
    "obs:5,act:3,rew:1": [NOISE, BOUNDED, REWARD],
    "obs:4,act:5": [WALK[:-1] * 100, NOISE],
    "obs:4,act:1": [WALK[:-1], CHOICE],
    "obs:5,act:4,rew:1,done:1": [NOISE, BOUNDED, CHOICE, DONE, DONE],
    "obs:4,act:3,rew:1,next_obs:4,done:1": [WALK[:-1], BOUNDED, REWARD, WALK[1:], DONE],
    "obs:4,act:5,next_obs:4,rew:1,done:1": [WALK[:-1], NOISE, WALK[1:], REWARD, DONE],
    "obs:4,act:1,rew:1,done:1,next_obs:4": [WALK[:-1], CHOICE, REWARD, DONE, WALK[1:]],
    "episode:1,step:1,obs:5,act:3": [np.arange(120) // 40, STEP, NOISE, BOUNDED],
}


def offered(cli, source):
    flags = cli("convert", source, "-o", "a.zarr", "--json", status=1).json["error"]["try"]
    cli("convert", source, "-o", "a.zarr", "--workers", 1, *flags)
    return flags


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_table(cli, layout):
    np.savetxt("a.csv", np.column_stack(LAYOUTS[layout]), delimiter=",")
    assert offered(cli, "a.csv") == ["--row-layout", layout]


@pytest.mark.parametrize("name", ["episode_{}", "traj_{}/data", "runs/take{}"])
def test_a_matrix_for_each_episode_in_hdf5(cli, name):
    with h5py.File("a.h5", "w") as file:
        for number, rows in enumerate(np.split(np.column_stack([NOISE, BOUNDED, REWARD, DONE]), 3)):
            file[name.format(number)] = rows
    assert "no matrix has the 3 columns" in cli("inspect", "a.h5", "--row-layout", "obs:2,act", status=1).err
    assert offered(cli, "a.h5") == ["--row-layout", "obs:5,act:3,rew:1,done:1"]
    store = epistore.open("a.zarr")
    assert store.episodes.lengths.tolist() == [40] * 3
    for field, values in {"obs/state": NOISE, "action": BOUNDED, "reward": REWARD}.items():
        np.testing.assert_array_equal(store.read([field], 0, 120)[field], values)


def write_rows(name, rows):
    if name.endswith(".csv"):
        np.savetxt(name, rows, delimiter=",")
    elif name.endswith(".npy"):
        np.save(name, rows)
    else:
        with h5py.File(name, "w") as file:
            file["episode_0"], file["episode_1"] = np.split(rows, 2)


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.h5"])
@pytest.mark.parametrize(("columns", "is_blind"), [([NOISE], True), ([NOISE, BOUNDED], False)])
def test_the_store_of_a_blind_guess_says_so(cli, name, columns, is_blind):
    write_rows(name, np.column_stack(columns))
    offered(cli, name)
    assert sum("blind guess" in own.message for own in epistore.open("a.zarr").manifest.findings) == is_blind
    own_layout = f"obs:2,act:{np.column_stack(columns).shape[1] - 2}"
    assert "blind" not in cli("inspect", name, "--row-layout", own_layout).out
