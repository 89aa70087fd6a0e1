"""`inspect --table`: the scores as a CSV or parquet file."""

import io
from collections.abc import Sequence
from pathlib import Path

from epistore.jobs.inspect.scores import Scores
from epistore.jobs.outputs import check_output, write_output
from epistore.schemas.errors import UsageError
from epistore.store.remote.location import Location

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"  # how a text starts that a spreadsheet would run


def check_table(file: Path, sources: Sequence[Location]) -> None:
    """Refuses a place for the table before any work is done."""
    check_output(file, sources)
    if file.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(
            "a table is written as CSV or parquet.", "End its name in .csv or .parquet.", file=file
        )


def write_table(file: Path, scores: Scores) -> None:
    """In a CSV file, an apostrophe goes before each text that looks like a formula."""
    import polars as pl

    columns = scores.columns()
    columns["findings"] = [",".join(kinds) or None for kinds in columns["findings"]]
    floats = dict.fromkeys(("return", "idle_share", "smoothness", "lag"), pl.Float64)
    texts = dict.fromkeys(("name", "task", "split", "findings"), pl.String)
    frame = pl.DataFrame(columns, schema_overrides={**floats, **texts, "success": pl.Boolean})
    content = io.BytesIO()
    if file.suffix.lower() == ".parquet":
        frame.write_parquet(content)
    else:
        frame.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1")).write_csv(content)
    write_output(file, content.getvalue())
