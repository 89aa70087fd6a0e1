"""What the committed stores hold. `python -m tests.compatibility.recordings` writes those of a new format.

An archive that is committed never changes: it stands for the stores that users have.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import epistore
from epistore.schemas.version import FORMAT_VERSION
from tests.support.chats import said, write_rows
from tests.support.recordings import write_robomimic
from tests.support.videos import numbered, write_video

PAIR = {"prompt": "Q", "chosen": "yes", "rejected": "no"}


def demos():
    episodes = []
    for number, steps in enumerate((9, 12)):
        time = np.arange(steps + 1.0) + 20 * number
        frames = (time[:, None, None, None] * 4 + np.zeros((16, 16, 3))).astype(np.uint8)
        episodes.append(
            {
                "obs/pos": time[:-1, None] * [1, -1],
                "next_obs/pos": time[1:, None] * [1, -1] + (time[1:, None] == 3),
            }
            | {"obs/front": frames[:-1], "obs/depth": frames[:-1, ..., 0].astype(np.uint16)}
            | {"action": time[:-1, None].astype(np.float32) / 8, "reward": np.ones(steps)}
        )
    return episodes


def write():
    write_robomimic("demos.hdf5", demos(), {"train": [0], "valid": [1]}, {"env_args": "{}"})
    kinds = {
        "lossless": {},
        "jpeg": {"images": "jpeg"},
        "raw": {"images": "raw"},
        "compressed": {"compress": True},
    }
    for name, options in kinds.items():
        epistore.convert("demos.hdf5", f"stores/{name}.zarr", gamma=0.5, **options)
    epistore.fit_norm("stores/lossless.zarr", save="deltas", horizon=16, delta="all")
    pl.DataFrame({"south": [1, 0] * 10, "j_left": [[-1.0, 1.0]] * 20}).write_parquet("pad.parquet")
    epistore.convert("pad.parquet", "stores/gamepad.zarr", game="Reach")
    rows = [
        {"messages": said("user: Q", "assistant: A")},
        PAIR | {"task_name": "b"},
        {"prompt": "Q", "answer": 1, "task_name": "c"},
    ]
    epistore.convert(write_rows("chats.jsonl", rows), "stores/chat.zarr", tokenizer="bytes")
    write_video(Path("play/pad.mp4"), map(numbered, range(20)), g="8")
    shutil.copy("pad.parquet", "play")
    epistore.convert("play", "stores/packets.zarr", images="video")
    epistore.convert("demos.hdf5", "stores/encoded.zarr", images="video")


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}")
    assert not archive.with_suffix(".zip").exists(), "that format has its stores already"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write()
        shutil.make_archive(str(archive), "zip", "stores")
