"""Parsing a batch of logs into spooled blocks of rows. Many small tables are read and checked as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from epistore.converters.assembly.keys.naming import language
from epistore.converters.assembly.spool import Entry, Spool
from epistore.converters.containers import compression, json_text
from epistore.converters.containers.tables import columnar
from epistore.converters.containers.tables.spreadsheet import read_csv
from epistore.converters.containers.tables.table_files import is_parquet, renamed
from epistore.converters.formats.gamepad import footage
from epistore.converters.formats.gamepad.controls import Controls, read_controls
from epistore.converters.formats.gamepad.files import LogFile
from epistore.converters.formats.gamepad.metadata import fps_of
from epistore.schemas.errors import DataError, UnrelatedFile
from epistore.schemas.source import Account, ScanContext

_FILE = "\0file"


class Block(NamedTuple):
    """Spooled rows of like logs. Buttons that are all 0 or 1 take a bit each."""

    spool: Spool
    buttons: Entry
    sticks: Entry
    fields: dict[tuple[str, str], Entry]


class Piece(NamedTuple):
    """One episode: `length` rows of a block from `first` on."""

    name: str
    block: Block
    first: int
    length: int
    game: str | None
    attributes: tuple[int, int]
    footage: footage.Footage | None
    task: str | None


@dataclass
class Parsed:
    pieces: list[Piece] = field(default_factory=list)
    account: Account = field(default_factory=Account)
    unrelated: list[DataError] = field(default_factory=list)


def parse(context: ScanContext, logs: Sequence[LogFile]) -> Parsed:
    parser = _Parser(context)
    if not parser.together(logs):
        groups: dict[Any, list[LogFile]] = {}
        for log in logs:
            groups.setdefault(_schema(log), []).append(log)
        for group in groups.values():
            if len(groups) == 1 or not parser.together(group):
                for log in group:
                    parser.alone(log)
    parser.result.pieces = [piece for log in logs for piece in parser.pieces.get(log.table, ())]
    return parser.result


def _schema(log: LogFile) -> Any:
    try:
        with columnar.translated_errors(), Path(log.table).open("rb") as file:
            return tuple(pl.read_parquet_schema(file).items()) if log.is_chunk else log.table
    except (DataError, OSError):
        return log.table


class _Parser:
    def __init__(self, context: ScanContext) -> None:
        self._recipe, self._spool, self.result = context.recipe, Spool(context.scratch), Parsed()
        self.pieces: dict[str, list[Piece]] = {}

    def together(self, logs: Sequence[LogFile]) -> bool:
        """False if they differ or any is bad, which reading them one by one then explains."""
        if len(logs) < 2 or self._recipe.columns or not all(log.is_chunk for log in logs):
            return False
        paths, account = [str(Path(log.table).absolute()) for log in logs], Account()
        try:
            with columnar.translated_errors():
                frame = pl.scan_parquet(
                    paths, glob=False, hive_partitioning=False, include_file_paths=_FILE
                ).collect()
            lengths = dict(frame[_FILE].rle().struct.unnest().select("value", "len").iter_rows())
            controls = read_controls(frame.drop(_FILE), self._recipe, account)
        except (DataError, OSError):
            return False
        if list(lengths) != paths:
            return False
        self.result.account.extend(account)
        block, first = self._spooled(controls), 0
        for log, length in zip(logs, lengths.values(), strict=True):
            self._guarded(log, controls, block, first, length)
            first += length
        return True

    def alone(self, log: LogFile) -> None:
        account = Account()
        try:
            frame = self._table(log, account)
            controls = read_controls(frame, self._recipe, account)
        except DataError as error:
            if isinstance(error, UnrelatedFile) and not log.is_chunk:
                self.result.unrelated.append(error.at(file=log.label))
            else:
                own = DataError(
                    error.cause, error.remedy, field=error.field, row=error.row, flags=error.flags
                )
                self._fail(log, own)
            return
        self.result.account.extend(account)
        self._guarded(log, controls, self._spooled(controls), 0, len(frame))

    def _table(self, log: LogFile, account: Account) -> pl.DataFrame:
        path = Path(log.table)
        if not path.exists():
            raise DataError("the chunk lacks this table.", "Fetch it again, or leave it out with --skip-bad.")
        data, given = compression.read_all(path), self._recipe.columns
        if not is_parquet(path, data):
            return read_csv(data, log.label, account, given, self._recipe.encoding)
        with columnar.translated_errors():
            return renamed(pl.read_parquet(data), given)

    def _spooled(self, controls: Controls) -> Block:
        put, buttons = self._spool.put, controls.buttons
        rows = (np.packbits(buttons, 0) if buttons.dtype == bool else buttons).T
        return Block(
            self._spool, put(rows), put(controls.sticks), {k: put(v) for k, v in controls.fields.items()}
        )

    def _guarded(self, log: LogFile, controls: Controls, block: Block, first: int, length: int) -> None:
        try:
            self.pieces[log.table] = list(self._pieces(log, controls, block, first, length))
        except DataError as error:
            self._fail(log, error)

    def _fail(self, log: LogFile, error: DataError) -> None:
        self.result.account.skip_or_raise(error.at(file=log.label), self._recipe)

    def _pieces(
        self, log: LogFile, controls: Controls, block: Block, first: int, length: int
    ) -> Iterator[Piece]:
        recipe, account = self._recipe, self.result.account
        metadata = json_text.read_object(Path(log.metadata)) if log.metadata else {}
        frames = None
        if recipe.needs(footage.FIELD):
            frames = footage.find_footage(log, metadata, controls.fields, length, recipe, account)
        else:
            account.left_out[footage.FIELD] = None
        if isinstance(size := metadata.get("chunk_size"), int) and size != length:
            account.warn("chunk_size", f"{log.label} has {length:,} rows, but its metadata says {size:,}.")
        fps = recipe.fps or fps_of(metadata, length) or (frames and frames.steps_a_second) or None
        games = None if controls.games is None else controls.games.slice(first, length)
        ids = None if controls.episodes is None else controls.episodes.slice(first, length)
        starts = _episode_starts(log, games, ids, account)
        for part, (start, stop) in enumerate(pairwise([*starts, length])):
            label = games[start] if games is not None and length else None
            own = next((str(game) for game in (label, metadata.get("game")) if game not in (None, "")), None)
            if recipe.game and own not in (None, recipe.game):
                account.note("--game replaces the game that the logs name.")
            name = log.name if len(starts) == 1 else f"{log.name}.{part}"
            attributes = self._spool.put_json(metadata | {"fps": fps, "table": log.label.rpartition("/")[2]})
            shifted = frames and frames._replace(start=frames.start + start)
            game, task = recipe.game or own, language(metadata)
            yield Piece(name, block, first + start, stop - start, game, attributes, shifted, task)


def _episode_starts(
    log: LogFile, games: pl.Series | None, ids: pl.Series | None, account: Account
) -> list[int]:
    """The first row, and each at which the game or the episode's id changes."""
    new_game, new_id = _changes(games), _changes(ids)
    if ids is not None and len(new_id) >= ids.n_unique() > 0:
        account.warn(
            "ambiguous", f"{log.label} returns to an earlier {ids.name}. Each stretch is an episode."
        )
    if set(new_game) - set(new_id):
        account.note("A new episode starts where the game changes.")
    return sorted({0, *new_game, *new_id})


def _changes(column: pl.Series | None) -> list[int]:
    if column is None:
        return []
    return (column.tail(-1).ne_missing(column.head(-1)).arg_true() + 1).to_list()
