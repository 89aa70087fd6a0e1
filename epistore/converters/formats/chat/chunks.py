"""Rows that wait in the scratch folder for their turn to be tokenized."""

import pickle
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Self

from epistore.converters.containers.values import too_deep
from epistore.schemas.source import ScanContext


class Chunk(NamedTuple):
    """The file that holds some rows. Those for a user's processor may be any objects, and stay in memory."""

    content: Path | list[Any]

    @classmethod
    def of(cls, rows: list[Any], context: ScanContext) -> Self:
        if context.processors:
            return cls(rows)
        with tempfile.NamedTemporaryFile(suffix=".rows", dir=context.scratch, delete=False) as file:
            try:
                pickle.dump(rows, file)
            except RecursionError:
                raise too_deep() from None
        return cls(Path(file.name))

    def rows(self) -> list[Any]:
        if isinstance(self.content, list):
            return self.content
        return list(pickle.loads(self.content.read_bytes()))
