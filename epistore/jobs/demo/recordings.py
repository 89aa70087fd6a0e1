"""The demo's recordings, one function per format. Each writes a path and returns its options."""

import csv
import json
import pickle
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from epistore.converters.containers.arrays.hdf5_writing import new_file
from epistore.jobs.demo.bag import write_bag
from epistore.jobs.demo.reach import play
from epistore.jobs.demo.rlds import rlds
from epistore.jobs.export import export
from epistore.schemas.fields import Array


def robomimic(path: Path) -> dict[str, Any]:
    rng, count = np.random.default_rng(0), 24
    with new_file(path) as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_name": "Reach", "lang": "grasp the red cube"})
        for number in range(count):
            episode, demo = play(rng), data.create_group(f"demo_{number}")
            demo["actions"], demo["rewards"] = episode["action"], episode["reward"]
            for name in ("hand", "cube", "camera"):
                demo[f"obs/{name}"], demo[f"next_obs/{name}"] = episode[name][:-1], episode[name][1:]
        names = np.array([f"demo_{number}" for number in range(count)], "S")
        file["mask/train"], file["mask/valid"] = names[4:], names[:4]
    return {}


def _flat() -> dict[str, Array]:
    """Ten episodes end to end."""
    rng = np.random.default_rng(1)
    episodes = [play(rng) for _ in range(10)]
    parts = {
        "observations": [np.hstack([e["hand"], e["cube"]])[:-1] for e in episodes],
        "actions": [e["action"] for e in episodes],
        "rewards": [e["reward"] for e in episodes],
        "terminals": [e["done"] for e in episodes],
    }
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def d4rl(path: Path) -> dict[str, Any]:
    with new_file(path) as file:
        file.update(_flat())
    return {}


def npz(path: Path) -> dict[str, Any]:
    arrays: dict[str, Any] = _flat()
    np.savez_compressed(path, **arrays)
    return {}


def step_dicts(path: Path) -> dict[str, Any]:
    steps = zip(*_flat().values(), strict=True)
    path.write_bytes(pickle.dumps([dict(zip(("obs", "act", "rew", "done"), s, strict=True)) for s in steps]))
    return {"gamma": 0.99}


def flat_rows(path: Path) -> dict[str, Any]:
    path.write_text(json.dumps({"data": np.column_stack([*_flat().values()]).tolist()}))
    return {"row_layout": "obs:4,act:3,rew:1,done:1"}


def gamepad(path: Path) -> dict[str, Any]:
    """The same task, played with the left stick and the A button, in NitroGen's layout."""
    import polars as pl

    rng = np.random.default_rng(2)
    for number in range(6):
        action, folder = play(rng)["action"], path / "reach" / f"reach_chunk_{number:04}"
        folder.mkdir(parents=True, exist_ok=True)
        sticks = {"j_left": action[:, :2].tolist(), "j_right": [[0.0, 0.0]] * len(action)}
        pl.DataFrame({"south": action[:, 2] > 0, **sticks}).write_parquet(folder / "actions_raw.parquet")
        about = {"game": ("Reach", "Reach II")[number % 2], "original_video": {"duration": len(action) / 30}}
        (folder / "metadata.json").write_text(json.dumps(about))
    return {}


def aloha(path: Path) -> dict[str, Any]:
    rng = np.random.default_rng(3)
    path.mkdir(exist_ok=True)
    for number in range(4):
        episode = play(rng)
        with new_file(path / f"episode_{number}.hdf5") as file:
            file["action"], file["observations/qpos"] = episode["action"], episode["hand"][:-1]
            file["observations/images/top"] = episode["camera"][:-1]
    return {}


def _write_groups(path: Path, prefix: str, obs_key: str, done_key: str) -> None:
    """Episodes with one more observation than actions."""
    rng = np.random.default_rng(4)
    with new_file(path) as file:
        for number in range(6):
            episode, group = play(rng), file.create_group(f"{prefix}_{number}")
            group[obs_key] = np.hstack([episode["hand"], episode["cube"]])
            group["actions"], group["rewards"] = episode["action"], episode["reward"]
            group[done_key] = episode["done"]


def maniskill(path: Path) -> dict[str, Any]:
    _write_groups(path, "traj", "obs", "terminated")
    episodes = [{"episode_id": number, "success": number != 2} for number in range(6)]
    path.with_suffix(".json").write_text(json.dumps({"env_info": {"env_id": "Reach"}, "episodes": episodes}))
    return {}


def minari(path: Path) -> dict[str, Any]:
    (path / "data").mkdir(parents=True, exist_ok=True)
    _write_groups(path / "data/main_data.hdf5", "episode", "observations", "terminations")
    (path / "data/metadata.json").write_text(json.dumps({"total_episodes": 6, "data_format": "hdf5"}))
    return {}


def table(path: Path) -> dict[str, Any]:
    header = [*(f"obs_{n}" for n in range(4)), *(f"action_{n}" for n in range(3)), "reward", "done"]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *np.column_stack([*_flat().values()]).tolist()])
    return {}


def own_hdf5(path: Path) -> dict[str, Any]:
    """A lab's own layout, with a name for the action that nobody else uses."""
    rng = np.random.default_rng(5)
    with new_file(path) as file:
        for day in ("monday", "tuesday", "wednesday"):
            episode = play(rng)
            file[f"{day}/state"], file[f"{day}/joystick"] = episode["hand"][:-1], episode["action"]
    return {"map": "joystick=action"}


def plain_zarr(path: Path) -> dict[str, Any]:
    import zarr

    group = zarr.open_group(path, mode="w")
    for name, values in _flat().items():
        group[name] = values
    return {}


def episode_folders(path: Path) -> dict[str, Any]:
    rng = np.random.default_rng(6)
    for number in range(3):
        episode, folder = play(rng), path / f"episode_{number}"
        _write_pictures(folder / "wrist", episode["camera"][:-1])
        np.save(folder / "states.npy", episode["hand"][:-1])
        np.save(folder / "actions.npy", episode["action"])
        (folder / "meta.json").write_text(json.dumps({"task": "grasp the red cube", "success": True}))
    return {}


def timed_folders(path: Path) -> dict[str, Any]:
    """Joints and commands at 20 Hz but out of step, and a camera at 10 Hz."""
    rng = np.random.default_rng(8)
    for number in range(3):
        episode, folder = play(rng), path / f"episode_{number}"
        times = np.arange(len(episode["action"])) / 20
        _write_pictures(folder / "wrist", episode["camera"][:-1:2])
        np.savetxt(folder / "wrist_timestamps.txt", times[::2] + 0.02, "%.3f")
        for name, header, rows in (
            ("joints", "time_s,x,y", np.c_[times, episode["hand"][:-1]]),
            ("commands", "time_s,dx,dy,grip", np.c_[times + 0.01, episode["action"]]),
        ):
            np.savetxt(folder / f"{name}.csv", rows, "%.4f", ",", header=header, comments="")
    return {}


def donkey_tub(path: Path) -> dict[str, Any]:
    episode = play(np.random.default_rng(7))
    _write_pictures(path, episode["camera"][:-1])
    (path / "meta.json").write_text(
        json.dumps({"inputs": ["cam/image_array", "user/angle", "user/throttle"]})
    )
    for step, (angle, throttle, _) in enumerate(episode["action"].tolist()):
        record = {"cam/image_array": f"{step}.jpg", "user/angle": angle, "user/throttle": throttle}
        (path / f"record_{step}.json").write_text(json.dumps(record))
    return {}


def _write_pictures(folder: Path, frames: Array) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for step, frame in enumerate(frames):
        (folder / f"{step}.jpg").write_bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(frame)))


def chats(path: Path) -> dict[str, Any]:
    rows = []
    for a in range(20):
        b = 3**a
        turns = {"system": "You add numbers.", "user": f"What is {a} + {b}?", "assistant": f"It is {a + b}."}
        rows.append({"messages": [{"role": role, "content": text} for role, text in turns.items()]})
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {"tokenizer": "bytes", "val_ratio": 0.1}


def _exported(to: str, path: Path) -> dict[str, Any]:
    """From the first recording. Without the video extra, LeRobot's has no camera."""
    dropped = ["next_obs"]
    if to == "lerobot" and find_spec("av") is None:
        dropped.append("obs/camera")
    export(path.with_name("reach.hdf5"), path, to=to, overwrite=True, fps=30, drop=dropped, episodes="0-5")
    return {}


RECORDINGS: dict[str, Callable[[Path], dict[str, Any]]] = {
    "reach.hdf5": robomimic,
    "steps.pkl": step_dicts,
    "rows.json": flat_rows,
    "arrays.npz": npz,
    "d4rl.hdf5": d4rl,
    "gamepad": gamepad,
    "chats.jsonl": chats,
    "aloha": aloha,
    "maniskill.h5": maniskill,
    "minari": minari,
    "table.csv": table,
    "lab.h5": own_hdf5,
    "plain-zarr": plain_zarr,
    "episodes": episode_folders,
    "timed": timed_folders,
    "tub": donkey_tub,
    "rlds": rlds,
    "bag": write_bag,
    "lerobot": partial(_exported, "lerobot"),
    "buffer.zip": partial(_exported, "diffusion-policy"),
}
