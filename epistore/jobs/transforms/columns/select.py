"""Keeping and ordering the columns of fields."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from epistore.jobs.transforms.base import Mapped
from epistore.jobs.transforms.columns.groups import groups_of, regrouped
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Array, Field, next_name
from epistore.schemas.source import Source
from epistore.schemas.wording import choices, counted, listing

NUMBERS = re.compile(r"([0-9]{1,9})(?:\s*-\s*([0-9]{1,9}))?")


@dataclass(frozen=True)
class SelectColumns:
    """`--select`: each field's list has numbers, ranges, names of columns and names of groups.

    With `is_action_joined`, the action is no longer the one that the source's groups describe.
    """

    lists: Mapping[str, Sequence[str]]
    is_action_joined: bool = False

    def __call__(self, source: Source) -> Source:
        done: set[str] = set()
        for key, items in self.lists.items():
            field = named_field(source.fields, key)
            if field is None:
                raise unknown_name("field for --select", key, list(source.fields))
            if field.name in done:
                raise UsageError(f"--select names {field.name} twice.", "Give it one list.")
            done.add(field.name)
            if field.name not in source.account.selected:
                has_groups = not (self.is_action_joined and field.name == "action")
                source = _selected(source, field, items, has_groups, follows=not self._names_next(field))
        return source

    def _names_next(self, field: Field) -> bool:
        return next_name(field.name) in self.lists


def named_field(fields: Mapping[str, Field], key: str) -> Field | None:
    """By its name, its name without `obs/`, or its name in the source."""
    by_source = (field for field in fields.values() if field.source_name == key)
    return fields.get(key) or fields.get(f"obs/{key}") or next(by_source, None)


def _selected(source: Source, field: Field, items: Sequence[str], has_groups: bool, follows: bool) -> Source:
    if field.kind != "array" or len(field.shape) != 1:
        cause = f"--select takes vectors of numbers, but {field.name} is {field.dtype} {field.shape}."
        raise UsageError(cause, "Use --keep or --drop for whole fields.")
    groups = groups_of(source.origins[0], field) if has_groups else {}
    columns = [column for item in items for column in _columns(item, field, groups)]
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
        raise UsageError(f"--select has column {repeated[0]} of {field.name} twice.", "List each once.")

    changed = [field]
    following = source.fields.get(next_name(field.name))
    if following and follows:
        if following.shape != field.shape:
            cause = f"{following.name} has another shape than {field.name}, so --select cannot cut it alike."
            raise UsageError(cause, "Select its columns too, or drop it.", flags=["--drop", following.name])
        changed.append(following)
    result = Mapped(source, [_narrowed(own, columns) for own in changed], _Take(columns))
    kept = listing(result.fields[field.name].columns or columns, 16)
    result.account.note(f"{field.name} keeps {len(columns)} of {counted(field.width, 'column')}: {kept}.")
    if groups:
        result.origins = [regrouped(origin, field, columns) for origin in source.origins]
        left = groups_of(result.origins[0], field)
        if broken := [name for name in groups if name not in left and set(groups[name]) & set(columns)]:
            result.account.note(f"--select breaks up {listing(broken)}, so modality.json goes without.")
    return result


def _columns(item: str, field: Field, groups: Mapping[str, range]) -> Sequence[int]:
    names = field.columns or ()
    if numbers := NUMBERS.fullmatch(item):
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        if not first <= last < field.width:
            remedy = "Count from 0, and give a range from low to high."
            raise UsageError(
                f"--select has {item}, but {field.name} has columns 0-{field.width - 1}.", remedy
            )
        return range(first, last + 1)
    if names.count(item) > 1:
        raise UsageError(f"{field.name} has several columns named '{item}'.", "Select them by number.")
    if item in names:
        return [names.index(item)]
    if item in groups:
        return groups[item]
    known = [*groups, *names]
    remedy = choices(item, known) if known else f"Its columns have only numbers, 0-{field.width - 1}."
    raise UsageError(f"--select has '{item}', but {field.name} has no such column.", remedy)


def _narrowed(field: Field, columns: Sequence[int]) -> Field:
    names = field.columns and tuple(field.columns[column] for column in columns)
    return field.replace(shape=(len(columns),), columns=names)


@dataclass(frozen=True)
class _Take:
    columns: Sequence[int]

    def __call__(self, rows: Array, field: Field) -> Array:
        return rows.take(self.columns, 1)
