"""The task and the success of an episode, wherever a format can hold them."""

import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest
import zarr

from epistore.jobs.inputs.opening import find_sources, open_sources
from epistore.jobs.transforms.episodes.filters import successes
from epistore.schemas.progress import Progress
from tests.support.gamepads import random_controls, write_chunk
from tests.support.robots import write_buffer, write_lerobot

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


def lerobot(key, each_step):
    episodes = [{"action": np.ones((4, 4))} | (said(key, n, True) if each_step else {}) for n in range(2)]
    root = write_lerobot(Path("in"), episodes, "v2.1")
    (root / "meta/tasks.jsonl").unlink()
    rows = [{"episode_index": n, "length": 4} | ({} if each_step else said(key, n, False)) for n in range(2)]
    (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, rows)))


def minari(key, each_step):
    Path("in/data").mkdir()
    with h5py.File("in/data/main_data.hdf5", "w") as file:
        for n in range(2):
            group = file.create_group(f"episode_{n}")
            group.update(arrays())
            (group.create_group("infos") if each_step else group.attrs).update(said(key, n, each_step))


def minari_tables(key, each_step):
    Path("in/metadata.json").write_text(json.dumps({"action_space": "{}"}))
    for n in range(2):
        Path(f"in/{n}").mkdir()
        columns = {"observations": np.ones((4, 2)), "actions": np.ones((4, 3))}
        pl.DataFrame(columns | (said(key, n, True) if each_step else {})).write_parquet(
            f"in/{n}/part-0.parquet"
        )
        Path(f"in/{n}/metadata.json").write_text(json.dumps({} if each_step else said(key, n, False)))


def maniskill(key, each_step):
    with h5py.File("in/trajectory.h5", "w") as file:
        for n in range(2):
            file.create_group(f"traj_{n}").update(arrays() | (said(key, n, True) if each_step else {}))
    entries = [{"episode_id": n} | ({} if each_step else said(key, n, False)) for n in range(2)]
    Path("in/trajectory.json").write_text(json.dumps({"episodes": entries}))


def save_in_zarr(group, values):
    for name, own in values.items():
        own = np.array(own)
        group.create_array(name, shape=own.shape, dtype=str if own.dtype.kind == "U" else own.dtype)[:] = own


def zarr_groups(key, each_step):
    for n in range(2):
        group = zarr.open_group("in/runs.zarr").create_group(f"run_{n}")
        save_in_zarr(group, arrays() | (said(key, n, True) if each_step else {}))
        group.attrs.update({} if each_step else said(key, n, False))


def replay_buffer(key, each_step):
    group = zarr.open_group(write_buffer("in/buffer.zarr", {"action": np.ones((8, 3))}, [4, 8]))
    values = {
        name: np.repeat(own, 4 if each_step else 1) for name, own in ((key, TASKS), ("success", [0, 1]))
    }
    save_in_zarr(group["data" if each_step else "meta"], values)


def gamepad(key, each_step):
    for n in range(2):
        columns, metadata = (said(key, n, True), {}) if each_step else ({}, said(key, n, False))
        write_chunk(Path("in"), "video", n, random_controls(4) | columns, **metadata)


LOGS = [npz, pickled, json_log, table, flat_hdf5, separate_arrays]
DATASETS = [robomimic, aloha, lerobot, minari, minari_tables, maniskill, zarr_groups, replay_buffer, gamepad]


@pytest.mark.parametrize("each_step", [False, True])
@pytest.mark.parametrize("key", ["task", "instruction", "language_instruction"])
@pytest.mark.parametrize("write", LOGS + DATASETS)
def test_task_and_success(write, key, each_step):
    Path("in").mkdir()
    write(key, each_step)
    with open_sources(find_sources("in", None, {}), 1, Progress()) as opened:
        assert list(opened.source.episodes.tasks) == TASKS
        assert (successes(opened.source) > 0.5).tolist() == [False, True]


def tasks_in(folder):
    with open_sources(find_sources(folder, None, {}), 1, Progress()) as opened:
        return list(opened.source.episodes.tasks)


@pytest.mark.parametrize("write", [npz, pickled, table, robomimic, maniskill, zarr_groups, gamepad])
@pytest.mark.parametrize(
    ("name", "text"),
    [("meta.json", '{"task": "tidy"}'), ("dataset_info.yaml", "instruction: tidy"), ("task.txt", "tidy\n")],
)
def test_a_datasets_task_reaches_its_episodes(write, name, text):
    Path("in").mkdir()
    write("remark", False)
    Path("in", name).write_text(text)
    assert tasks_in("in") == ["tidy", "tidy"]


def test_the_nearest_task_counts():
    for folder in ("a", "b", "c"):
        Path("in", folder).mkdir(parents=True)
        np.savez(f"in/{folder}/0.npz", **arrays())
        np.savez(f"in/{folder}/1.npz", **arrays(), task="own")
    for name, task in (("task", "top"), ("a/task", "inner"), ("b/7_task", "of another")):
        Path(f"in/{name}.txt").write_text(task)
    assert tasks_in("in") == ["inner", "own", "top", "own", "top", "own"]
