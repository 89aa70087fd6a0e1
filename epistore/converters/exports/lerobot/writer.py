"""LeRobot v3.0, with video and statistics.

Episodes are written a group at a time, each group to one file of steps and one of episodes, so memory does
not grow with their number.
"""

import contextlib
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from epistore.converters.exports import ExportContext
from epistore.converters.exports.lerobot import depth, language
from epistore.converters.exports.lerobot.cameras import CameraWriter
from epistore.converters.exports.lerobot.measures import column_stats, fitted_stats, pixel_stats
from epistore.converters.exports.lerobot.parquet import column_of, image_column, save, save_labels
from epistore.converters.exports.lerobot.plan import Plan
from epistore.converters.exports.lerobot.videos import VideoFiles
from epistore.converters.formats import lerobot
from epistore.schemas.fields import Array
from epistore.schemas.source import Source

_CHUNK_FILES, _DATA_MB, _VIDEO_MB = 1000, 100, 200
_FILE_EPISODES = 500
_STATS_BYTES = 300  # what one episode's statistics of one dimension take as Python lists
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA, _VIDEO = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
_EPISODES = f"meta/episodes/{_FILE}.parquet"

is_own = lerobot.detect


def write(source: Source, path: Path, job: ExportContext) -> None:
    _Writer(source, path, job).write()


class _Writer:
    def __init__(self, source: Source, root: Path, job: ExportContext) -> None:
        self.source, self.root, self.job = source, root, job
        self.plan = plan = Plan(source, job)
        self.numbers = plan.made.numbers
        self.videos: dict[str, CameraWriter] = {}
        for name, field in plan.cameras.items():
            files = VideoFiles(partial(_video_path, root, name), plan.fps, _VIDEO_MB << 20)
            self.videos[name] = CameraWriter(source, field, job, files, plan.copied[name])

    def write(self) -> None:
        plan = self.plan
        self.job.start(self.source, [*(plan.columns | plan.depths | plan.cameras).values()])
        with contextlib.ExitStack() as stack:
            for video in self.videos.values():
                stack.callback(video.close)
            for file, numbers in enumerate(self._groups()):
                self._write_group(file, numbers)
        save_labels(plan.made.tasks, "task", self.root)
        if (subtasks := self.source.fields.get("subtask_index")) and subtasks.labels:
            save_labels([label or "" for label in subtasks.labels], "subtask", self.root)
        documents = {
            "info": self._info(),
            "stats": self._stats(),
            "modality": self.job.metadata.get("modality"),
        }
        for name, document in documents.items():
            if document is not None:
                (self.root / f"meta/{name}.json").write_text(json.dumps(document, indent=4))

    def _groups(self) -> Iterator[list[int]]:
        """The source's episodes that share a file."""
        fields = (self.plan.columns | self.plan.depths | self.plan.made.fields).values()
        step_bytes = sum(field.row_bytes for field in fields)
        stats_bytes = _STATS_BYTES * sum(field.width for field in fields if len(field.shape) <= 1)
        group, size = [], 0
        for number in map(int, self.numbers):
            group.append(number)
            size += int(self.source.episodes.lengths[number]) * step_bytes + stats_bytes
            if size >= _DATA_MB << 20 or len(group) == _FILE_EPISODES:
                yield group
                group, size = [], 0
        if group:
            yield group

    def _span(self, numbers: list[int]) -> tuple[int, int]:
        return int(self.source.episodes.starts[numbers[0]]), int(self.source.episodes.ends[numbers[-1]])

    def _write_group(self, file: int, numbers: list[int]) -> None:
        first, last = self._span(numbers)
        arrays = {
            name: field.concatenate([block for _, block in self.job.blocks(self.source, field, first, last)])
            for name, field in self.plan.columns.items()
        }
        arrays |= self.plan.made.read(list(self.plan.made.fields), first, last)
        columns = [column_of(name, values) for name, values in arrays.items()]
        save(
            pl.DataFrame([*columns, *self._nested_columns(numbers)]), self.root / _DATA.format(**_place(file))
        )

        rows = []
        for number in numbers:
            start, stop = self.source.episodes.span(number)
            own = {name: values[start - first : stop - first] for name, values in arrays.items()}
            rows.append(self._episode_row(own, file))
        for name in self.videos:
            for number, row in zip(numbers, rows, strict=True):
                row |= self._write_clip(name, number)
        save(pl.DataFrame(rows, infer_schema_length=None), self.root / _EPISODES.format(**_place(file)))

    def _nested_columns(self, numbers: list[int]) -> Iterator[pl.Series]:
        plan, span = self.plan, self._span(numbers)
        for name, field in plan.depths.items():
            files = [depth.encoded(frames, field) for _, frames in self.job.blocks(self.source, field, *span)]
            yield image_column(name, np.concatenate(files))
        if plan.has_persistent:
            yield language.persistent_column(self.source, numbers, plan.fps, plan.is_restamped)
        if plan.has_events:
            yield language.events_column(self.source, *span)

    def _episode_row(self, arrays: dict[str, Array], file: int) -> dict[str, Any]:
        indices = arrays["index"]
        row = {
            "episode_index": int(arrays["episode_index"][0]),
            "tasks": [self.plan.made.tasks[task] for task in dict.fromkeys(arrays["task_index"].tolist())],
            "length": len(indices),
            **_place(file, "data/"),
            "dataset_from_index": int(indices[0]),
            "dataset_to_index": int(indices[-1]) + 1,
            **_place(file, "meta/episodes/"),
        }
        for name, values in arrays.items():
            if values.dtype != object and values.ndim <= 2:
                row |= {f"stats/{name}/{measure}": value for measure, value in column_stats(values).items()}
        return row

    def _write_clip(self, name: str, number: int) -> dict[str, Any]:
        """Adds an episode to a camera's video, and returns its cells for the table of episodes."""
        start, stop = self.source.episodes.span(number)
        file, since, until, counts = self.videos[name].add(start, stop)
        return {
            **_place(file, f"videos/{name}/"),
            f"videos/{name}/from_timestamp": since,
            f"videos/{name}/to_timestamp": until,
            **{f"stats/{name}/{measure}": v for measure, v in pixel_stats(counts, stop - start).items()},
        }

    def _stats(self) -> dict[str, dict[str, list[Any]]]:
        plan, steps = self.plan, self.source.episodes.steps
        # An image's statistics are by channel, and an array's by dimension.
        numeric = {
            name: field.replace(kind="array") if field.width < 4096 else field
            for name, field in plan.columns.items()
            if field.kind != "text"
        }
        stats = {name: pixel_stats(video.counts, steps) for name, video in self.videos.items()}
        for read, fields in [(self.source.read, numeric | plan.depths), (plan.made.read, plan.made.fields)]:
            fitted = self.job.fit(read, list(fields.values()))
            stats |= {name: fitted_stats(fitted[field.name], field) for name, field in fields.items()}
        return stats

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

    def _info(self) -> dict[str, Any]:
        cameras = {name: video.feature(self.plan.fps) for name, video in self.videos.items()}
        return {
            "codebase_version": "v3.0",
            "robot_type": self.job.metadata.get("robot_type"),
            "total_episodes": len(self.numbers),
            "total_frames": self.source.episodes.steps,
            "total_tasks": len(self.plan.made.tasks),
            "chunks_size": _CHUNK_FILES,
            "data_files_size_in_mb": _DATA_MB,
            "video_files_size_in_mb": _VIDEO_MB,
            "fps": self.plan.fps,
            "splits": self._splits() or {"train": f"0:{len(self.numbers)}"},
            "data_path": _DATA,
            "video_path": _VIDEO if cameras else None,
            "features": cameras | self.plan.table_features(),
        }


def _place(file: int, prefix: str = "") -> dict[str, int]:
    return {f"{prefix}chunk_index": file // _CHUNK_FILES, f"{prefix}file_index": file % _CHUNK_FILES}


def _video_path(root: Path, name: str, file: int) -> Path:
    return root / _VIDEO.format(video_key=name, **_place(file))
