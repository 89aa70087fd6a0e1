"""Parquet tables in the forms that LeRobot reads."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from epistore.schemas.fields import Array


def column_of(name: str, values: Array) -> pl.Series:
    """One value is a scalar, a vector a list of fixed size, and anything more nested lists."""
    if values.dtype == object:
        return pl.Series(name, values.tolist(), pl.String)
    values = values.astype(np.float32) if values.dtype == np.float16 else values
    column = pl.Series(name, values.ravel() if values.shape[1:] == (1,) else values)
    dtype: Any = pl.Series(values.ravel()[:1]).dtype
    for _ in values.shape[1:]:
        dtype = pl.List(dtype)
    return column.cast(dtype) if values.ndim > 2 else column


def image_column(name: str, files: Array) -> pl.Series:
    """Encoded images, as Hugging Face's datasets embeds them."""
    cells = pl.DataFrame([pl.Series("bytes", files.tolist(), pl.Binary)])
    return cells.with_columns(path=pl.lit(None, pl.String)).to_struct(name)


def save(frame: pl.DataFrame, path: Path, metadata: dict[str, str] | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.write_parquet(path, compression="snappy", metadata=metadata)


def save_labels(labels: list[str], kind: str, root: Path) -> None:
    """LeRobot reads these with pandas, and expects the text to be the index."""
    types = {f"{kind}_index": ("int64", "int64"), kind: ("unicode", "object")}
    columns = [
        {"name": n, "field_name": n, "pandas_type": p, "numpy_type": t, "metadata": None}
        for n, (p, t) in types.items()
    ]
    about = {"index_columns": [kind], "column_indexes": [], "columns": columns}
    frame = pl.DataFrame({f"{kind}_index": range(len(labels)), kind: labels})
    path = root / f"meta/{kind}s.parquet"
    save(frame, path, {"pandas": json.dumps(about)})
    # pyarrow ignores that metadata beside an Arrow schema, and polars cannot leave the schema out, so its
    # key is renamed. Another writer (pyarrow, arro3) would add over 30 MB to every install for this line.
    path.write_bytes(b"arrow_schema".join(path.read_bytes().rsplit(b"ARROW:schema", 1)))
