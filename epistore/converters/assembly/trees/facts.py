"""What a tree says beside its steps: attributes, single values and small arrays."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from epistore.converters.assembly.keys.naming import LANGUAGE_KEYS, is_success, language
from epistore.converters.assembly.trees.runs import Part, Run, ancestors, parent_of
from epistore.converters.containers.arrays.trees import Contents, Tree
from epistore.converters.containers.values import to_json
from epistore.schemas.fields import NUMERIC_DTYPES, TEXT
from epistore.schemas.limits import MAX_METADATA_VALUES


class Facts(NamedTuple):
    """Where the attributes of a run lie. They are read late, as a model's XML alone is tens of kilobytes."""

    annotated: Sequence[tuple[str, str]]  # the nodes that have attributes, each with a prefix for its keys
    values: Sequence[Part]  # arrays that are kept as attributes

    def read(self, tree: Tree) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for path, prefix in self.annotated:
            found |= {prefix + key: value for key, value in tree.attributes(path).items()}
        for part in self.values:
            values = part.read(tree)
            found[part.key] = to_json(values.item() if values.size == 1 else values)
        return found


def is_small(part: Part) -> bool:
    """Whether an array can be kept as a JSON value."""
    is_plain = part.dtype == TEXT or part.dtype in NUMERIC_DTYPES
    return is_plain and not part.picture and part.size <= MAX_METADATA_VALUES // 10


class Surroundings:
    """Gives each attribute, and each array that is in no run, to the runs or the file that it describes."""

    def __init__(self, contents: Contents, runs: Sequence[Run]) -> None:
        self._annotated = {node.path for node in contents.nodes if node.has_attributes}
        used = {path for run in runs for part in run.parts for path in part.steps or (part.path,)}
        self._homes = {above for run in runs for above in ancestors(run.home)}
        self._values: dict[str, list[Part]] = defaultdict(list)
        self._beside: dict[str, list[str]] = defaultdict(list)
        self._listed: list[Part] = []  # a task or a success for each run
        self.too_large: list[Part] = []
        holders = {above for path in used for above in ancestors(path)}
        broken = {run.home for run in runs if run.fault}
        for node in contents.nodes:
            if node.path in holders or not broken.isdisjoint(ancestors(node.path)):
                continue
            owner = next(home for home in reversed(ancestors(parent_of(node.path))) if home in self._homes)
            if node.has_attributes:
                self._beside[owner].append(node.path)
            if node.dtype is not None and node.shape is not None:
                part = Part.of(node, _within(owner, node.path))
                is_headline = names_task(part.key) or is_success(part.key)
                if is_headline and part.shape == (len(runs),):
                    self._listed.append(part)
                elif is_small(part):
                    self._values[owner].append(part)
                else:
                    self.too_large.append(part)

    def small_series(self) -> list[str]:
        """The arrays of several numbers that are in no run, and are kept as attributes."""
        return [
            part.path for parts in self._values.values() for part in parts if part.is_series and part.size > 1
        ]

    def of_file(self) -> Facts:
        annotated = [("", ""), *((path, f"{path}@") for path in self._beside[""])]
        return Facts(annotated, self._values[""])

    def of_run(self, run: Run, place: int, values: Sequence[Part]) -> Facts:
        """A run has the facts of the groups above it too, unless it has its own of the same name."""
        annotated: dict[str, str] = {}
        inherited = [part.row(place) for part in self._listed]
        for home in ancestors(run.home)[1:]:
            if home in self._annotated:
                annotated[home] = ""
            annotated |= {path: f"{_within(home, path)}@" for path in self._beside[home]}
            inherited += self._values[home]
        for part in run.parts:
            for path in self._annotated.intersection(ancestors(part.path)) - self._homes:
                annotated[path] = f"{_within(run.home, path)}@"
        in_order = sorted(annotated.items(), key=lambda item: (item[0].count("/"), item[0]))
        return Facts(in_order, [*inherited, *values])


def _within(home: str, path: str) -> str:
    return path[len(home) :].lstrip("/")


def headline(facts: Mapping[str, Any]) -> dict[str, Any]:
    """The task and the success, which may lie in a group such as `meta`, or in a text of JSON."""
    tables = [{re.split("[/@]", key)[-1].lower(): value for key, value in facts.items()}]
    for value in facts.values():
        if isinstance(value, str) and value.startswith("{"):
            with contextlib.suppress(ValueError, RecursionError):
                tables.append(json.loads(value))
    found: dict[str, Any] = {}
    if task := language(facts) or next(filter(None, map(language, tables)), None):
        found["task"] = task
    verdicts = [value for table in tables for key, value in table.items() if is_success(key)]
    if verdicts and not isinstance(verdicts[0], list):
        found["success"] = verdicts[0]
    return found


def names_task(key: str) -> bool:
    return key.rpartition("/")[2].lower() in LANGUAGE_KEYS
