"""A LeRobot dataset as a source."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from epistore.converters.assembly.agreement import no_usable_episodes
from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import FieldInference, Layout, Member
from epistore.converters.containers.media import video
from epistore.converters.containers.media.video_packets import PacketReader
from epistore.converters.containers.values import batched, to_json
from epistore.converters.formats.lerobot import clips, language, meta, partial, tables
from epistore.converters.formats.lerobot.meta import Entry, Feature, Info, field_name
from epistore.schemas.episodes import Episodes, picked
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.packets import CodedFrame
from epistore.schemas.parts import narrowed
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import counted, listing

_FILES_PER_TASK = 32
Labels = Mapping[str, tuple[str | None, ...]]  # by column
Places = dict[str, dict[int, clips.Placed | DataError]]  # by camera and episode


def scan(root: Path, context: ScanContext) -> Source:
    recipe, account = context.recipe, Account()
    info, metadata = meta.read_info(root)
    cameras = [key for key, feature in info.features.items() if feature.dtype == "video"]
    listed = meta.read_entries(root, info, cameras)
    chosen = partial.chosen_entries(listed, recipe) if context.is_partial else listed
    if len(chosen) < len(listed):
        account.note(f"Only the files of {len(chosen):,} of the {len(listed):,} episodes are downloaded.")
    entries = _present(root, listed, chosen, metadata.get("total_episodes"), context, account)
    labels = _labels(root, info, entries)
    found = _read_tables(root, info, labels, entries, context, account)
    wanted = {entry.number for entry in chosen}
    found = [rows for rows in found if rows.entry.number in wanted]
    places = _places(root, info, cameras, listed, {rows.entry.number for rows in found}, context, account)
    survey, surveyed = FieldInference(str(root), recipe, account), list[tables.Rows]()
    for rows in sorted(found, key=lambda rows: rows.entry.number):
        try:
            frames = [
                _camera(key, info, places[key][rows.entry.number], rows.entry, context, account)
                for key in places
            ]
            survey.add(rows.entry.name, rows.entry.length, survey.wanted([*rows.members, *frames]))
            surveyed.append(rows)
        except DataError as error:
            account.skip_or_raise(error.at(file=root, episode=rows.entry.name), recipe)
    if not surveyed:
        raise no_usable_episodes(account, root)
    layout = survey.layout()
    layout.fields = {name: _described(field, info, labels) for name, field in layout.fields.items()}
    kept = [surveyed[index] for index in layout.kept]
    indices = np.array([rows.entry.number for rows in kept])
    episodes = Episodes.of(
        layout.lengths,
        [rows.entry.name for rows in kept],
        tasks=[rows.task for rows in kept],
        splits=_splits(info, indices),
    )
    numbers = np.searchsorted(sorted(entry.number for entry in listed), indices)  # skipped ones count too
    episodes = episodes.replace(numbers=numbers, numbered=len(listed))
    return LeRobotSource(
        layout, episodes, Origin(str(root), "lerobot", metadata=metadata), account, root, info, kept, places
    )


def _present(
    root: Path, entries: list[Entry], chosen: list[Entry], total: Any, context: ScanContext, account: Account
) -> list[Entry]:
    """The entries in the tables of the `chosen` ones."""
    exists = {table: (root / table).is_file() for table in {entry.table for entry in chosen}}
    missing = [entry for entry in chosen if not exists[entry.table]]
    if missing and not context.recipe.skip_bad:
        present = len(chosen) - len(missing)
        remedy = "Download the data."
        if present:
            remedy = (
                f"Download the rest, or add --skip-bad to go on with the {counted(present, 'episode')} here."
            )
        raise DataError(
            f"meta/ lists {counted(len(entries), 'episode')}, but the data of {len(missing):,} is missing: "
            f"{listing(dict.fromkeys(entry.table for entry in missing), 2)}.",
            remedy,
            flags=["--skip-bad"] if present else [],
        )
    for entry in missing:
        account.skip_or_raise(
            DataError(f"{entry.table} is missing.", file=root, episode=entry.name), context.recipe
        )
    if isinstance(total, int) and total != len(entries):
        account.warn(
            "left_out", f"{root}: meta/info.json counts {total:,} episodes, but meta/ lists {len(entries):,}."
        )
    return [entry for entry in entries if exists.get(entry.table)]


def _labels(root: Path, info: Info, entries: list[Entry]) -> Labels:
    """GR00T's annotations are numbers in the table of tasks."""
    tasks, subtasks = meta.read_labels(root, "task"), meta.read_labels(root, "subtask")
    if not subtasks and language.PERSISTENT in info.features:
        subtasks = language.spoken_subtasks(
            [root / table for table in dict.fromkeys(e.table for e in entries)]
        )
    annotations = [key for key in info.features if key.startswith("annotation.")]
    return dict.fromkeys(["task_index", *annotations], tasks) | {"subtask_index": subtasks}


def _read_tables(
    root: Path, info: Info, labels: Labels, entries: list[Entry], context: ScanContext, account: Account
) -> list[tables.Rows]:
    by_file: dict[str, list[Entry]] = {}
    for entry in entries:
        by_file.setdefault(entry.table, []).append(entry)
    files_per_task = _FILES_PER_TASK if len(by_file) == len(entries) else 1  # a file of one episode is small
    batches = batched(by_file.items(), files_per_task)
    jobs = [tables.TableTask(root, info.features, labels, batch) for batch in batches]
    found = []
    for parsed, part in context.map(tables.parse, jobs):
        found += parsed
        account.extend(part)
    return found


def _places(
    root: Path,
    info: Info,
    cameras: list[str],
    entries: list[Entry],
    wanted: set[int],
    context: ScanContext,
    account: Account,
) -> Places:
    places: Places = {}
    for key in cameras:
        name = field_name(key, info.features, context.recipe)
        videos = dict[str, list[tuple[int, int, meta.Clip]]]()
        for entry in (entry for entry in entries if key in entry.clips):
            videos.setdefault(entry.clips[key].path, []).append(
                (entry.number, entry.length, entry.clips[key])
            )
        if not context.recipe.needs(name, key):
            account.left_out[name] = key
        elif not any((root / path).is_file() for path in videos):
            account.left_out[name] = key
            account.warn(
                "left_out", f"{root} declares the camera {key}, but has no video of it, so it is left out."
            )
        else:
            jobs = [
                clips.ClipTask(root / path, own)
                for path, own in videos.items()
                if any(n in wanted for n, _, _ in own)
            ]
            places[key] = {
                n: DataError("meta/ gives it no video.", "Mend or download meta/ again.") for n in wanted
            }
            for placed in context.map(clips.place, jobs):
                places[key] |= placed
    return places


def _camera(
    key: str,
    info: Info,
    placed: clips.Placed | DataError,
    entry: Entry,
    context: ScanContext,
    account: Account,
) -> Member:
    if isinstance(placed, DataError):
        raise placed.at(field=key)
    if placed.spare:
        message = (
            f"{placed.path} has {entry.length + placed.spare:,} frames for "
            f"the {entry.length:,} rows of {entry.name}."
        )
        account.warn("video_misfit", f"{message} Row i gets frame i, and the rest are not used.")
    name, feature = field_name(key, info.features, context.recipe), info.features[key]
    if placed.is_turned:
        account.note(f"{name} is turned or mirrored as its video's display matrix says, as players show it.")
    if _is_deep(feature):
        unit = "millimetres" if clips.millimetres(feature.settings) is not None else "the video's own codes"
        account.note(f"{name} is depth, and is stored without loss, in {unit}.")
        return Member(name, key, "uint16", (entry.length, *placed.size, 1))
    coding = None if feature.settings.get("is_depth_map") else placed.coding
    return Member(name, key, "uint8", (entry.length, *placed.size, 3), coding)


def _is_deep(feature: Feature) -> bool:
    return bool(re.fullmatch(r"gray1\d[lb]e", str(feature.settings.get("pix_fmt"))))


def _described(field: Field, info: Info, labels: Labels) -> Field:
    key = field.source_name or field.name
    if labels.get(key) and field.dtype.startswith(("int", "uint")):
        return field.replace(labels=labels[key], dtype="int64" if field.dtype != "uint64" else field.dtype)
    is_vector = key in info.features and len(field.shape) == 1
    return field.replace(columns=info.features[key].columns(field.width)) if is_vector else field


def _splits(info: Info, numbers: Ints) -> dict[str, Ints]:
    ranges = {name: re.fullmatch(r"(\d{1,18}):(\d{1,18})", text) for name, text in info.splits.items()}
    return {
        name: np.flatnonzero((numbers >= int(m[1])) & (numbers < int(m[2])))
        for name, m in ranges.items()
        if m
    }


class LeRobotSource(EpisodicSource):
    def __init__(
        self,
        layout: Layout,
        episodes: Episodes,
        origin: Origin,
        account: Account,
        root: Path,
        info: Info,
        rows: list[tables.Rows],
        places: Places,
    ) -> None:
        super().__init__(layout, episodes, origin, account)
        self._root, self._features, self._rows, self._places = root.absolute(), info.features, rows, places
        self._video, self._packets = video.VideoReader(), PacketReader()
        self._images: tuple[tuple[int, str], Array] | None = None

    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        own, key = self._rows[episode], field.source_name or field.name
        start, stop = rows or (0, own.entry.length)
        if key in own.spooled:
            return own.spool.get(own.spooled[key], (start, stop))
        if isinstance(placed := self._places.get(key, {}).get(own.entry.number), clips.Placed):
            feature, result = self._features[key], field.empty(stop - start)
            if not _is_deep(feature):
                return self._video.read(placed.path, placed.start + start, result)
            self._video.read(
                placed.path, placed.start + start, result[..., 0], form=feature.settings["pix_fmt"]
            )
            depths = clips.millimetres(feature.settings)
            return result if depths is None else depths.take(result, mode="clip")
        if self._images is None or self._images[0] != (episode, key):  # parquet gives them by the row group
            span = own.first, own.first + own.entry.length
            self._images = (episode, key), tables.read_images(self._root, own.entry.table, key, *span)
        return self._images[1][start:stop]

    def member_packets(self, episode: int, field: Field, start: int, stop: int) -> list[CodedFrame]:
        placed = self._places[field.source_name or field.name][self._rows[episode].entry.number]
        assert isinstance(placed, clips.Placed)
        return self._packets.read(placed.path, placed.start + start, placed.start + stop)

    def attributes(self, episode: int) -> dict[str, Any]:
        return dict(to_json(self._rows[episode].entry.attributes))

    def take_episodes(self, chosen: Ints) -> Self:
        part = narrowed(self, chosen)
        part._rows, part._images = picked(self._rows, chosen), None
        numbers = [rows.entry.number for rows in part._rows]
        part._places = {
            key: {number: places[number] for number in numbers if number in places}
            for key, places in self._places.items()
        }
        return part

    def close(self) -> None:
        self._video.close()
        self._packets.close()
        self._images = None
