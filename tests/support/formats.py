"""For each format, a writer of one small file. It returns the path and the episodes that it must give."""

import json
import pickle

import h5py
import numpy as np

from tests.support.gamepads import packed, random_controls, write_chunk
from tests.support.recordings import random_episodes, write_robomimic


def robomimic(folder):
    episodes = random_episodes(camera=True)
    return write_robomimic(folder / "demos.hdf5", episodes), episodes


def _flat():
    episodes = random_episodes()
    for episode in episodes:
        episode["done"] = np.arange(len(episode["action"]), 0, -1) == 1
    return {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}, episodes


def d4rl(folder):
    columns, episodes = _flat()
    with h5py.File(folder / "flat.hdf5", "w") as file:
        file.update(columns)
    return folder / "flat.hdf5", episodes


def npz(folder):
    columns, episodes = _flat()
    np.savez_compressed(folder / "flat.npz", **columns)
    return folder / "flat.npz", episodes


def pickled(folder):
    episodes = random_episodes(camera=True)
    (folder / "episodes.pkl").write_bytes(pickle.dumps(episodes))
    return folder / "episodes.pkl", episodes


def json_log(folder):
    columns, episodes = _flat()
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    (folder / "steps.json").write_text(json.dumps([dict(zip(columns, row, strict=True)) for row in rows]))
    return folder / "steps.json", [{name: np.array(v.tolist()) for name, v in e.items()} for e in episodes]


def gamepad(folder):
    chunks = [random_controls(length, seed) for seed, length in enumerate((90, 200, 130))]
    for number, controls in enumerate(chunks):
        write_chunk(folder / "SHARD_0000", "video", number, controls | {"score": controls["south"] * 0.5})
    return folder / "SHARD_0000", [{"action": packed(c), "score": c["south"] * 0.5} for c in chunks]


WRITERS = {
    "gamepad": gamepad,
    "robomimic": robomimic,
    "d4rl": d4rl,
    "npz": npz,
    "pickle": pickled,
    "json": json_log,
}
