"""Which columns are one vector, going by their names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from epistore.converters.assembly.keys.naming import mapped, store_names, usual_name
from epistore.converters.assembly.keys.spellings import in_words, is_before_or_after
from epistore.converters.formats.table.values import Kind
from epistore.schemas.recipe import Recipe

_NUMBERED = re.compile(r"(.*?[^\d\s_./\[(-])[\s_./-]*[\[(]?(\d{1,9})[\])]?")
_SEPARATOR = re.compile(r"[\s_./\[-]+")
_VECTORS = ("obs", "next_obs", "action")
# What is said about an action or an observation, and is no part of it
_REMARK = re.compile(
    r"(^|_)(probs?|probability|logp|logprobs?|logits?|dist|mask|masks|entropy|name|label|source|space|valid"
    r"|count|timestamp|stamp|time|is_pad|loss|mean|std|noise|dim|size|repeat|scale)(_|\d|$)"
)


class Vector(NamedTuple):
    """The columns of one field. `path` is what the flags call it. A lone column keeps its own shape."""

    path: str
    columns: tuple[str, ...]
    is_gathered: bool = False


def fields_of(kinds: Mapping[str, Kind], recipe: Recipe) -> list[tuple[str, Vector]]:
    """Each field's name and columns."""
    vectors = gather(kinds, recipe)
    paths = [usual_path(vector, kinds, recipe) for vector in vectors]
    names = store_names(paths, recipe.mapping)
    return [(names[path], vector) for path, vector in zip(paths, vectors, strict=True)]


def gather(kinds: Mapping[str, Kind], recipe: Recipe) -> list[Vector]:
    """In the order of the table. A column that a flag names by itself stays by itself."""
    scalars = [name for name, kind in kinds.items() if kind == "number"]
    runs = _numbered(scalars)
    for stem in [stem for stem in runs if stem in ("s", "o") and len(runs[stem]) == 2]:
        if abs(scalars.index(runs[stem][0]) - scalars.index(runs[stem][1])) > 1:  # as in s1, a, r, s2
            del runs[stem]
    ordered = list(dict.fromkeys(member for name in scalars for member in runs.get(_stem(name), [name])))
    groups = _under_roles(ordered, kinds)
    taken = {column for columns in groups.values() for column in columns}
    for stem, columns in runs.items():
        if len(columns) > 1 and stem not in kinds and stem not in groups and taken.isdisjoint(columns):
            groups[stem] = columns
    owners: dict[str, Vector] = {}
    for stem, columns in groups.items():
        members = tuple(column for column in columns if not _is_singled_out(column, stem, recipe))
        owners |= dict.fromkeys(members, Vector(stem, members, True))
    vectors = (owners.get(name, Vector(name, (name,))) for name in kinds)
    return list({vector.path: vector for vector in vectors}.values())


def may_be_part(name: str) -> bool:
    """Whether a name is that of a vector's part, or of a field that is always numbers."""
    return bool(_split(name)[0] or usual_name(in_words(name)))


def _stem(name: str) -> str:
    match = _NUMBERED.fullmatch(name)
    return match[1] if match else ""


def _numbered(names: Iterable[str]) -> dict[str, list[str]]:
    """The columns of each stem, by their numbers."""
    runs: dict[str, list[tuple[int, str]]] = {}
    for name in names:
        if match := _NUMBERED.fullmatch(name):
            runs.setdefault(match[1], []).append((int(match[2]), name))
    return {stem: [name for _, name in sorted(run)] for stem, run in runs.items()}


def _under_roles(scalars: Sequence[str], kinds: Mapping[str, Kind]) -> dict[str, list[str]]:
    """Columns such as `obs.x` and `action_grip`, unless some column is the whole observation or action."""
    whole = {in_words(name) for name in kinds}
    has_action = "action" in map(usual_name, whole)
    groups: dict[str, list[str]] = {}
    for name in scalars:
        prefix, rest = _split(name)
        if not prefix or in_words(prefix) in whole or _REMARK.search(in_words(rest)):
            continue
        if not (has_action and usual_name(in_words(prefix)) == "action"):
            known = next((own for own in groups if in_words(own) == in_words(prefix)), prefix)
            groups.setdefault(known, []).append(name)
    return groups


def _split(name: str) -> tuple[str, str]:
    """The longest start of a name that spells an observation or an action, if any does, and the rest."""
    if usual_name(in_words(name)) or is_before_or_after(name) or is_before_or_after(_stem(name)):
        return "", name
    splits = [(name[: gap.start()], name[gap.end() :]) for gap in _SEPARATOR.finditer(name)]
    splits = [(prefix, rest) for prefix, rest in splits if len(prefix) > 1]
    if stem := _stem(name):
        splits.append((stem, name[len(stem) :]))
    for prefix, rest in reversed(splits):
        if rest and usual_name(in_words(prefix)) in _VECTORS:
            return prefix, rest
    return "", name


def _is_singled_out(column: str, stem: str, recipe: Recipe) -> bool:
    if column.lower() in map(str.lower, recipe.mapping):
        return True
    patterns = (*recipe.action_keys, *recipe.obs_keys, *recipe.keep, *recipe.drop)
    return any(column == own or (fnmatchcase(column, own) and not fnmatchcase(stem, own)) for own in patterns)


def usual_path(vector: Vector, kinds: Mapping[str, Kind], recipe: Recipe) -> str:
    """The path as the step logs would spell it: a list such as `observation.state` is `observation/state`."""
    path = vector.path
    if mapped(path, recipe.mapping):
        return path
    if usual_name(in_words(path)):
        return in_words(path)
    prefix, rest = _split(path)
    if not prefix or vector.is_gathered or kinds[path] != "list" or _REMARK.search(in_words(rest)):
        return path
    role = usual_name(in_words(prefix))
    if role == "action" and any(usual_name(in_words(name)) == role for name in kinds):
        return path
    return f"{in_words(prefix)}/{rest}"
