"""The row of units that data loggers write under a table's header."""

import re

import polars as pl

from epistore.converters.containers.tables.table_files import Batch
from epistore.converters.formats.table import values

_SYMBOL = (
    r"[kcmuµμn]?(s|secs?|m|g|N|Nm|V|A|W|Pa|Hz|T|rad)|(milli|micro|nano)?seconds?|min|minutes?|h|hours?"
    r"|deg(rees?|C)?|radians?|met(er|re)s?|°C?|%|rpm|px|ticks?|counts?|bool"
)
_FACTOR = rf"({_SYMBOL})(\^?-?\d|[²³])?"
_UNIT = re.compile(rf"(1/)?{_FACTOR}([/*·. ]{_FACTOR})*")
_NO_UNIT = ("", "-")


def units_in(first: Batch) -> dict[str, str]:
    """By column. Empty unless the first row has only units, and some of them stand above numbers."""
    frame = first.frame
    if len(frame) < 2 or any(dtype != pl.String for dtype in frame.dtypes):
        return {}
    cells = {name: (cell or "").strip("[]() ") for name, cell in frame.row(0, named=True).items()}
    units = {name: cell for name, cell in cells.items() if cell not in _NO_UNIT}
    if not all(map(_UNIT.fullmatch, units.values())):
        return {}
    above_numbers = any(values.kind_of(frame[name][1:], first.decimal_mark) == "number" for name in units)
    return units if above_numbers else {}


def without_first_row(batch: Batch) -> Batch:
    lines = batch.lines
    return batch._replace(frame=batch.frame[1:], lines=(lambda: lines()[1:]) if lines else None)
