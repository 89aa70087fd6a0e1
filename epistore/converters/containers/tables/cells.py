"""The text cells of a CSV column as numbers, or lists of them."""

import polars as pl

TRUTHS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "yes"), "1"),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "no"), "0"),
}
_LIST = r"^(\[.*\]|\(.*\S[,;\s].*\))$"  # (0.5) is none, but an accountant's negative number


class Rounded(ValueError):
    """A column has an integer that no type holds together with its other numbers."""


def typed(column: pl.Series, mark: str) -> pl.Series:
    """A column as the first type that holds every cell, or else as text. `mark` is the decimal mark."""
    between = rf"[\s'\u2019{',' if mark == '.' else '.'}]"
    if (grouped := column.str.contains(rf"^[-+−]?[1-9]\d{{0,2}}({between}\d{{3}})+([{mark}]\d*)?$")).any():
        column = column.str.replace_all(between, "").zip_with(grouped.fill_null(False), column)
    if (numbers := _numbers(column)) is not None:
        return numbers
    if column.str.contains(_LIST).all():  # as pandas writes them
        lists = _lists(column)
        return column if lists is None else lists
    numbers = _numbers(respelled(column))
    return column if numbers is None else numbers


def first_non_number(column: pl.Series) -> int:
    """The row that kept a column from being numbers, or lists of them, going by what most cells are."""
    is_number = respelled(column).cast(pl.Float64, strict=False).is_not_null()
    items = _items(column).cast(pl.List(pl.Float64), strict=False)
    is_list = column.str.contains(_LIST) & (items.list.drop_nulls().list.len() == items.list.len())
    fits = is_list if is_list.sum() > is_number.sum() else is_number
    return (~fits).arg_max() or 0


def _numbers(cells: pl.Series) -> pl.Series | None:
    for dtype in (pl.Int64, pl.UInt64, pl.Float64):
        if (values := cells.cast(dtype, strict=False)).null_count() == cells.null_count():
            if dtype == pl.Float64 and (integer := _first_rounded(cells, values)):
                raise Rounded(f"the integer {integer:.40} would be rounded as a float")
            return values
    return None


def _lists(cells: pl.Series) -> pl.Series | None:
    """Lists are of floats, unless that would round an integer."""
    items = _items(cells)
    if (numbers := _numbers(flat := items.explode())) is None:
        return None
    needs_integers = _first_rounded(flat, numbers.cast(pl.Float64)) is not None
    return items.cast(pl.List(numbers.dtype if needs_integers else pl.Float64))


def _first_rounded(cells: pl.Series, floats: pl.Series) -> str | None:
    large = cells.filter(floats.is_finite() & (floats.abs() >= 2.0**53))
    integers = large.str.extract(r"^[-+]?0*(\d+)$").drop_nulls()
    return next((digits for digits in integers if int(digits) != float(digits)), None)


def _items(cells: pl.Series) -> pl.Series:
    inner = cells.str.replace_all("−", "-", literal=True).str.strip_chars("[]() ")
    return inner.str.replace_all(r"\s*[,;]\s*|\s+", " ").str.split(" ")


def respelled(cells: pl.Series) -> pl.Series:
    """With plain minus signs, decimal points, and digits for true and false."""
    cells = cells.str.replace_all("−", "-", literal=True).str.to_lowercase().replace(TRUTHS)
    return cells.str.replace(r"^([-+]?\d*),(\d+([eE].*)?)$", "$1.$2")
