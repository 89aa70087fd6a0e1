"""Donkey Car tubs: catalogs of JSON lines (version 2) or a JSON file for each record (version 1)."""

import re
from pathlib import Path
from typing import Any

import msgspec

from epistore.converters.assembly.cameras.columns import is_picture_name, named_cameras
from epistore.converters.assembly.cameras.finding import is_inside
from epistore.converters.assembly.cameras.source import with_cameras
from epistore.converters.assembly.episodic import name_columns
from epistore.converters.assembly.spool import EpisodeSpool
from epistore.converters.assembly.tables import Table, to_table
from epistore.converters.containers import json_text
from epistore.converters.containers.budget import Budget
from epistore.converters.containers.values import to_json
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import counted, listing

Record = dict[str, Any]
_CONTROLS = ("user/angle", "user/throttle")
_SENSORS = ("imu/", "enc/", "lidar/", "accel/", "gyro/")
_RECORD_FILE = re.compile(r"record_(\d{1,18})\.json")


class _Catalogs(msgspec.Struct):
    """The last of the five lines of a manifest."""

    paths: list[str]
    deleted_indexes: set[int] = set()
    current_index: int = 0  # of the next record to be written


def detect(path: Path) -> bool:
    if (path / "manifest.json").is_file():
        return any(path.glob("catalog_*.catalog"))
    has_meta = (path / "meta.json").is_file() and b'"inputs"' in (path / "meta.json").read_bytes()
    return has_meta and any(path.glob("record_*.json"))


def scan(path: Path, context: ScanContext) -> Source:
    account, recipe = Account(), context.recipe
    has_catalogs = (path / "manifest.json").is_file()
    read = _read_catalogs if has_catalogs else _read_record_files
    records, deleted, metadata = read(path, recipe, account)
    kept = {index: record for index, record in records.items() if index not in deleted}
    controls = () if recipe.action_keys or "action" in recipe.mapping.values() else _CONTROLS
    keys = _keys(list(kept.values()), controls, account)

    spool = EpisodeSpool(str(path), context, account)
    for indexes in _stretches(kept):
        name = f"records_{indexes[0]}-{indexes[-1]}"
        try:
            spool.add(name, _table([kept[index] for index in indexes], keys, controls, recipe))
        except DataError as error:
            spool.refuse(name, error)
    source = spool.source(Origin(str(path), "donkey", metadata=metadata))
    if controls and "action" in source.fields:
        name_columns(source, {"action": controls})
        account.understood.update(controls)
        _warn_of_autopilot(path, kept, account)
    account.note("Read as a Donkey Car tub. An episode ends with its session, and where records are missing.")
    if len(kept) < len(records):
        account.note(f"{path} marks {counted(len(records) - len(kept), 'record')} as deleted: left out.")
    folder = path / "images" if (path / "images").is_dir() else path
    return with_cameras(source, named_cameras(source, folder, path, account), recipe)


def _read_catalogs(
    path: Path, recipe: Recipe, account: Account
) -> tuple[dict[int, Record], set[int], Record]:
    try:
        *_, metadata, _, last = _parsed(path / "manifest.json", path)
        catalogs = msgspec.convert(last, _Catalogs)
    except (TypeError, ValueError):
        raise DataError("its manifest.json does not list the catalogs.", "Copy the tub again.") from None
    records: dict[int, Record] = {}
    following, previous = 0, None  # the index that is due, and the catalog that is due to go on with it
    for name in catalogs.paths:
        lines = _parsed(path / name, path, recipe.skip_bad)
        for line, record in enumerate(lines if isinstance(lines, list) else [lines], 1):
            index = record.get("_index") if isinstance(record, dict) else None
            if isinstance(index, int) and index not in records:
                if previous and line == 1 and _lacks(range(following, index), catalogs):
                    account.skip_or_raise(_cut_short(path / previous, following, index), recipe)
                records[index], following, previous = record, index + 1, name
                continue
            cause = "this is no record with an _index of its own."
            error = DataError(cause, "Mend it, or add --skip-bad.", file=path / name, line=line)
            account.skip_or_raise(error, recipe)
    if _lacks(last_ones := range(following, catalogs.current_index), catalogs):
        count = counted(last_ones.stop - following, "record")
        account.warn("left_out", f"{path} lacks the last {count} that its manifest counts, as after a crash.")
    return records, catalogs.deleted_indexes, to_json(metadata) if isinstance(metadata, dict) else {}


def _lacks(absent: range, catalogs: _Catalogs) -> bool:
    """Whether any of these records is not marked as deleted."""
    return any(index not in catalogs.deleted_indexes for index in absent)


def _cut_short(catalog: Path, first: int, stop: int) -> DataError:
    cause = f"the catalog is cut short: the records from {first} to {stop - 1} are missing."
    remedy = "Copy the tub again, or go on without them with --skip-bad."
    return DataError(cause, remedy, file=catalog, flags=["--skip-bad"])


def _read_record_files(
    path: Path, recipe: Recipe, account: Account
) -> tuple[dict[int, Record], set[int], Record]:
    names = {
        int(match[1]): match[0] for file in path.iterdir() if (match := _RECORD_FILE.fullmatch(file.name))
    }
    records: dict[int, Record] = {}
    for index, name in sorted(names.items()):
        try:
            if not isinstance(record := _parsed(path / name, path), dict):
                raise DataError("this is no record.", "Mend it, or add --skip-bad.", file=path / name)
            records[index] = record
        except DataError as error:
            account.skip_or_raise(error, recipe)
    excluded = _parsed(path / "exclude.json", path) if (path / "exclude.json").exists() else []
    try:
        return records, msgspec.convert(excluded, set[int]), json_text.read_object(path / "meta.json")
    except msgspec.ValidationError:
        raise DataError("its exclude.json is no list of numbers.", "Mend or remove it.") from None


def _parsed(file: Path, tub: Path, keep_going: bool = False) -> Any:
    try:
        if "\0" in str(file) or not is_inside(file, tub) or not file.is_file():
            raise DataError("the tub lacks this file.", "Copy the tub again.")
        return json_text.parse(file.read_bytes(), keep_going)
    except DataError as error:
        raise error.at(file=file) from None


def _keys(records: list[Record], controls: tuple[str, ...], account: Account) -> list[str]:
    """A part that gave no value, as an idle autopilot does, leaves its key out of a record."""
    keys = dict.fromkeys(key for record in records for key, value in record.items() if value is not None)
    needed = {*controls, *(key for record in records for key in record if is_picture_name(record[key]))}
    partial = [key for key in keys if key not in needed and any(own.get(key) is None for own in records)]
    if partial:
        account.warn("left_out", f"Keys that only some records have are left out: {listing(partial)}.")
    if absent := [key for key in controls if records and key not in keys]:
        cause = f"the records have no {listing(absent)}, only {listing(keys, 20)}."
        raise DataError(cause, "Name the controls with --action-keys.")
    return [key for key in keys if key not in partial and key not in controls]


def _stretches(records: dict[int, Record]) -> list[list[int]]:
    """The indexes of records that follow one another in one session."""
    stretches: list[list[int]] = []
    for index, record in records.items():
        follows = bool(stretches) and stretches[-1][-1] == index - 1
        if follows and records[index - 1].get("_session_id") == record.get("_session_id"):
            stretches[-1].append(index)
        else:
            stretches.append([index])
    return stretches


def _table(records: list[Record], keys: list[str], controls: tuple[str, ...], recipe: Recipe) -> Table:
    columns: dict[str, list[Any]] = {key: [record.get(key) for record in records] for key in keys}
    if controls:
        columns["action"] = [[record.get(key) for key in controls] for record in records]
    table = to_table(columns, recipe, Budget())
    for name, key in list(table.arrays):
        is_sensed = is_picture_name(columns.get(key, [None])[0]) or name.startswith(_SENSORS)
        if is_sensed and not name.startswith("obs/"):
            table.arrays[f"obs/{name}", key] = table.arrays.pop((name, key))
    return table


def _warn_of_autopilot(path: Path, records: dict[int, Record], account: Account) -> None:
    if driven := sum(record.get("user/mode") not in (None, "user") for record in records.values()):
        account.warn(
            "ambiguous",
            f"The autopilot drove in {counted(driven, 'record')} of {path}, but the action is the person's "
            "user/angle and user/throttle. The field user/mode tells those records apart.",
        )
