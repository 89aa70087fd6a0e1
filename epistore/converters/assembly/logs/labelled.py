"""Steps that are found by a label and not by their place in a list, as pandas writes them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from epistore.converters.assembly.logs import keys
from epistore.converters.assembly.logs.runs import Columns, Run, of_dict, with_others
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import SEQUENCES, deep_outline, text_of, unfit
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe

_SAMPLES = 50
_NUMBER = re.compile(r"(?:^-)?\d{1,30}(?:\.\d+)?(?:e[-+]\d+)?")
_WHOLE_NUMBER = re.compile(r"-?\d{1,18}")
_ROW_LABEL = re.compile(r"[-(\[]?\d|(step|timestep|frame|t)[_ -]?\d", re.IGNORECASE)
_EPISODE_LABEL = re.compile(r"ep|traj|demo|run|rollout|trial|game|seed", re.IGNORECASE)


def layout(
    table: Columns,
    found: Mapping[str, Any],
    recipe: Recipe,
    layout_of_list: Callable[[list[Any]], Run | None],
    doubts: list[str],
) -> Run | None:
    """The layout of a dict with the `roles` that were `found`, if it has a step for each label."""
    if is_split(table):
        run = layout_of_list(split_records(table))
        return run and run._replace(columns=partial(_split_rows, run))
    by_column = are_columns_by_label(found)
    if by_column:
        table = turned(table, recipe)
    elif keys.holds_steps(found):
        return None
    labels = _row_labels(table)
    steps = [plain(table[label]) for label in labels]
    if 2 * len(labels) <= len(table) or _differ_in_length(steps[:_SAMPLES], recipe):
        return None
    if not isinstance(steps[0], Mapping) and not _ROW_LABEL.match(text_of(labels[0])):
        return None  # numbers under `layer1` and `layer2` are no flat rows
    if not (run := layout_of_list(steps)):
        return None
    if _is_shuffled(table, labels):
        doubts.append(
            "Its steps are put in the order of their numbers, which is not that of the file. "
            "If the file's is right, save them as a list."
        )
    if by_column:
        return run._replace(columns=lambda value: _rows_by_label(run, turned(value, recipe)))
    return run._replace(columns=partial(_rows_by_label, run))


def cells(table: Columns, found: Mapping[str, Any]) -> int:
    """How many values `layout` would rearrange."""
    if is_split(table):
        return len(plain(table["columns"])) * len(plain(table["data"]))
    if are_columns_by_label(found):
        return sum(len(column) for column in map(plain, table.values()) if isinstance(column, Mapping))
    return 0


def _row_labels(table: Columns) -> list[Any]:
    """The keys of a dict that may each name a step: the many that differ only in their numbers."""
    stems = {key: _NUMBER.sub("#", text_of(key)) for key in table}
    numbered = Counter(stem for stem in stems.values() if "#" in stem)
    if not numbered:
        return []
    stem, count = numbered.most_common(1)[0]
    if _EPISODE_LABEL.match(stem) and stem.count("#") == 1:
        return []
    if 2 * count > numbered.total():
        return _in_order([key for key in table if stems[key] == stem])
    return [key for key in table if "#" in stems[key]]


def _in_order(labels: list[Any]) -> list[Any]:
    """By their numbers. Labels of several numbers, such as dates, only if they were sorted as text."""
    texts = [text_of(label) for label in labels]
    if len(_NUMBER.findall(texts[0])) > 1 and texts != sorted(texts):
        return labels
    return sorted(labels, key=lambda label: [_number(part) for part in _NUMBER.findall(text_of(label))])


def _number(text: str) -> float:
    return int(text) if text.isdigit() else float(text)


def _is_shuffled(table: Columns, labels: Sequence[Any]) -> bool:
    """Whether the file has the labels in an order that is neither theirs as numbers nor as text."""
    chosen = set(labels)
    given = [key for key in table if key in chosen]
    return given not in (list(labels), sorted(labels, key=text_of))


def _differ_in_length(samples: Sequence[Any], recipe: Recipe) -> bool:
    """Whether most dicts have actions of their own length, as episodes do and steps do not."""
    tables = [keys.roles(sample, recipe) for sample in samples if isinstance(sample, Mapping)]
    lengths = {deep_outline(found.get("action")).shape[:1] for found in tables}
    return len(lengths) > max(1, len(tables) // 2)


def look_like_steps(samples: Sequence[Any], recipe: Recipe) -> bool:
    """Whether several dicts are alike, and have the shapes of single steps."""
    tables = [keys.roles(sample, recipe) for sample in samples if isinstance(sample, Mapping)]
    steps = [found for found in tables if keys.holds_steps(found)]
    if len(steps) < 2 or _differ_in_length(samples, recipe):
        return False
    return keys.step_or_episode(steps) == keys.Verdict(is_step=True, certain=True)


def _rows_by_label(run: Run, value: Any) -> Columns:
    """The columns of `{label: step}`."""
    table = dict(of_dict(value))
    labels = _row_labels(table)
    if not labels and table:
        raise DataError(unfit("a dict of numbered steps", table).cause)
    columns = run.columns([table.pop(label) for label in labels]) if labels else {}
    return with_others(_with_index(columns, labels), table)


def are_columns_by_label(found: Mapping[str, Any]) -> bool:
    """Whether a dict, given by its `roles`, is `{column: {label: value}}`."""
    if not keys.holds_steps(found) or not all(isinstance(column, Mapping) for column in found.values()):
        return False
    labels = found["action"].keys()
    if not labels or not all(_ROW_LABEL.match(text_of(label)) for label in labels):
        return False
    return all(not labels.isdisjoint(column) for column in found.values())


def turned(value: Any, recipe: Recipe) -> Columns:
    """`{column: {label: value}}` as `{label: {column: value}}`. What is no such column stays as it is."""
    table = {key: plain(item) for key, item in of_dict(value).items()}
    labels = of_dict(keys.roles(table, recipe).get("action")).keys()
    result: dict[Any, Any] = {}
    others = {}
    for key, column in table.items():
        if not isinstance(column, Mapping) or labels.isdisjoint(column):
            others[key] = column
            continue
        for label, item in column.items():
            result.setdefault(label, {})[key] = item
    return with_others(result, others)


def is_split(table: Columns) -> bool:
    """Whether a dict has its rows under `data`, and the names of their places under `columns`."""
    names, data = plain(table.get("columns")), plain(table.get("data"))
    if not isinstance(names, SEQUENCES) or not all(isinstance(name, str) for name in names):
        return False
    has_rows = isinstance(data, SEQUENCES) or getattr(data, "ndim", 0) == 2
    return has_rows and len(set(names)) == len(names)


def split_records(table: Columns) -> list[Any]:
    """A dict for each row of a table that `is_split`."""
    names = plain(table["columns"])
    records: list[Any] = []
    for row in map(plain, plain(table["data"])):
        fits = isinstance(row, (np.ndarray, *SEQUENCES)) and len(row) == len(names)
        records.append(dict(zip(names, row, strict=True)) if fits else unfit(f"{len(names)} items", row))
    return records


def _split_rows(run: Run, value: Any) -> Columns:
    """The columns of a table that `is_split`."""
    table = of_dict(value)
    if not is_split(table):
        raise DataError(unfit("a dict of columns and data", table).cause)
    records = split_records(table)
    columns = run.columns(records) if records else {}
    others = {key: item for key, item in table.items() if key not in ("columns", "data")}
    index = plain(others.get("index"))
    if isinstance(index, SEQUENCES) and len(index) == len(records):
        columns = _with_index(columns, others.pop("index"))
    return with_others(columns, others)


def _with_index(columns: Columns, labels: Iterable[Any]) -> Columns:
    """The labels, which may be times, are kept as a column."""
    texts = [text_of(label) for label in labels]
    index: list[Any] = texts
    if all(_WHOLE_NUMBER.fullmatch(text) for text in texts):
        index = [int(text) for text in texts]
    elif all(_NUMBER.fullmatch(text) for text in texts):
        index = [float(text) for text in texts]
    return with_others(columns, {"index": index}, prefix="row_")
