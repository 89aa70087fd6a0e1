"""For each format, a writer of one small file. It returns the path and the episodes that it must give."""

import json
import pickle

import h5py
import numpy as np
import polars as pl
import zarr

from tests.support.bags import arm_recording, write_mcap
from tests.support.frames import write_tub
from tests.support.gamepads import packed, random_controls, write_chunk
from tests.support.recordings import random_episodes, write_robomimic
from tests.support.rlds import write_rlds
from tests.support.robots import write_buffer, write_lerobot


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


def parts(folder):
    columns, episodes = _flat()
    (folder / "run" / "obs").mkdir(parents=True)
    for name, values in columns.items():
        np.save(folder / "run" / f"{name}.npy", values)
    return folder / "run", episodes


def pickled(folder):
    episodes = random_episodes(camera=True)
    (folder / "episodes.pkl").write_bytes(pickle.dumps(episodes))
    return folder / "episodes.pkl", episodes


def json_log(folder):
    columns, episodes = _flat()
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    (folder / "steps.json").write_text(json.dumps([dict(zip(columns, row, strict=True)) for row in rows]))
    return folder / "steps.json", [{name: np.array(v.tolist()) for name, v in e.items()} for e in episodes]


def table(folder):
    columns, episodes = _flat()
    pl.DataFrame(columns).write_parquet(folder / "steps.parquet")
    return folder / "steps.parquet", episodes


def gamepad(folder):
    chunks = [random_controls(length, seed) for seed, length in enumerate((90, 200, 130))]
    for number, controls in enumerate(chunks):
        write_chunk(folder / "SHARD_0000", "video", number, controls | {"score": controls["south"] * 0.5})
    return folder / "SHARD_0000", [{"action": packed(c), "score": c["south"] * 0.5} for c in chunks]


def aloha(folder):
    episodes = random_episodes([20], camera=True)
    with h5py.File(folder / "episode_0.hdf5", "w") as file:
        file["action"], file["observations/qpos"] = episodes[0]["action"], episodes[0]["obs/pos"]
        file["observations/images/front"] = episodes[0]["obs/front"]
    expected = {"obs/qpos": episodes[0]["obs/pos"]} | {
        key: episodes[0][key] for key in ("action", "obs/front")
    }
    return folder / "episode_0.hdf5", [expected]


def _groups(path, prefix, obs):
    episodes = random_episodes(camera=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for number, episode in enumerate(episodes):
            for name, values in episode.items():
                key = name.replace("obs", obs) if "/" in name else f"{name}s"
                file[f"{prefix}_{number}/{key}"] = (
                    np.concatenate([values, values[:1]]) if "/" in name else values
                )
    return episodes


def hdf5(folder):
    return folder / "runs.h5", _groups(folder / "runs.h5", "run", "obs")


def zarr_group(folder):
    episodes, group = random_episodes(), zarr.open_group(folder / "runs.zarr", mode="w")
    for number, episode in enumerate(episodes):
        for name, values in episode.items():
            group.create_array(f"run_{number}/{name}", data=values)
    return folder / "runs.zarr", episodes


def maniskill(folder):
    return folder / "trajectory.h5", _groups(folder / "trajectory.h5", "traj", "obs")


def minari(folder):
    return folder / "task-v0", _groups(folder / "task-v0/data/main_data.hdf5", "episode", "observations")


def replay_buffer(folder):
    episodes = random_episodes(camera=True)
    arrays = {name.removeprefix("obs/"): np.concatenate([e[name] for e in episodes]) for name in episodes[0]}
    return write_buffer(folder / "buffer.zarr", arrays, [9, 29, 42]), episodes


def lerobot(folder):
    episodes = random_episodes([90, 200, 130])
    return write_lerobot(folder / "dataset", episodes), episodes


def chat(folder):
    said = [[("user", f"{n}?" * n), ("assistant", "é" * 30 * n)] for n in range(1, 4)]
    rows = [{"messages": [{"role": role, "content": text} for role, text in turns]} for turns in said]
    (folder / "chats.jsonl").write_text("\n".join(map(json.dumps, rows)))
    texts = ["\n".join(f"{role}: {text}\x03" for role, text in turns) for turns in said]
    roles = [np.repeat(np.int8([1, 2]), [8 + 2 * n, 12 + 60 * n]) for n in range(1, 4)]
    tokens = [np.array(list(text.encode()), np.int32) for text in texts]
    return folder / "chats.jsonl", [{"role": r, "token_ids": t} for r, t in zip(roles, tokens, strict=True)]


def bag(folder):
    messages, episode = arm_recording()
    return write_mcap(folder / "run.mcap", messages), [episode]


def rlds(folder):
    episodes = random_episodes(camera=True)
    return write_rlds(folder / "toy", episodes), episodes


def donkey(folder):
    return write_tub(folder / "tub", [9, 20, 13])


OPTIONS = {"chat": {"tokenizer": "bytes"}}
WRITERS = {
    "bag": bag,
    "rlds": rlds,
    "donkey": donkey,
    "chat": chat,
    "aloha": aloha,
    "maniskill": maniskill,
    "minari": minari,
    "diffusion-policy": replay_buffer,
    "lerobot": lerobot,
    "gamepad": gamepad,
    "robomimic": robomimic,
    "d4rl": d4rl,
    "hdf5": hdf5,
    "zarr": zarr_group,
    "npz": npz,
    "parts": parts,
    "pickle": pickled,
    "json": json_log,
    "table": table,
}
