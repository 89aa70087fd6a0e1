"""Named sets of statistics in a store."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from epistore.schemas.chunking import ActionChunks
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.stats import MEASURES, FieldStats, Stats
from epistore.store.arrays.spec import group_node
from epistore.store.arrays.tree import Tree, TreeWriter
from epistore.store.files import Files
from epistore.store.paths import NODE
from epistore.store.remote.location import Location, Remote
from epistore.store.writing.atomic import create, flush
from epistore.store.writing.temporary import temporary_folder

_ROWS = ("finite", *MEASURES)
_NAME = re.compile(r"(?!zarr\.json$)[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def stats_names(root: Location) -> list[str]:
    """A web server cannot be listed, so there only `default` is known to exist."""
    if isinstance(root, Path):
        names = [path.parent.name for path in root.glob(f"stats/*/{NODE}")]
    else:
        names = ["default", *(name.removesuffix(f"/{NODE}") for name in (root / "stats").listing())]
    return sorted(set(filter(_NAME.fullmatch, names)))


def check_new_name(files: Files, name: str) -> None:
    root = files.root
    if not _NAME.fullmatch(name):
        raise UsageError(f"'{name}' cannot name statistics.", "Use letters, digits, '_', '.' and '-'.")
    if (root / "stats" / name / NODE).exists():
        raise UsageError(
            f"statistics named '{name}' exist already, and a store's files never change.",
            "Choose another name.",
            file=root,
        )


def write_stats(files: Files, name: str, stats: Stats) -> None:
    """Adds `stats/<name>/`, whole or not at all."""
    group = files.root / "stats"
    check_new_name(files, name)
    files.check()
    if isinstance(group, Remote) and group.is_hub:
        raise UsageError("epistore does not write to the hub.", "Write a file with -o.", file=files.root)
    if isinstance(group, Remote) and group.is_web:
        raise UsageError("a web server cannot be written to.", "Write a file with -o.", file=files.root)
    if not (group / NODE).exists():
        create(group / NODE, json.dumps(group_node()).encode())
        flush(group / NODE)
    if isinstance(group, Remote):
        _write_tree(group / name, stats)  # its node commits it
        files.check()
        return
    with temporary_folder(group) as work:
        _write_tree(work / "new", stats)
        files.check()
        (work / "new").rename(group / name)
    flush(group)


def _write_tree(root: Location, stats: Stats) -> None:
    columns = [np.stack([getattr(of, row) for row in _ROWS]) for of in stats.fields.values()]
    fields = [{"name": key, "width": len(of.mean), "count": of.count} for key, of in stats.fields.items()]
    with TreeWriter(root) as tree:
        tree.write("values", np.concatenate([np.empty((len(_ROWS), 0)), *columns], 1))
        tree.write("episodes", stats.episodes)
        about = {"split": stats.split, "rows": _ROWS, "fields": fields, "left_alone": stats.left_alone}
        tree.finish(about | {"chunking": msgspec.to_builtins(stats.chunking)})


def stats_tree(files: Files, name: str) -> tuple[Tree, dict[str, Any]]:
    """The arrays of a set of statistics, and what it says of itself."""
    files.check()
    if name != "default" and not (_NAME.fullmatch(name) and (files.root / "stats" / name / NODE).exists()):
        raise unknown_name("set of statistics", name, stats_names(files.root)).at(file=files.root)
    try:
        about = json.loads(files.read(f"stats/{name}/{NODE}"))["attributes"]["epistore"]
        return Tree(files, about["integrity"], f"stats/{name}/"), about
    except (ValueError, KeyError, TypeError) as error:
        raise files.damaged(f"stats/{name}/{NODE}", f"is not what epistore wrote ({error})") from None


def read_stats(files: Files, name: str) -> Stats:
    tree, about = stats_tree(files, name)
    try:
        values, start, fields = tree.load("values"), 0, {}
        for field in about["fields"]:
            rows = dict(zip(about["rows"], values[:, start : start + field["width"]], strict=True))
            rows["finite"] = rows["finite"].astype(np.int64)
            fields[field["name"]] = FieldStats(field["count"], *(rows[row] for row in _ROWS))
            start += field["width"]
        chunking = msgspec.convert(about["chunking"], ActionChunks | None)
        return Stats(about["split"], tree.load("episodes"), fields, chunking, tuple(about["left_alone"]))
    except (ValueError, KeyError, TypeError) as error:
        raise files.damaged(f"stats/{name}/{NODE}", f"is not what epistore wrote ({error})") from None
