"""Step logs as tables with a row for each step: CSV, TSV, parquet and Arrow."""

import re
from pathlib import Path

from epistore.converters.containers import compression
from epistore.schemas.source import ScanContext, Source

_SUFFIXES = (".csv", ".tsv", ".arrow", ".feather")
_NUMBER = re.compile(rb"[-+]?[\d.]+([eE][-+]?\d+)?")


def detect(path: Path) -> bool:
    if is_text_table(path):
        return True
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if not suffixes.isdisjoint(_SUFFIXES):
        return True
    return compression.head(path).startswith((compression.PARQUET, b"ARROW1"))


def is_text_table(path: Path) -> bool:
    """Whether a `.txt` file's rows have one number of cells, with a number among them, as prose has not."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return False
    lines = compression.head(path, 4096).splitlines()[2:-1]  # not a title, a header or a cut line
    rows = [re.split(rb"[,;\s]+", line.strip()) for line in lines if line.strip()]
    widths = {len(row) for row in rows}
    return len(widths) == 1 and widths != {1} and all(any(map(_NUMBER.fullmatch, row)) for row in rows)


def scan(path: Path, context: ScanContext) -> Source:
    from epistore.converters.formats.table import source  # polars is slow to import

    return source.scan(path, context)
