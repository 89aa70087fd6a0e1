"""The demo's recordings, one function per format. Each writes a path and returns its options."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from epistore.jobs.demo.reach import play


def robomimic(path: Path) -> dict[str, Any]:
    rng, count = np.random.default_rng(0), 24
    with h5py.File(path, "w") as file:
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


RECORDINGS: dict[str, Callable[[Path], dict[str, Any]]] = {"reach.hdf5": robomimic}
