"""A pickled DataFrame or Series as plain dicts, lists and arrays, without pandas."""

from typing import Any, NamedTuple

import numpy as np

from epistore.converters.containers.budget import Budget
from epistore.converters.containers.pickles.inert import Inert, plain
from epistore.converters.containers.pickles.pandas_arrays import UnknownColumn, decoded, values_of
from epistore.converters.containers.values import Unfit, check_distinct, text_of, too_many_keys
from epistore.schemas.limits import MAX_FIELDS


class _Level(NamedTuple):
    """One level of an index. A RangeIndex stays a range, as nothing bounds its length."""

    name: Any
    labels: Any


def frame(table: Inert) -> Any:
    """A dict of columns, with the index and `attrs`. A frame whose columns are 0, 1, 2 ... gives its rows."""
    (header, index), blocks = _manager(table)
    levels = _levels(index)
    names, length = _names(_levels(header)), len(levels[0].labels)
    by_place: dict[int, Any] = {}
    for values, places in blocks:
        if isinstance(places, Inert):
            places = range(len(names))[slice(*places.arguments)]
        by_place |= dict(zip(places, _columns(values, len(places), length), strict=True))
    columns = [by_place[place] for place in range(len(names))]
    if not columns or not length:
        return {}
    if names == list(range(len(names))):
        _pass_over_index(table, levels)
        return _rows(columns)
    found = dict(zip(names, columns, strict=True))
    if _only_numbers_rows(levels):
        _pass_over_index(table, levels)
    else:
        for place, level in enumerate(levels):
            usual = "index" if len(levels) == 1 else f"level_{place}"
            name = usual if level.name is None else level.name
            found[f"index_{name}" if name in found else name] = plain(np.asanyarray(level.labels))
    attributes = table.state.get("attrs", {})
    return found | {f"attrs_{key}" if key in found else key: value for key, value in attributes.items()}


def series(column: Inert) -> Any:
    """Its values in order. One that is labelled with words, as a frame's row is, gives a dict."""
    (index,), ((values, _),) = _manager(column)
    levels = _levels(index)
    (found,) = _columns(values, 1, len(levels[0].labels))
    is_timed = index.name == "_new_DatetimeIndex"
    if len(found) and not is_timed and all(isinstance(label, str) for label in levels[0].labels):
        return dict(zip(_names(levels), found, strict=True))
    _pass_over_index(column, levels)
    return found


def _manager(table: Inert) -> tuple[list[Inert], list[tuple[Any, Any]]]:
    """The axes, and the blocks: the values of like columns, with their places among all."""
    manager = table.state.get("_mgr") or table.state["_data"]
    if manager.state is None:
        blocks, axes = manager.arguments[:2]
        return axes, [block.arguments[:2] for block in blocks]
    parts = manager.state[3]["0.14.1"]  # every Series, and frames before pandas 1.3
    return parts["axes"], [(block["values"], block["mgr_locs"]) for block in parts["blocks"]]


def _columns(block: Any, count: int, length: int) -> list[Any]:
    try:
        values = values_of(block)
    except UnknownColumn as error:
        Budget(0).spend(8 * length)  # no data in the file vouches for this length
        unread = Unfit(f"a pandas column of the kind {error} is not read: save it with a NumPy dtype.")
        return [[unread] * length]
    return [plain(column) for column in values.reshape(count, length)]


def _levels(index: Inert) -> list[_Level]:
    parts = index.arguments[1]
    if "levels" in parts:
        labels = [_levels(level)[0].labels for level in parts["levels"]]
        return [
            _Level(name, _taken(own, codes))
            for name, own, codes in zip(parts["names"], labels, parts["codes"], strict=True)
        ]
    if "stop" in parts:
        return [_Level(parts["name"], range(parts["start"], parts["stop"], parts["step"]))]
    return [_Level(parts.get("name"), values_of(index))]


def _taken(labels: Any, codes: Any) -> Any:
    if isinstance(labels, range):
        return labels.start + labels.step * codes.astype(np.int64)
    return decoded(codes, labels)


def _names(levels: list[_Level]) -> list[Any]:
    """The labels of several levels make a path, as nested dicts do."""
    if len(levels[0].labels) > MAX_FIELDS:
        raise too_many_keys()
    names = list(levels[0].labels)
    if len(levels) > 1:
        paths = zip(*(level.labels for level in levels), strict=True)
        names = ["/".join(filter(None, map(text_of, path))) for path in paths]
    check_distinct(names)
    return names


def _rows(columns: list[Any]) -> Any:
    if all(type(column) is not list and column.dtype == columns[0].dtype for column in columns):
        return np.ma.stack(columns, 1)
    return list(zip(*columns, strict=True))


def _only_numbers_rows(levels: list[_Level]) -> bool:
    """Whether an index is the one that pandas makes up, or what a selection of rows has left of it."""
    name, labels = levels[0]
    return len(levels) == 1 and name is None and (isinstance(labels, range) or labels.dtype.kind in "iu")


def _pass_over_index(table: Inert, levels: list[_Level]) -> None:
    """An index that counts up by one says nothing that the order of the rows does not."""
    if not _only_numbers_rows(levels) or (np.diff(levels[0].labels) != 1).any():
        table.pass_over("index")
