"""Converting 5,000 gamepad chunks of 1,200 rows, and encoded batches of them."""

import json
import os
import shutil

import numpy as np
import polars as pl
import torch
from torch.utils.data import ConcatDataset

from benchmarks.measure import Result, command, compare_loaders, peak_memory, seconds
from epistore.datasets import GamepadDataset
from epistore.prep.actions.gamepad import BUTTONS

ROWS = 1200
PUBLIC = [b.lower() for b in BUTTONS if b not in ("RIGHT_BOTTOM", "RIGHT_LEFT", "RIGHT_RIGHT", "RIGHT_UP")]
PLACES = [BUTTONS.index(name.upper()) for name in PUBLIC]


def write_shard(shard, count):
    rng = np.random.default_rng(0)
    for number in range(count):
        folder = shard / f"video{number // 50:03}" / f"video{number // 50:03}_chunk_{number % 50:04}"
        folder.mkdir(parents=True)
        columns = {name: (rng.random(ROWS // 10) < 0.1).repeat(10).astype(np.int32) for name in PUBLIC}
        for stick in ("j_left", "j_right"):
            columns[stick] = pl.Series(rng.uniform(-1, 1, (ROWS, 2)).round(2)).arr.to_list()
        pl.DataFrame(columns).write_parquet(folder / "actions_raw.parquet", compression="snappy")
        about = {"game": "game", "chunk_size": ROWS, "original_video": {"duration": 20, "start_frame": 0}}
        (folder / "metadata.json").write_text(json.dumps(about))
    return shard


def read_and_pack(shard):
    for path in sorted(shard.glob("*/*/actions_raw.parquet")):
        frame = pl.read_parquet(path)
        action = np.zeros((len(frame), 25), np.float32)
        action[:, PLACES] = frame.select(PUBLIC).to_numpy()
        action[:, 21:23] = (frame["j_left"].list.to_array(2).to_numpy() + 1) / 2
        action[:, 23:25] = (frame["j_right"].list.to_array(2).to_numpy() + 1) / 2
        yield action


class PerItem(torch.utils.data.Dataset):
    """Controls in RAM, encoded item by item with NumPy and no checks."""

    def __init__(self, shard):
        action = np.concatenate(list(read_and_pack(shard)))
        self.buttons = action[:, :21].copy()
        self.left = 2 * action[:, 21:23] - 1
        self.right = 2 * action[:, 23:] - 1

    def __len__(self):
        return len(self.buttons) // ROWS * (ROWS - 16)

    def __getitem__(self, index):
        start = index + index // (ROWS - 16) * 16 + 1
        buttons, left, right = (
            values[start : start + 16] for values in (self.buttons, self.left, self.right)
        )
        ids = np.zeros(300, np.int64)
        ids[-1] = 6
        arrays = {
            "buttons": buttons,
            "j_left": left,
            "j_right": right,
            "actions": np.concatenate([buttons, (left + 1) / 2, (right + 1) / 2], 1),
            "actions_mask": np.ones((16, 25), bool),
            "vl_token_ids": ids,
            "vl_attn_mask": ids != 0,
            "sa_token_ids": np.full(16, 4),
        }
        scalars = {"game_ids": 1, "embodiment_id": 0, "has_detection_target": False, "has_real_action": True}
        return {key: torch.from_numpy(values) for key, values in arrays.items()} | scalars | {"game": "game"}


def run(folder):
    shard, store = write_shard(folder / "SHARD_0000", 5000), folder / "games.zarr"

    def clean():
        shutil.rmtree(store, ignore_errors=True)
        os.sync()

    floor, ours = seconds(
        lambda: sum(map(len, read_and_pack(shard))),
        lambda: command("convert", shard, "-o", store),
        before=clean,
        rounds=3,
    )
    yield Result(
        "convert against read_parquet and packing alone", f"{ours:.1f} against {floor:.1f} s", floor / ours, 1
    )
    data, theirs = GamepadDataset(store), PerItem(shard)
    yield compare_loaders("GamepadDataset against encoding by item", data, theirs, 256, 6, 300)
    yield compare_loaders(
        "one item at a time, in a ConcatDataset", ConcatDataset([data]), theirs, 256, 0.6, 100
    )
    small = write_shard(folder / "SHARD_0001", 1000)
    large, less = (peak_memory("convert", source, "-o", store, "--overwrite") for source in (shard, small))
    figures = f"{large:.0f} against {less:.0f} MB"
    yield Result("memory of convert, 5,000 chunks against 1,000", figures, large / less, 1.5, at_most=True)
