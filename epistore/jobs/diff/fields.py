"""How the fields and metadata of two datasets differ, and how to compare the fields that both have."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from epistore.jobs.convert.derived import RTG
from epistore.schemas.differences import FieldChange, MetadataChange
from epistore.schemas.fields import TEXT, Array, Field, Ints, next_name
from epistore.schemas.robot import stated_rate
from epistore.schemas.source import Origin, Source
from epistore.store.reader import Store

Wanted = Callable[[str], bool]  # whether the field, attribute or key of this name is compared

# These say where an episode stands in its dataset, and so change when others come or go.
COUNTERS = frozenset({"index", "episode_index", "id"})


@dataclass(frozen=True)
class SharedField:
    """A field that both sides have. A change of its dtype or columns alone changes no episode."""

    a: Field
    b: Field

    @property
    def name(self) -> str:
        return self.a.name

    @property
    def common_columns(self) -> list[str]:
        """Those that are compared by name, because the sides have them in different places."""
        ours, theirs = self.a.columns or (), self.b.columns or ()
        if ours == theirs or len(set(ours)) != self.a.width or len(set(theirs)) != self.b.width:
            return []
        common = [name for name in ours if name in theirs]
        kept_places = all(ours.index(name) == theirs.index(name) for name in common)
        return [] if kept_places and self.a.shape == self.b.shape else common

    @property
    def is_comparable(self) -> bool:
        if (self.a.dtype == TEXT) != (self.b.dtype == TEXT):
            return False
        return self.a.shape == self.b.shape or bool(self.common_columns)

    def values(self, side: int, rows: Array) -> Array:
        """Rows of side 0 or 1 as numbers [N, D], whose bits are equal wherever the data is."""
        field = (self.a, self.b)[side]
        rows = rows.reshape(len(rows), field.width)
        if field.columns and (common := self.common_columns):
            rows = rows[:, [field.columns.index(name) for name in common]]
        if field.dtype == TEXT:
            return text_digests(rows.ravel().tolist()).reshape(rows.shape)
        if self._has_other_labels:
            return _by_label(rows, field.labels)
        rows = rows.astype(np.promote_types(self.a.dtype, self.b.dtype), copy=False)
        if rows.dtype.kind == "f" and (is_nan := np.isnan(rows)).any():  # NaN has many patterns of bits
            rows = np.where(is_nan, rows.dtype.type("nan"), rows)
        return np.ascontiguousarray(rows)

    @property
    def _has_other_labels(self) -> bool:
        are_numbered = all(f.labels and f.numpy_dtype.kind in "iu" for f in (self.a, self.b))
        return are_numbered and self.a.labels != self.b.labels


def text_digests(texts: list[str]) -> Array:
    digests = (xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass")) for text in texts)
    return np.fromiter(digests, np.uint64, len(texts))


def _by_label(rows: Array, labels: tuple[str | None, ...]) -> Array:
    """A value that has no text stands for itself."""
    texts = text_digests([repr(label or number) for number, label in enumerate(labels)])
    result = rows.astype(np.uint64)
    has_text = (rows >= 0) & (rows < len(labels))
    result[has_text] = texts[rows[has_text]]
    return result


def shared_fields(a: Mapping[str, Field], b: Mapping[str, Field], wanted: Wanted) -> dict[str, SharedField]:
    both = (SharedField(field, b[name]) for name, field in a.items() if name in b and wanted(name))
    return {field.name: field for field in both if field.is_comparable}


def final_rows(source: Source, name: str) -> Array:
    """Which episodes have a row of a field after their last step. The last next observation is one."""
    episodes = source.episodes
    present = episodes.finals.get(name, np.zeros(len(episodes), bool))
    field, following = source.fields[name], source.fields.get(next_name(name))
    if following and (following.dtype, following.shape) == (field.dtype, field.shape):
        return np.asarray(present | (episodes.lengths > 0))
    return present


def field_changes(a: Source, b: Source, wanted: Wanted) -> Iterator[FieldChange]:
    for ours, theirs in ((a.fields, b.fields), (a.episode_fields, b.episode_fields)):
        for name in filter(wanted, {**ours, **theirs}):
            if name in ours and name in theirs:
                yield from _changes(ours[name], theirs[name])
            elif name == RTG.name and _derives_returns(a if name in ours else b):
                continue
            elif name in ours:
                yield FieldChange(name, "removed", _form(ours[name]), None)
            else:
                yield FieldChange(name, "added", None, _form(theirs[name]))
    for name in filter(wanted, a.fields):
        if name in b.fields and wanted(next_name(name)):
            in_a, in_b = (bool(final_rows(source, name).any()) for source in (a, b))
            if in_a != in_b:
                yield FieldChange(name, "final", in_a, in_b)


def _derives_returns(source: Source) -> bool:
    return isinstance(source, Store) and "reward" in source.fields


def _changes(a: Field, b: Field) -> Iterator[FieldChange]:
    for change in ("dtype", "shape", "columns", "labels"):
        if getattr(a, change) != getattr(b, change):
            yield FieldChange(a.name, change, getattr(a, change), getattr(b, change))


def _form(field: Field) -> str:
    return f"{field.dtype} {list(field.shape)}"


def metadata_changes(a: Source, b: Source, pairs: tuple[Ints, Ints], wanted: Wanted) -> list[MetadataChange]:
    """Between the files that paired episodes came from, or else the first files. Each key is told once."""
    origins = zip(a.episodes.origins[pairs[0]].tolist(), b.episodes.origins[pairs[1]].tolist(), strict=True)
    changes: dict[str, MetadataChange] = {}
    for first, second in list(dict.fromkeys(origins)) or [(0, 0)]:
        ours, theirs = _metadata(a.origins[first]), _metadata(b.origins[second])
        for key in filter(wanted, differing_keys(ours, theirs)):
            changes.setdefault(key, MetadataChange(key, ours.get(key), theirs.get(key)))
    return list(changes.values())


def _metadata(origin: Origin) -> dict[str, Any]:
    rate = stated_rate(origin.metadata)
    return origin.metadata if rate is None else origin.metadata | {"fps": rate}


def differing_keys(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[str]:
    """Of two JSON objects. Values are compared as text, so that NaN equals NaN and true is not 1."""
    return [key for key in {**a, **b} if key not in a or key not in b or as_text(a[key]) != as_text(b[key])]


as_text = json.JSONEncoder(sort_keys=True).encode
