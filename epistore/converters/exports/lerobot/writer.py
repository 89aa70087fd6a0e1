"""LeRobot v3.0, with video and statistics."""

import contextlib
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from epistore.converters.exports import ExportContext, distinct, is_derived
from epistore.converters.exports.lerobot import videos
from epistore.converters.exports.lerobot.measures import column_stats, pixel_stats
from epistore.converters.exports.lerobot.names import feature_name, is_video
from epistore.converters.exports.lerobot.parquet import column_of, save, save_labels
from epistore.converters.formats import lerobot
from epistore.prep.observations import find_field
from epistore.schemas.fields import Array, Field
from epistore.schemas.source import Source
from epistore.schemas.stats import MEASURES
from epistore.schemas.wording import counted

_CHUNK_FILES, _DATA_MB, _VIDEO_MB, _DEFAULT_FPS = 1000, 100, 200, 30
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA, _VIDEO = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
_COUNTERS = {
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}

is_own = lerobot.detect


def write(source: Source, path: Path, job: ExportContext) -> None:
    _Writer(source, path, job).write()


class _Writer:
    def __init__(self, source: Source, root: Path, job: ExportContext) -> None:
        self.source, self.root, self.job = source, root, job
        self.fps = _fps(source, job)
        episodes = source.episodes
        fields = [field for field in source.fields.values() if not is_derived(source, field)]
        kept = [f for f in fields if f.role != "next_observation" and f.width and len(f.shape) <= 5]
        job.left_out += [field.name for field in fields if field not in kept] + list(source.episode_fields)
        job.leave_out_finals(source)
        own_tasks = source.fields.get("task_index")
        self.task_field = own_tasks if own_tasks and own_tasks.labels else None
        named = distinct([f for f in kept if f is not self.task_field and not self._is_counter(f)], _name)
        self.cameras = {name: field for name, field in named.items() if is_video(field)}
        self.columns = {name: field for name, field in named.items() if name not in self.cameras}
        tasks = self.task_field.labels if self.task_field else dict.fromkeys(episodes.tasks)
        self.tasks = [task or "" for task in tasks]
        self.task_numbers = {task: number for number, task in enumerate(self.tasks)}
        self.numbers = np.flatnonzero(episodes.lengths).tolist()
        if empty := len(episodes) - len(self.numbers):
            job.notes.append(
                f"LeRobot cannot hold an episode without steps, so {counted(empty, 'episode')} went."
            )
        if self.cameras:
            job.notes.append(f"Cameras become H.264 video at CRF {videos.CRF}, which is lossy.")
        self.states: list[str] = []
        if "observation.state" not in named:
            self.states = [find_field(source.fields, key).name for key in job.state_keys]
        if "observation.state" not in named and not self.states:
            job.notes.append(
                "There is no observation.state, which LeRobot's policies read: --obs-keys joins one."
            )

    def _is_counter(self, field: Field) -> bool:
        """Whether a field is written anew. Times that differ from LeRobot's own are kept beside them."""
        if field.name != "timestamp" or field.kind != "array" or field.width != 1:
            return field.name in _COUNTERS and field.dtype.startswith("int") and field.name != "task_index"
        spans = zip(self.source.episodes.starts.tolist(), self.source.episodes.ends.tolist(), strict=True)
        times = (self.source.read(["timestamp"], *span)["timestamp"].ravel() for span in spans)
        if all(np.allclose(own, np.arange(len(own)) / self.fps, rtol=1e-6, atol=1e-6) for own in times):
            return True
        self.job.notes.append(
            "timestamp is not the frame's number over the fps, and is kept as source_timestamp."
        )
        return False

    def write(self) -> None:
        self.job.start(self.source, [*self.columns.values(), *self.cameras.values()])
        rows, counters = self._write_tables()
        stats = {name: column_stats(np.concatenate(parts)) for name, parts in counters.items()}
        features = {name: _feature(field) for name, field in self.columns.items()}
        if self.states:
            shape = counters["observation.state"][0].shape[1:]
            features["observation.state"] = _feature(Field.of("state", "float32", shape))
        for name, field in self.cameras.items():
            features[name], stats[name] = self._write_videos(name, field, rows)
        stats |= self._fitted_stats()
        features |= {name: {"dtype": dtype, "shape": [1], "names": None} for name, dtype in _COUNTERS.items()}
        table = pl.DataFrame(rows, infer_schema_length=None)
        save(table, self.root / f"meta/episodes/{_FILE.format(**_place(0))}.parquet")
        save_labels(self.tasks, "task", self.root)
        if (subtasks := self.source.fields.get("subtask_index")) and subtasks.labels:
            save_labels([label or "" for label in subtasks.labels], "subtask", self.root)
        documents = {
            "info": self._info(features),
            "stats": stats,
            "modality": self.job.metadata.get("modality"),
        }
        for name, document in documents.items():
            if document is not None:
                (self.root / f"meta/{name}.json").write_text(json.dumps(document, indent=4))

    def _fitted_stats(self) -> dict[str, dict[str, list[Any]]]:
        numeric = {name: field for name, field in self.columns.items() if field.kind != "text"}
        fitted = self.job.fit([f.replace(kind="array") if f.width < 4096 else f for f in numeric.values()])
        stats = {}
        for name, field in numeric.items():
            of = fitted[field.name]
            shape = (-1, 1, 1) if len(of.mean) != field.width else field.shape or (1,)
            stats[name] = {m: np.nan_to_num(getattr(of, m)).reshape(shape).tolist() for m in MEASURES}
            stats[name]["count"] = [of.count]
        return stats

    def _write_tables(self) -> tuple[list[dict[str, Any]], dict[str, list[Array]]]:
        """The table of episodes, and the values of the columns that are made here."""
        rows: list[dict[str, Any]] = []
        pending: list[pl.DataFrame] = []
        counters: dict[str, list[Array]] = {}
        file, megabytes = 0, 0.0
        for index, number in enumerate(self.numbers):
            start, stop = self._span(number)
            arrays = {
                name: np.concatenate([block for _, block in self.job.blocks(self.source, field, start, stop)])
                for name, field in self.columns.items()
            }
            for name, values in self._made_columns(index, number).items():
                arrays[name] = values
                counters.setdefault(name, []).append(values)
            tasks = [self.tasks[task] for task in dict.fromkeys(arrays["task_index"].tolist())]
            row = {"episode_index": index, "tasks": tasks, "length": stop - start, **_place(file, "data/")}
            row |= {"dataset_from_index": start, "dataset_to_index": stop, **_place(0, "meta/episodes/")}
            for name, values in arrays.items():
                if values.dtype != object and values.ndim <= 2:
                    row |= {f"stats/{name}/{m}": value for m, value in column_stats(values).items()}
            rows.append(row)
            pending.append(pl.DataFrame([column_of(name, values) for name, values in arrays.items()]))
            megabytes += pending[-1].estimated_size("mb")
            if megabytes >= _DATA_MB or number == self.numbers[-1]:
                save(pl.concat(pending), self.root / _DATA.format(**_place(file)))
                pending, megabytes = [], 0
                file += 1
        return rows, counters

    def _span(self, number: int) -> tuple[int, int]:
        return int(self.source.episodes.starts[number]), int(self.source.episodes.ends[number])

    def _made_columns(self, index: int, number: int) -> dict[str, Array]:
        """The counters and joined state of the source's episode `number`, which becomes `index`."""
        start, stop = self._span(number)
        steps = np.arange(stop - start)
        if self.task_field:
            tasks = self.source.read(["task_index"], start, stop)["task_index"].ravel()
        else:
            tasks = np.full(len(steps), self.task_numbers[self.source.episodes.tasks[number] or ""])
        counts = (steps / self.fps, steps, np.full(len(steps), index), steps + start, tasks)
        made = {name: own.astype(_COUNTERS[name]) for name, own in zip(_COUNTERS, counts, strict=True)}
        if self.states:
            parts = self.source.read(self.states, start, stop)
            state = np.hstack([parts[name].reshape(len(steps), -1) for name in self.states])
            made["observation.state"] = state.astype(np.float32)
        return made

    def _write_videos(
        self, name: str, field: Field, rows: list[dict[str, Any]]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The camera's feature and statistics. Its times and statistics for each episode go into `rows`."""
        writer = videos.VideoWriter(
            partial(_video_path, self.root, name), field.shape, self.fps, _VIDEO_MB << 20
        )
        total = np.zeros((3, 256), np.int64)
        with contextlib.closing(writer):
            for number, row in zip(self.numbers, rows, strict=True):
                blocks = self.job.blocks(self.source, field, *self._span(number))
                file, start, stop, counts = writer.add(frames for _, frames in blocks)
                row |= _place(file, f"videos/{name}/")
                row |= {f"videos/{name}/from_timestamp": start, f"videos/{name}/to_timestamp": stop}
                row |= {f"stats/{name}/{m}": v for m, v in pixel_stats(counts, row["length"]).items()}
                total += counts
        height, width, _ = field.shape
        settings = {"height": height, "width": width, "codec": "h264", "pix_fmt": writer.pixels}
        settings |= {"is_depth_map": False, "fps": self.fps, "channels": 3}
        info = {f"video.{key}": value for key, value in settings.items()} | {"has_audio": False}
        feature = {"dtype": "video", "shape": field.shape, "names": ["height", "width", "channels"]}
        return feature | {"info": info}, pixel_stats(total, self.source.episodes.steps)

    def _splits(self) -> dict[str, str]:
        splits = {}
        for name, members in self.source.episodes.splits.items():
            own = np.flatnonzero(np.isin(self.numbers, members))
            if not len(own) or own[-1] - own[0] + 1 != len(own):
                self.job.notes.append(
                    "LeRobot's splits are ranges of episodes, and these are not: all are 'train'."
                )
                return {}
            splits[name] = f"{own[0]}:{own[-1] + 1}"
        return splits

    def _info(self, features: dict[str, Any]) -> dict[str, Any]:
        return {
            "codebase_version": "v3.0",
            "robot_type": self.job.metadata.get("robot_type"),
            "total_episodes": len(self.numbers),
            "total_frames": self.source.episodes.steps,
            "total_tasks": len(self.tasks),
            "chunks_size": _CHUNK_FILES,
            "data_files_size_in_mb": _DATA_MB,
            "video_files_size_in_mb": _VIDEO_MB,
            "fps": self.fps,
            "splits": self._splits() or {"train": f"0:{len(self.numbers)}"},
            "data_path": _DATA,
            "video_path": _VIDEO if self.cameras else None,
            "features": features,
        }


def _fps(source: Source, job: ExportContext) -> float:
    known = [job.fps, job.metadata.get("fps"), source.attributes(0).get("fps")]
    with contextlib.suppress(KeyError, TypeError, ValueError):
        known.append(json.loads(job.metadata["env_args"])["env_kwargs"]["control_freq"])
    for rate in known:
        if isinstance(rate, int | float) and rate > 0:
            return int(rate) if rate == int(rate) else rate
    job.notes.append(
        f"The source gives no frame rate, so it is written as {_DEFAULT_FPS}. Set it with --fps."
    )
    return _DEFAULT_FPS


def _name(field: Field) -> str:
    return f"source_{feature_name(field)}" if field.name in _COUNTERS else feature_name(field)


def _place(file: int, prefix: str = "") -> dict[str, int]:
    return {f"{prefix}chunk_index": file // _CHUNK_FILES, f"{prefix}file_index": file % _CHUNK_FILES}


def _video_path(root: Path, name: str, file: int) -> Path:
    return root / _VIDEO.format(video_key=name, **_place(file))


def _feature(field: Field) -> dict[str, Any]:
    dtype = {"str": "string", "float16": "float32"}.get(field.dtype, field.dtype)
    return {"dtype": dtype, "shape": field.shape or (1,), "names": field.columns}
