"""JSON Lines, a few megabytes at a time."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from epistore.converters.containers import compression, json_text
from epistore.converters.containers.budget import Budget

BATCH_BYTES = 1 << 22


class JsonLines:
    """The values of a file's lines, read anew for each pass. With `keep_going` a bad line is `Unfit`."""

    def __init__(self, path: Path, keep_going: bool) -> None:
        self._path = path
        self._keep_going = keep_going

    def start(self) -> list[Any] | None:
        """The first values, at least two. None if the file is not JSON Lines, or is small."""
        lines: list[str] = []
        pieces = self.pieces()
        for piece in pieces:
            lines += filter(str.strip, piece)
            if len(lines) > 1:
                break
        if len(lines) < 2 or next(pieces, None) is None or not json_text.is_whole(lines[0]):
            return None
        values: list[Any] = []
        for batch in self.batches():
            values += batch
            if len(values) > 1:
                break
        return values

    def __iter__(self) -> Iterator[Any]:
        for batch in self.batches():
            yield from batch

    def batches(self) -> Iterator[list[Any]]:
        number, row = 0, 0
        for lines in self.pieces():
            values = []
            for line in lines:
                number += 1
                if line and not line.isspace():
                    values.append(json_text.parse_line(line, number, row, self._keep_going))
                    row += 1
            if values:
                yield values

    def pieces(self) -> Iterator[list[str]]:
        """Lists of whole lines. Raises UnicodeDecodeError for bytes that are no text."""
        encoding = json.detect_encoding(compression.head(self._path))
        budget = Budget(self._path.stat().st_size)
        with compression.opened(self._path) as stream, io.TextIOWrapper(stream, encoding) as text:
            while piece := text.read(BATCH_BYTES):
                parts = [piece]
                budget.spend(len(piece))
                while not parts[-1].endswith("\n") and (rest := text.readline(BATCH_BYTES)):
                    budget.spend(len(rest))
                    parts.append(rest)
                yield "".join(parts).removesuffix("\n").split("\n")
