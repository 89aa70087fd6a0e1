"""Gamepad logs in NitroGen's layout, and the packing rule as it is written."""

import json

import numpy as np
import polars as pl

ORDER = (
    "BACK DPAD_DOWN DPAD_LEFT DPAD_RIGHT DPAD_UP EAST GUIDE LEFT_SHOULDER LEFT_THUMB LEFT_TRIGGER NORTH "
    "RIGHT_BOTTOM RIGHT_LEFT RIGHT_RIGHT RIGHT_SHOULDER RIGHT_THUMB RIGHT_TRIGGER RIGHT_UP SOUTH START WEST"
)
PUBLIC = [
    n for n in ORDER.lower().split() if n not in ("right_bottom", "right_left", "right_right", "right_up")
]


def random_controls(length, seed=0):
    rng = np.random.default_rng(seed)
    buttons = {name: (rng.random(length) < 0.3).astype(np.int32) for name in PUBLIC[::-1]}
    return buttons | {stick: rng.integers(-64, 65, (length, 2)) / 64 for stick in ("j_left", "j_right")}


def packed(controls):
    zeros = np.zeros(len(controls["j_left"]))
    buttons = [controls.get(name, zeros) for name in ORDER.lower().split()]
    return np.column_stack([*buttons, (controls["j_left"] + 1) / 2, (controls["j_right"] + 1) / 2]).astype(
        "f4"
    )


def table(controls):
    return pl.DataFrame({k: v.tolist() if np.ndim(v) == 2 else v for k, v in controls.items()})


def write_chunk(shard, video_id, number, controls, kind="raw", **metadata):
    folder = shard / video_id / f"{video_id}_chunk_{number:04}"
    folder.mkdir(parents=True, exist_ok=True)
    table(controls).write_parquet(folder / f"actions_{kind}.parquet")
    (folder / "metadata.json").write_text(json.dumps(metadata))
    return folder
