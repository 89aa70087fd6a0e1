"""A folder of parquet files, with the card by which `load_dataset` finds their kinds and splits."""

from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from epistore.converters.exports import flat_name
from epistore.converters.exports.hf.rows import Row
from epistore.schemas.errors import UsageError, missing_extra

CARD = "README.md"
SIGNATURE = "Tokenized conversations, written by `epistore export --to hf`."


class Tables(ExitStack):
    """A parquet file for each kind of row and each split, which is opened by its first rows."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        if find_spec("pyarrow") is None:
            raise UsageError(missing_extra("pyarrow", "arrow"))
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._writers: dict[tuple[str, str], Any] = {}

    def add(self, kind: str, split: str, rows: list[Row]) -> None:
        """Writes one row group."""
        import pyarrow as pa
        import pyarrow.parquet

        table = pa.Table.from_pylist(rows)
        if (kind, split) not in self._writers:
            path = self._folder / _name(kind, split)
            writer = pyarrow.parquet.ParquetWriter(path, table.schema, compression="zstd")
            self._writers[kind, split] = self.enter_context(writer)
        self._writers[kind, split].write_table(table)

    def finish(self, tokenizer: str) -> None:
        """Writes the card. Rows of one kind need no kind in their files' names, or in `load_dataset`."""
        self.close()
        kinds: dict[str, list[dict[str, str]]] = {kind: [] for kind, _ in self._writers}
        for kind, split in self._writers:
            path = self._folder / _name(kind, split)
            if len(kinds) == 1:
                path = path.rename(path.with_name(path.name.removeprefix(f"{kind}-")))
            kinds[kind].append({"split": split, "path": path.name})
        configs = [{"config_name": kind, "data_files": files} for kind, files in kinds.items()]
        card = f"---\n{yaml.safe_dump({'configs': configs})}---\n\n{SIGNATURE}\n\nTokenizer: `{tokenizer}`\n"
        (self._folder / CARD).write_text(card, encoding="utf-8")


def _name(kind: str, split: str) -> str:
    return f"{kind}-{flat_name(split, '_')}.parquet"
