"""Episodes that can be parsed only once, kept on disk until they are written."""

import json
import math
import os
import tempfile
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from epistore.converters.assembly.agreement import no_usable_episodes
from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import FieldInference, Layout, Member
from epistore.converters.assembly.tables import Table
from epistore.converters.assembly.words import Words, numbered
from epistore.converters.containers.media import pictures
from epistore.converters.containers.values import dtype_name
from epistore.schemas.episodes import UNKNOWN, Episodes, picked, pieces
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array, Field, Ints
from epistore.schemas.parts import narrowed
from epistore.schemas.source import Account, Origin, ScanContext
from epistore.schemas.wording import listing

Entry = tuple[int, int, str, tuple[int, ...]]  # offset, bytes, dtype, shape
_BYTES = "bytes"


def _is_bytes(values: Array) -> bool:
    return values.dtype == object and bool(values.size) and isinstance(values.flat[0], bytes)


def member_of(key: tuple[str, str], values: Array) -> Member:
    """`key` is the field's name and the source's. Bytes are encoded images."""
    if not _is_bytes(values):
        return Member(*key, dtype_name(values), values.shape)
    dtype, shape, coding = pictures.describe(values[0])
    return Member(*key, dtype, (len(values), *shape), coding)


class Spool:
    """Arrays appended to one scratch file, and read back by the entry that `put` returned."""

    def __init__(self, scratch: Path) -> None:
        descriptor, self._path = tempfile.mkstemp(".spool", dir=scratch)
        os.close(descriptor)
        self._size = 0

    def put(self, values: Array) -> Entry:
        if values.dtype != object:
            return self._append(np.ascontiguousarray(values).reshape(-1).view(np.uint8), values)
        # Texts go behind a table of their offsets, so that a few can be read without the rest.
        texts = [t if isinstance(t, bytes) else t.encode("utf-8", "surrogatepass") for t in values.ravel()]
        offsets = np.cumsum([8 * (len(texts) + 1), *map(len, texts)])
        return self._append(np.frombuffer(b"".join([offsets.tobytes(), *texts]), np.uint8), values)

    def _append(self, data: Array, values: Array) -> Entry:
        with Path(self._path).open("ab") as file:
            file.write(data.data)
        offset = self._size
        self._size += len(data)
        return offset, len(data), _BYTES if _is_bytes(values) else dtype_name(values), values.shape

    def get(self, entry: Entry, rows: tuple[int, int] | None = None) -> Array:
        offset, _, dtype, shape = entry
        start, shape = (0, shape) if rows is None else (rows[0], (rows[1] - rows[0], *shape[1:]))
        first, count = start * math.prod(shape[1:]), math.prod(shape)
        if dtype not in (TEXT, _BYTES):
            return self._read(offset + first * np.dtype(dtype).itemsize, dtype, count).reshape(shape)
        ends = self._read(offset + 8 * first, "int64", count + 1)
        data = self._read(offset + ends[0], "uint8", ends[-1] - ends[0]).tobytes()
        cuts = (ends - ends[0]).tolist()
        parts = (data[cuts[i] : cuts[i + 1]] for i in range(count))
        texts = parts if dtype == _BYTES else (part.decode("utf-8", "surrogatepass") for part in parts)
        return np.fromiter(texts, object, count).reshape(shape)

    def get_pieces(self, entries: list[Entry], rows: tuple[int, int] | None) -> Array:
        """Rows of an array that was put in one piece or several."""
        if len(entries) == 1:
            return self.get(entries[0], rows)
        ends = np.cumsum([shape[0] for *_, shape in entries])
        start, stop = rows or (0, int(ends[-1]))
        parts = [self.get(entries[piece], (first, end)) for piece, first, end in pieces(ends, start, stop)]
        return np.concatenate(parts) if parts else self.get(entries[0], (0, 0))

    def put_json(self, value: Any) -> tuple[int, int]:
        data = np.frombuffer(json.dumps(value).encode(), np.uint8)
        return self._append(data, data)[:2]

    def get_json(self, offset: int, size: int) -> Any:
        return json.loads(self._read(offset, "uint8", size).tobytes())

    def _read(self, offset: int, dtype: str, count: int) -> Array:
        values = np.empty(count, dtype)
        with Path(self._path).open("rb", buffering=0) as file:
            target = values.view(np.uint8).data
            while len(target):
                if not (size := os.preadv(file.fileno(), [target], offset)):
                    raise OSError(f"the scratch file {self._path} is cut short")
                offset, target = offset + size, target[size:]
        return values


class Pieces:
    """One array that is put into a spool some rows at a time. Its dtype is the one that holds them all."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self.entries: list[Entry] = []
        self.rows = 0
        self._dtypes: set[np.dtype[Any]] = set()
        self._has_large_integers = False

    def append(self, values: Array) -> None:
        self.entries.append(self._spool.put(values))
        self.rows += len(values)
        self._dtypes.add(values.dtype)
        if values.dtype.kind in "iu" and values.size:
            self._has_large_integers |= max(int(values.max()), -int(values.min())) > 2**53

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*self._dtypes)

    def would_round(self) -> bool:
        return self._has_large_integers and self.dtype.kind == "f"


class EpisodeSpool:
    """Takes episodes one at a time. Only their names and a few numbers each stay in memory."""

    def __init__(self, file: str, context: ScanContext, account: Account) -> None:
        self._file, self._account, self._recipe = file, account, context.recipe
        self._spool = Spool(context.scratch)
        self._survey = FieldInference(file, context.recipe, account)
        self._records = array("q")  # per episode, where its entries and its attributes lie in the spool
        self._words = Words()
        self._about: list[tuple[str, int, str | None]] = []

    def add(self, name: str, table: Table, ending: int = UNKNOWN) -> None:
        arrays = table.arrays
        self._account.left_out |= table.left_out
        members = self._survey.wanted(member_of(key, values) for key, values in arrays.items())
        members = [self._as_stored(member, [arrays[member[:2]]]) for member in members]
        self._survey.add(name, table.length, members)
        entries = {member.name: [self._spool.put(arrays[member[:2]])] for member in members}
        self._record(name, table, ending, entries)

    def pieces(self) -> Pieces:
        """A new array for `add_pieces`."""
        return Pieces(self._spool)

    def add_pieces(self, name: str, start: Table, arrays: Mapping[tuple[str, str], Pieces]) -> None:
        """Adds an episode that is on disk already. `start` holds its first rows."""
        self._account.left_out |= start.left_out
        members = []
        for key, column in arrays.items():
            member = member_of(key, start.arrays[key][:1].astype(column.dtype))
            member = member._replace(shape=(column.rows, *member.shape[1:]))
            members.append(self._as_stored(member, map(self._spool.get, column.entries)))
        members = self._survey.wanted(members)
        self._survey.add(name, members[0].shape[0], members)
        self._record(name, start, UNKNOWN, {member.name: arrays[member[:2]].entries for member in members})

    def _as_stored(self, member: Member, parts: Iterable[Array]) -> Member:
        """Actions that are words wait in the spool as text, and get their numbers when they are read."""
        if member.name == "action" and all(map(self._words.take, parts)):
            return member._replace(dtype="int64")
        return member

    def _record(self, name: str, table: Table, ending: int, entries: dict[str, list[Entry]]) -> None:
        self._records.extend([*self._spool.put_json(entries), *self._spool.put_json(table.attributes)])
        self._about.append((name, ending, table.task))

    def refuse(self, name: str, error: DataError) -> None:
        """Raises the error of an episode that cannot be added, or with `skip_bad` only counts the episode."""
        self._account.skip_or_raise(error.at(file=self._file, episode=name), self._recipe)
        self._survey.pass_over()

    def source(self, origin: Origin) -> "SpooledSource":
        if not self._about:
            raise no_usable_episodes(self._account, self._file)
        layout = self._survey.layout()
        if labels := self._words.labels:
            layout.fields["action"] = layout.fields["action"].replace(labels=labels)
            numbers = listing((f"{number} is {label}" for number, label in enumerate(labels)), 12)
            self._account.note(f"The words of the action are stored as numbers: {numbers}.")
        names, endings, tasks = zip(*(self._about[index] for index in layout.kept), strict=True)
        episodes = layout.episodes(names, endings=endings, tasks=tasks)
        records = np.array(self._records).reshape(-1, 4)[layout.kept]
        return SpooledSource(layout, episodes, origin, self._account, self._spool, records)


class SpooledSource(EpisodicSource):
    def __init__(
        self,
        layout: Layout,
        episodes: Episodes,
        origin: Origin,
        account: Account,
        spool: Spool,
        records: Array,
    ) -> None:
        super().__init__(layout, episodes, origin, account)
        self._spool, self._records, self.kept = spool, records, layout.kept

    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        entries = self._spool.get_json(*self._records[episode, :2].tolist())
        values = self._spool.get_pieces(entries[field.name], rows)
        return numbered(values, field.labels) if field.labels else values

    def attributes(self, episode: int) -> dict[str, Any]:
        return dict(self._spool.get_json(*self._records[episode, 2:].tolist()))

    def take_episodes(self, chosen: Ints) -> Self:
        part = narrowed(self, chosen)
        part._records, part.kept = self._records[chosen], picked(self.kept, chosen)
        return part
