"""Conversations, preference pairs and RL prompts, as JSON Lines, JSON or parquet."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from epistore.converters.formats import iterable
from epistore.converters.formats.chat import files
from epistore.converters.formats.chat.source import scan_rows
from epistore.schemas.source import ScanContext, Source

detect = files.detect


def scan(path: Path, context: ScanContext) -> Source:
    tasks = context.recipe.tasks.items()
    task = next((name for name, own in tasks if str(path.resolve()) in own.files), None)
    return scan_rows(lambda: files.read(path), str(path), task, context)


def scan_items(items: Iterable[Any], context: ScanContext) -> Source:
    return scan_rows(lambda: files.Rows(list(items)), iterable.LABEL, None, context)
