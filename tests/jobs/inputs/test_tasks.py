"""The task and the success of an episode, wherever a format can hold them."""

import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest

from epistore.jobs.inputs.opening import find_sources, open_sources
from epistore.jobs.transforms.filters import successes
from epistore.schemas.progress import Progress

TASKS = ["pick", "place"]


def arrays():
    return {"observations": np.ones((4, 2)), "actions": np.ones((4, 3)), "terminals": np.arange(4) == 3}


def said(key, number, each_step):
    values = {key: TASKS[number], "success": bool(number)}
    return {name: [value] * 4 for name, value in values.items()} if each_step else values


def npz(key, each_step):
    for n in range(2):
        np.savez(f"in/{n}.npz", **arrays(), **said(key, n, each_step))


def pickled(key, each_step):
    Path("in/all.pkl").write_bytes(pickle.dumps([arrays() | said(key, n, each_step) for n in range(2)]))


def json_log(key, each_step):
    for n in range(2):
        Path(f"in/{n}.json").write_text(
            json.dumps(arrays() | said(key, n, each_step), default=np.ndarray.tolist)
        )


def table(key, each_step):
    for n in range(2):
        pl.DataFrame(arrays() | (said(key, n, True) if each_step else {})).write_parquet(f"in/{n}.parquet")
        if not each_step:
            Path(f"in/{n}.json").write_text(json.dumps(said(key, n, False)))


def robomimic(key, each_step):
    with h5py.File("in/demos.hdf5", "w") as file:
        for n in range(2):
            group = file.create_group(f"data/demo_{n}")
            group.update(arrays())
            (group if each_step else group.attrs).update(said(key, n, each_step))


def flat_hdf5(key, each_step):
    for n in range(2):
        with h5py.File(f"in/{n}.hdf5", "w") as file:
            file.update(arrays() | said(key, n, each_step))


def aloha(key, each_step):
    for n in range(2):
        with h5py.File(f"in/episode_{n}.hdf5", "w") as file:
            file.update({"action": np.ones((4, 3)), "observations/qpos": np.ones((4, 2))})
            file.update(said(key, n, each_step))


def separate_arrays(key, each_step):
    for n in range(2):
        for name, values in (arrays() | said(key, n, each_step)).items():
            np.save(f"in/{name}_{n}.npy", values)


@pytest.mark.parametrize("each_step", [False, True])
@pytest.mark.parametrize("key", ["task", "instruction", "language_instruction"])
@pytest.mark.parametrize(
    "write", [npz, pickled, json_log, table, robomimic, flat_hdf5, aloha, separate_arrays]
)
def test_task_and_success(write, key, each_step):
    Path("in").mkdir()
    write(key, each_step)
    with open_sources(find_sources("in", None, {}), 1, Progress()) as opened:
        assert list(opened.source.episodes.tasks) == TASKS
        assert (successes(opened.source) > 0.5).tolist() == [False, True]
