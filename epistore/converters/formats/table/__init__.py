"""Step logs as tables with a row for each step: CSV, TSV, parquet and Arrow."""

from pathlib import Path

from epistore.converters.containers import compression
from epistore.schemas.source import ScanContext, Source

_TEXT = (".csv", ".tsv")
_ARROW = (".arrow", ".feather")


def detect(path: Path) -> bool:
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    return not suffixes.isdisjoint(_TEXT + _ARROW) or compression.head(path).startswith((b"PAR1", b"ARROW1"))


def scan(path: Path, context: ScanContext) -> Source:
    from epistore.converters.formats.table import source  # polars is slow to import

    return source.scan(path, context)
