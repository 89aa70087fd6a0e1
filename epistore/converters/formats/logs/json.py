"""Step logs as JSON or JSON Lines."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from epistore.converters.assembly.logs.source import scan_log, scan_stream, scan_value, without_collection
from epistore.converters.assembly.logs.streams import NotStreamable
from epistore.converters.containers import compression, json_text
from epistore.converters.containers.json_lines import JsonLines
from epistore.converters.containers.pickles.loading import warn_of_unread
from epistore.converters.formats.logs import rllib
from epistore.converters.registry import JSON
from epistore.schemas.source import ScanContext, Source


def detect(path: Path) -> bool:
    start = compression.head(path)
    if path.suffix.lower() in JSON and b"\0\0\0\0" not in start:
        return True  # the parser tells best what is wrong with it
    return json_text.decode(start, "ignore").lstrip().startswith(("[", "{"))


def scan(path: Path, context: ScanContext) -> Source:
    with without_collection():
        with contextlib.suppress(NotStreamable, UnicodeDecodeError):
            return _scan_lines(path, context)
        return _scan_whole(path, context)


def _scan_lines(path: Path, context: ScanContext) -> Source:
    lines = JsonLines(path, context.recipe.skip_bad)
    start = lines.start()
    if start is None:
        raise NotStreamable
    if rllib.is_batch(start[0]) and not context.recipe.root:
        return _scan_batches(lines, path, context)
    return scan_stream(start, lines, path, "json", context)


def _scan_whole(path: Path, context: ScanContext) -> Source:
    data = compression.read_all(path)
    value = json_text.parse(data, context.recipe.skip_bad)
    lines = value if isinstance(value, list) else [value]
    if lines and rllib.is_batch(lines[0]) and not context.recipe.root:
        return _scan_batches(lines, path, context)
    return scan_value(value, path, "json", len(data), context)


def _scan_batches(batches: Iterable[Any], path: Path, context: ScanContext) -> Source:
    unread: set[str] = set()
    source = scan_log(rllib.log_of(batches, unread), path, "json", None, context)
    warn_of_unread(unread, path, source.account)
    return source
