"""Step logs as JSON or JSON Lines."""

from pathlib import Path

from epistore.converters.assembly.logs.source import scan_value, without_collection
from epistore.converters.containers import compression, json_text
from epistore.schemas.source import ScanContext, Source


def detect(path: Path) -> bool:
    start = compression.head(path)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") and b"\0\0\0\0" not in start:
        return True  # the parser tells best what is wrong with it
    return json_text.decode(start, "ignore").lstrip().startswith(("[", "{"))


def scan(path: Path, context: ScanContext) -> Source:
    data = compression.read_all(path)
    with without_collection():
        return scan_value(json_text.parse(data, context.recipe.skip_bad), path, "json", len(data), context)
