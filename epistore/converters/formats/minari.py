"""Minari: `data/main_data.hdf5`, or a folder of Arrow or parquet files for each episode."""

import contextlib
import json
import re
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.assembly.ends.cutting import Marks
from epistore.converters.assembly.keys.naming import store_names
from epistore.converters.assembly.spool import EpisodeSpool
from epistore.converters.assembly.tables import Table
from epistore.converters.assembly.trees.hdf5_groups import GroupScan, Listed, is_group_of_series
from epistore.converters.containers import json_text
from epistore.converters.containers.arrays import hdf5
from epistore.schemas.errors import DataError, missing_extra
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import natural_key

_MAIN, _METADATA = "main_data.hdf5", "metadata.json"
_EPISODE = re.compile(r"episode_\d+")
_PADDED = ("actions", "rewards", "terminations", "truncations")  # with a last row that is no step


def detect(path: Path) -> bool:
    if not path.is_dir():
        first = next(filter(_EPISODE.fullmatch, hdf5.top_level(path)), None)
        return first is not None and is_group_of_series(path, first)
    data = _data_folder(path)
    return (data / _MAIN).is_file() or (
        (data / _METADATA).is_file() and b'"action_space"' in (data / _METADATA).read_bytes()
    )


def scan(path: Path, context: ScanContext) -> Source:
    data = _data_folder(path) if path.is_dir() else path.parent
    metadata = json_text.read_object(data / _METADATA) if (data / _METADATA).is_file() else {}
    origin, total = Origin(str(path), "minari", metadata=metadata), metadata.get("total_episodes")
    declared = (
        {f"episode_{number}" for number in range(min(total, 1 << 24))} if isinstance(total, int) else set()
    )
    main = data / _MAIN if path.is_dir() else path
    if not main.exists():
        return _scan_tables(data, declared, origin, context)
    file = hdf5.LazyFile(main)
    with contextlib.closing(file), hdf5.translated_errors():
        groups = GroupScan(str(path), file, context, partial(_names, recipe=context.recipe), flagged=True)
        members = hdf5.members(file.root.id)
        names = filter(_EPISODE.fullmatch, sorted({*members, *declared}, key=natural_key))
        groups.add([Listed(name, name) for name in names])
        groups.leave_out(name for name in members if not _EPISODE.fullmatch(name))
        groups.account.companions.add(str(data / _METADATA))
        metadata |= file.attributes()  # where older versions keep it
        return groups.source(origin)


def _data_folder(path: Path) -> Path:
    return path / "data" if (path / "data").is_dir() else path


def _names(paths: list[str], recipe: Recipe) -> dict[str, str]:
    return {path: name.replace("/_index_", "/") for path, name in store_names(paths, recipe.mapping).items()}


def _scan_tables(data: Path, declared: set[str], origin: Origin, context: ScanContext) -> Source:
    account = Account()
    spool = EpisodeSpool(origin.path, context, account)
    shapes = {
        path: shape
        for head, key in (("observations", "observation_space"), ("actions", "action_space"))
        for path, shape in _shapes(head, origin.metadata.get(key))
    }
    found = {f"episode_{folder.name}" for folder in data.iterdir() if folder.name.isdigit()}
    for name in sorted(found | declared, key=natural_key):
        try:
            table = _table(data / name.removeprefix("episode_"), shapes, context.recipe, account)
            spool.add(name, table, Marks.of(table).last_ending())
        except DataError as error:
            spool.refuse(name, error)
    return spool.source(origin)


def _shapes(path: str, space: Any) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The shape of each box in a serialized space: Arrow holds them flat."""
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        space = json.loads(space) if isinstance(space, str) else space
        inner = space.get("subspaces", ())
        for key, subspace in inner.items() if isinstance(inner, dict) else enumerate(inner):
            yield from _shapes(f"{path}/{key}", subspace)
        if space["type"] in ("Box", "MultiDiscrete", "MultiBinary"):
            shape = np.shape(space["nvec"]) if "nvec" in space else space.get("shape", space.get("n"))
            yield path, tuple(np.atleast_1d(shape).astype(int).tolist())


def _info_shapes(part: Path) -> dict[str, tuple[int, ...]]:
    """The arrays of `infos` are flat too. Their shapes are metadata of the fields, which polars drops."""
    import pyarrow as pa
    import pyarrow.parquet

    with part.open("rb") as file:
        schema = pa.ipc.open_file(file).schema if part.suffix == ".arrow" else pa.parquet.read_schema(file)
    shapes = {}
    waiting = [(field.name, field) for field in schema if field.name == "infos"]
    while waiting:
        path, field = waiting.pop()
        sides = (field.metadata or {}).get(b"shape")
        if pa.types.is_struct(field.type):
            waiting += [(f"{path}/{member.name}", member) for member in field.type]
        elif sides is not None:
            shapes[path] = tuple(map(int, re.findall(rb"\d{1,9}", sides)))
    return shapes


def _table(folder: Path, shapes: dict[str, tuple[int, ...]], recipe: Recipe, account: Account) -> Table:
    import polars as pl

    from epistore.converters.containers.tables import columnar

    parts = sorted(
        (p for p in folder.glob("*") if p.suffix in (".arrow", ".parquet")), key=lambda p: natural_key(p.name)
    )
    if not parts:
        raise DataError("its table is missing.", "Download the dataset again, or add --skip-bad.")
    with columnar.translated_errors():
        frame = pl.concat(
            (pl.read_ipc if p.suffix == ".arrow" else pl.read_parquet)(p.read_bytes()) for p in parts
        )
    columns = [leaf for column in frame.drop("episode_id", strict=False) for leaf in columnar.leaves(column)]
    if any(column.name.startswith("infos/") and column.dtype.is_nested() for column in columns):
        if find_spec("pyarrow"):
            shapes = shapes | _info_shapes(parts[0])
        else:
            advice = missing_extra("pyarrow", "arrow")
            account.note(f"The arrays of infos stay flat, since their shapes cannot be read. {advice}")
    names, table = _names([column.name for column in columns], recipe), Table(max(0, len(frame) - 1))
    for column in columns:
        name, path = names[column.name], column.name
        if not recipe.needs(name, path) and name not in ("done", "truncated"):
            table.left_out[name] = path
            continue
        values = columnar.to_numpy(column.head(-1) if path.partition("/")[0] in _PADDED else column)
        if values.dtype != object and np.prod(shapes.get(path, -1)) == np.prod(values.shape[1:]):
            values = values.reshape(len(values), *shapes[path])
        table.arrays[name, path] = values
    table.attributes = json_text.read_object(folder / _METADATA) if (folder / _METADATA).is_file() else {}
    return table
