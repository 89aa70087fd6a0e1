"""Converting step logs, and Decision Transformer windows of them."""

import json
import pickle
import shutil

import numpy as np
import torch
from torch.utils.data import ConcatDataset

from benchmarks.measure import Result, command, compare_loaders, peak_memory, seconds
from epistore.datasets import ReturnDataset

STEPS, EPISODE, K = 900_000, 300, 32


class PerItem(torch.utils.data.Dataset):
    """Everything is computed beforehand and held in RAM as float32."""

    def __init__(self, rows):
        episodes = rows.reshape(-1, EPISODE, 14)
        previous = np.concatenate([np.zeros_like(episodes[:, :1, 9:12]), episodes[:, :-1, 9:12]], 1)
        columns = {
            "observations": episodes[..., :9],
            "actions": previous,
            "target_actions": episodes[..., 9:12],
            "returns_to_go": episodes[:, ::-1, 12:13].cumsum(1)[:, ::-1],
        }
        self.columns = {
            key: values.astype(np.float32).reshape(len(rows), -1) for key, values in columns.items()
        }
        self.columns |= {"timesteps": np.arange(len(rows)) % EPISODE, "mask": np.ones(len(rows), bool)}

    def __len__(self):
        return len(self.columns["mask"])

    def __getitem__(self, index):
        size, item = min(K, EPISODE - index % EPISODE), {}
        for key, column in self.columns.items():
            values = column[index : index + size]
            if size < K:
                values = np.concatenate([values, np.zeros((K - size, *column.shape[1:]), column.dtype)])
            item[key] = torch.from_numpy(values)
        return item


def load_alone(path):
    with path.open() as file:
        return np.array(json.load(file)["data"])


def run(folder):
    rows = np.random.default_rng(0).normal(size=(STEPS, 14))
    rows[:, 13] = np.arange(STEPS) % EPISODE == EPISODE - 1
    log, store = folder / "log.json", folder / "log.zarr"
    log.write_text(json.dumps({"data": rows.tolist()}))
    floor, ours = seconds(
        lambda: load_alone(log),
        lambda: command("convert", log, "-o", store),
        before=lambda: shutil.rmtree(store, ignore_errors=True),
        rounds=3,
    )
    figures = f"{ours:.1f} against {floor:.1f} s"
    yield Result("convert of 900,000 JSON rows against json.load and np.array", figures, floor / ours, 1)
    data, theirs = ReturnDataset(store), PerItem(rows)
    yield compare_loaders("ReturnDataset against arrays in RAM", data, theirs, 256, 6, 500)
    yield compare_loaders(
        "one item at a time, in a ConcatDataset", ConcatDataset([data]), theirs, 256, 0.6, 200
    )

    part, peaks = pickle.dumps(rows[:9000].tolist()), []
    for count in (200, 800):
        for number in range(count):
            (folder / f"trajectory_data_part_{number}.pkl").write_bytes(part)
        peaks.append(peak_memory("convert", folder / "*.pkl", "-o", store, "--overwrite"))
    figures = f"{peaks[1]:.0f} against {peaks[0]:.0f} MB"
    yield Result(
        "memory of convert, 800 pickles against 200", figures, peaks[1] / peaks[0], 1.5, at_most=True
    )
