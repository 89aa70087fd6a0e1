"""Passing over rows in bounded memory."""

from collections.abc import Iterator

BLOCK_BYTES = 4 << 20


def blocks(start: int, stop: int, row_bytes: int, least: int = 1) -> Iterator[tuple[int, int]]:
    rows = max(least, min(1 << 18, BLOCK_BYTES // max(1, row_bytes)))
    for first in range(start, stop, rows):
        yield first, min(first + rows, stop)
