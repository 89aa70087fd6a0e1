"""Passing over rows in bounded memory."""

from collections.abc import Iterator

from epistore.schemas.fields import Array
from epistore.schemas.source import Source

BLOCK_BYTES = 4 << 20


def blocks(start: int, stop: int, row_bytes: int, least: int = 1) -> Iterator[tuple[int, int]]:
    rows = max(least, min(1 << 18, BLOCK_BYTES // max(1, row_bytes)))
    for first in range(start, stop, rows):
        yield first, min(first + rows, stop)


def read_blocks(source: Source, name: str) -> Iterator[tuple[int, Array]]:
    """All rows of one field, a block at a time, each with the number of its first row."""
    for start, stop in blocks(0, source.episodes.steps, source.fields[name].row_bytes):
        yield start, source.read([name], start, stop)[name]
