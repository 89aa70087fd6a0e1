"""LeRobot datasets and replay buffers, written from their descriptions."""

import io
import json

import numpy as np
import polars as pl
import zarr
from PIL import Image

from tests.support.videos import numbered, write_video

CAMERA = "observation.images.top"


def encoded(frame, kind="JPEG"):
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, kind)
    return buffer.getvalue()


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def write_buffer(path, arrays, ends, **options):
    root = zarr.create_group(str(path), zarr_format=2)
    root.create_array("meta/episode_ends", data=np.array(ends))
    for name, values in arrays.items():
        root.create_array(f"data/{name}", data=values, chunks=(7, *values.shape[1:]), **options)
    return path


def _save(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        pl.DataFrame(rows).write_parquet(path)


def write_lerobot(root, episodes, version="v3.0", video=False, tasks=("push", "pull"), fps=30):
    """Episode i has task i modulo their number. With `video`, each frame shows its row in the dataset."""
    is_old, frames, rows, first = version != "v3.0", [], [], 0
    features = {"action": {"dtype": "float32", "names": {"motors": list("abcd")}}}
    features |= {CAMERA: {"dtype": "video", "shape": [32, 96, 3]}} if video else {}
    for number, episode in enumerate(episodes):
        length = len(episode["action"])
        columns = {
            n.replace("obs/", "observation.").replace("reward", "next.reward"): v for n, v in episode.items()
        }
        counters = {
            "episode_index": number,
            "task_index": number % len(tasks),
            "frame_index": np.arange(length),
        }
        frames.append(pl.DataFrame(columns | counters | {"timestamp": np.arange(length, dtype="f4") / fps}))
        rows.append({"episode_index": number, "length": length, "tasks": [tasks[number % len(tasks)]]})
        if is_old:
            _save(root / f"data/chunk-000/episode_{number:06}.parquet", frames[-1])
        if is_old and video:
            write_video(
                root / f"videos/chunk-000/{CAMERA}/episode_{number:06}.mp4",
                map(numbered, range(first, first + length)),
                fps,
            )
        if not is_old:
            rows[-1] |= {
                f"{home}/{key}_index": 0 for home in ("data", f"videos/{CAMERA}") for key in ("chunk", "file")
            }
            start = rows[-2][f"videos/{CAMERA}/to_timestamp"] if number else 0.0  # summed, as LeRobot does
            rows[-1] |= {
                f"videos/{CAMERA}/from_timestamp": start,
                f"videos/{CAMERA}/to_timestamp": start + length / fps,
            }
        first += length
    if is_old:
        _save(root / "meta/episodes.jsonl", rows)
        _save(root / "meta/tasks.jsonl", [{"task_index": i, "task": task} for i, task in enumerate(tasks)])
        name = "chunk-{episode_chunk:03d}/%sepisode_{episode_index:06d}"
        paths = {
            "data_path": f"data/{name % ''}.parquet",
            "video_path": f"videos/{name % '{video_key}/'}.mp4",
        }
    else:
        _save(root / "data/chunk-000/file-000.parquet", pl.concat(frames))
        _save(root / "meta/episodes/chunk-000/file-000.parquet", rows)
        _save(root / "meta/tasks.parquet", {"task_index": range(len(tasks)), "__index_level_0__": tasks})
        if video:
            write_video(root / f"videos/{CAMERA}/chunk-000/file-000.mp4", map(numbered, range(first)), fps)
        name = "chunk-{chunk_index:03d}/file-{file_index:03d}"
        paths = {"data_path": f"data/{name}.parquet", "video_path": f"videos/{{video_key}}/{name}.mp4"}
    info = {
        "codebase_version": version,
        "fps": fps,
        "features": features,
        "splits": {"train": f"0:{len(rows)}"},
    }
    (root / "meta/info.json").write_text(json.dumps(info | paths))
    return root
