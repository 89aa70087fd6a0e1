"""A table's fields on disk, from where any of its rows can be read."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from epistore.converters.assembly.field_inference import Member
from epistore.converters.assembly.spool import Entry, Spool, member_of
from epistore.prep.casting import widen, widest
from epistore.schemas.fields import TEXT, Array, Ints


class Numbering:
    """Numbers for texts, in the order in which they first come."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def number(self, texts: Array) -> Ints:
        known = self._numbers
        return np.fromiter((known.setdefault(text, len(known)) for text in texts), np.int64, len(texts))

    @property
    def texts(self) -> list[str]:
        return list(self._numbers)


class SpooledRows:
    """A column of whole numbers may get fractions further down, so each batch keeps its own dtype."""

    def __init__(self, scratch: Path) -> None:
        self._spool = Spool(scratch)
        self._starts = [0]
        self._entries: dict[str, list[Entry]] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def append(self, arrays: Mapping[str, Array], length: int) -> None:
        for name, values in arrays.items():
            self._entries.setdefault(name, []).append(self._spool.put(values))
        self._starts.append(len(self) + length)

    def member(self, name: str, source_name: str) -> Member:
        """The dtype and shape of a whole column."""
        entries = self._entries[name]
        first = self._spool.get(entries[0], (0, 1))
        member = member_of((name, source_name), first)
        dtype = member.dtype if first.dtype == object else widest(entry[2] for entry in entries)
        return member._replace(dtype=dtype, shape=(len(self), *member.shape[1:]))

    def is_encoded(self, name: str) -> bool:
        """Whether a column holds the bytes of pictures."""
        return self._entries[name][0][2] == "bytes"

    def take(self, name: str, rows: Ints, dtype: str) -> Array:
        """Some rows, in any order. Pictures stay encoded."""
        entries = self._entries[name]
        is_numeric = entries[0][2] not in (TEXT, "bytes")
        result = np.empty((len(rows), *entries[0][3][1:]), dtype if is_numeric else object)
        owners = np.searchsorted(self._starts, rows, "right") - 1
        for batch in np.unique(owners).tolist():
            chosen = owners == batch
            own = rows[chosen] - self._starts[batch]
            first = int(own.min())
            values = self._spool.get(entries[batch], (first, int(own.max()) + 1))[own - first]
            result[chosen] = widen(values, dtype, name) if is_numeric else values
        return result
