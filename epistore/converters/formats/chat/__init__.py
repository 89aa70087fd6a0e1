"""Conversations, preference pairs and RL prompts, as JSON Lines, JSON, parquet or CSV."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from epistore.converters.formats import iterable
from epistore.converters.formats.chat import files, unnamed
from epistore.converters.formats.chat.source import scan_rows
from epistore.prep.chat.calls import is_table, without_absent_keys
from epistore.schemas.errors import DataError
from epistore.schemas.source import Account, ScanContext, Source

detect = files.detect


def scan(path: Path, context: ScanContext) -> Source:
    tasks = context.recipe.tasks.items()
    task = next((name for name, own in tasks if str(path.resolve()) in own.files), None)
    account = Account()
    rows = files.read(path, account, context.recipe.encoding)
    return scan_rows(rows, str(path), task, context, account)


def scan_refused(path: Path, context: ScanContext, error: DataError) -> Source:
    """Reads a file whose columns only `--map` shows to be a conversation's, or else raises `error`."""
    rows = unnamed.first_rows(path, context.recipe)
    if unnamed.are_named_by_map(rows, context.recipe):
        return scan(path, context)
    unnamed.advise(error, rows, context.recipe)
    raise error


def scan_items(items: Iterable[Any], context: ScanContext) -> Source:
    rows = map(without_absent_keys, items) if is_table(items) else items
    return scan_rows(((row, 0) for row in rows), iterable.LABEL, None, context, Account())
