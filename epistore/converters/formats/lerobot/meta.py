"""What a dataset's `meta/` says: its features, its episodes and where their files are, and its tasks."""

import posixpath
import re
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl

from epistore.converters.assembly.keys.naming import mapped
from epistore.converters.containers import json_text
from epistore.converters.containers.tables import columnar
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.wording import natural_key

_MOST_LABELS = 1 << 22
_RENAMED = {"next.reward": "reward", "next.done": "done", "next.truncated": "truncated", "actions": "action"}


class Feature(msgspec.Struct):
    dtype: str
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {k.removeprefix("video."): v for k, v in ((self.video_info or {}) | (self.info or {})).items()}

    def columns(self, width: int) -> tuple[str, ...] | None:
        """Names come as a list, a list in a list, or a dict of lists."""
        names = list(self.names.values()) if isinstance(self.names, dict) else self.names
        if not isinstance(names, list):
            names = []
        flat = [name for item in names for name in (item if isinstance(item, list) else [item])]
        return tuple(flat) if len(flat) == width and all(isinstance(name, str) for name in flat) else None


class Info(msgspec.Struct):
    codebase_version: str
    fps: float
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = 1000
    splits: dict[str, str] = {}


class Clip(NamedTuple):
    """An episode's part of a video. The times are None where the video is its own."""

    path: str
    start: float | None = None
    stop: float | None = None


class Entry(NamedTuple):
    number: int
    length: int
    table: str
    clips: dict[str, Clip]
    attributes: dict[str, Any]

    @property
    def name(self) -> str:
        return f"episode_{self.number:06}"


def field_name(key: str, features: dict[str, Feature], recipe: Recipe) -> str:
    if given := mapped(key, recipe.mapping):
        return given
    if key in _RENAMED and _RENAMED[key] not in features:
        return _RENAMED[key]
    if key.startswith("action.") and "action" not in features:
        return key.replace(".", "/", 1)
    if key == "state" or (key in features and features[key].dtype in ("image", "video") and "." not in key):
        return f"obs/{key}"  # as openpi's converters name them
    return re.sub(r"^observation\.(images\.)?", "obs/", key)


def read_info(root: Path) -> tuple[Info, dict[str, Any]]:
    """The parts that matter, and all of it to keep as metadata."""
    document = json_text.read_object(root / "meta/info.json")
    if not str(version := document.get("codebase_version")).lstrip("v").startswith(("2", "3.0")):
        raise DataError(
            f"its LeRobot version is {version}, but epistore reads v2.0, v2.1 and v3.0.",
            "Convert it with lerobot's tools.",
        )
    try:
        info = msgspec.convert(document, Info, strict=False)
    except msgspec.ValidationError as error:
        raise DataError(f"meta/info.json is not what LeRobot writes: {error}.", "Mend it.") from None
    if not (0 < info.fps < 1e6 and info.chunks_size > 0):
        raise DataError("meta/info.json needs an fps and a chunks_size above 0.", "Mend it.")
    modality = root / "meta/modality.json"
    return info, document | ({"modality": json_text.read_object(modality)} if modality.exists() else {})


def read_entries(root: Path, info: Info, cameras: list[str]) -> list[Entry]:
    is_old = info.codebase_version.lstrip("v").startswith("2")
    entries = []
    for row in _lines(root, "episodes") if is_old else _episode_rows(root):
        try:
            entries.append((_old_entry if is_old else _entry)(row, info, cameras))
        except DataError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            problem = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed: {error}"
            cause = f"an episode in meta/ {problem}."
            raise DataError(cause, "Mend or download it again.", row=len(entries)) from None
    if len({entry.number for entry in entries}) < len(entries):
        raise DataError("meta/ lists an episode twice.", "Mend or download it again.")
    return sorted(entries, key=lambda entry: entry.number)


def _old_entry(row: dict[str, Any], info: Info, cameras: list[str]) -> Entry:
    number = int(row["episode_index"])
    chunk = number // info.chunks_size
    place = {"episode_index": number, "episode_chunk": chunk, "chunk_index": chunk}
    clips = {key: Clip(_filled(info.video_path or "", video_key=key, **place)) for key in cameras}
    return Entry(number, int(row["length"]), _filled(info.data_path, **place), clips, row)


def _entry(row: dict[str, Any], info: Info, cameras: list[str]) -> Entry:
    def place(prefix: str) -> dict[str, int]:
        return {key: int(row[f"{prefix}/{key}"]) for key in ("chunk_index", "file_index")}

    clips = {
        key: Clip(
            _filled(info.video_path or "", video_key=key, **place(f"videos/{key}")),
            float(row[f"videos/{key}/from_timestamp"]),
            float(row[f"videos/{key}/to_timestamp"]),
        )
        for key in cameras
        if f"videos/{key}/file_index" in row
    }
    own = {key: value for key, value in row.items() if "/" not in key and not key.startswith("dataset_")}
    return Entry(
        int(row["episode_index"]), int(row["length"]), _filled(info.data_path, **place("data")), clips, own
    )


def _filled(template: str, **values: Any) -> str:
    """`str.format` would follow attributes and pad to any width, so only plain fields are let through."""
    try:
        if not all(
            name is None or (name in values and not conversion and re.fullmatch(r"\d{0,2}[ds]?", spec or ""))
            for _, name, spec, conversion in string.Formatter().parse(template)
        ):
            raise ValueError(f"it may use only {', '.join(values)}")
        return inside(template.format(**values))
    except DataError:
        raise
    except ValueError as error:
        raise DataError(
            f"the path template '{template}' cannot be filled: {error}.", "Mend meta/info.json."
        ) from None


def inside(path: str) -> str:
    """Links may lead elsewhere, as they do in Hugging Face's cache, but a path itself may not."""
    if "\0" in path or (normal := posixpath.normpath(path)).split("/")[0] in ("", ".."):
        raise DataError(
            f"the path '{path}' leaves the dataset's folder.",
            "Mend meta/info.json, if you trust the dataset.",
        )
    return normal


def read_labels(root: Path, kind: str) -> tuple[str | None, ...]:
    """The text of each `task_index` or `subtask_index`; empty if there is no such table."""
    table, index = root / f"meta/{kind}s.parquet", f"{kind}_index"
    if table.exists():
        with columnar.translated_errors():
            frame = pl.read_parquet(table.read_bytes())
        # pandas writes the texts as its index, under a name of its own.
        texts = [kind] if kind in frame.columns else [c.name for c in frame if c.dtype == pl.String]
        rows = [
            {index: row.get(index), kind: row[texts[0]] if texts else None}
            for row in frame.iter_rows(named=True)
        ]
    else:
        rows = _lines(root, f"{kind}s") if (root / f"meta/{kind}s.jsonl").exists() else []
    found: dict[Any, Any] = {row.get(index): row.get(kind) for row in rows if isinstance(row.get(index), int)}
    are_sound = all(0 <= number < _MOST_LABELS and isinstance(text, str) for number, text in found.items())
    if len(found) < len(rows) or not are_sound:
        raise DataError(
            f"meta/{kind}s must give each {kind} one {index} and a text.", "Mend or download it again."
        )
    return tuple(found.get(number) for number in range(max(found, default=-1) + 1))


def _lines(root: Path, name: str) -> list[dict[str, Any]]:
    path = root / f"meta/{name}.jsonl"
    if not path.exists():
        raise DataError(f"meta/{name}.jsonl is missing.", "Download the dataset's meta folder again.")
    try:
        value = json_text.parse(path.read_bytes())
    except DataError as error:
        raise error.at(file=path) from None
    rows = value if isinstance(value, list) else [value]
    if not all(isinstance(row, dict) for row in rows):
        raise DataError("expected a JSON object on each line.", "Mend it.", file=path)
    return rows


def _episode_rows(root: Path) -> Iterator[dict[str, Any]]:
    tables = root.glob("meta/episodes/[!.]*/[!.]*.parquet")  # macOS leaves a `._name` beside each file
    if not (paths := sorted(tables, key=lambda p: natural_key(str(p)))):
        raise DataError("meta/episodes holds no table.", "Download the dataset's meta folder again.")
    for path in paths:
        try:
            with columnar.translated_errors():
                frame = columnar.scan(path).select(pl.exclude("^stats/.*$")).collect()
        except DataError as error:
            raise error.at(file=path) from None
        yield from frame.iter_rows(named=True)
