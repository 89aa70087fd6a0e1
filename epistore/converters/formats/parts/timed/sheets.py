"""One file of a timed recording: its column of times, if it has one, and its other columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from epistore.converters.assembly.cameras.columns import is_picture_name
from epistore.converters.assembly.keys.spellings import in_words
from epistore.converters.assembly.tables import to_table
from epistore.converters.containers.budget import Budget
from epistore.converters.formats.parts.bundles import Part
from epistore.converters.formats.parts.columns import PartColumns
from epistore.converters.formats.parts.timed import clocks
from epistore.converters.formats.parts.timed.clocks import Times
from epistore.prep.alignment import SECOND
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.recipe import Recipe

_COUNTER = re.compile(
    r"(frame|step|seq|sample|row|image)(_?(id|index|idx|num|number|no|count))?|index|idx|id|.*header.seq"
)
_FRACTION = re.compile(r"nsecs?|nanosecs?")


@dataclass(eq=False)
class Sheet:
    """The columns of a file, by their names in it.

    Attributes:
        part: The file.
        length: Its rows.
        columns: All but the times.
        fields: The name that each column would have in a store.
        dimensions: The names within the columns that were gathered into vectors.
        stamps: The times as they are written, if it has any.
        stamps_name: The name of their column or file, which may tell their unit.
        units: Those that a row under its header gives, by column.
        attributes: Its single values, such as the task.
        unread: The faulty fields that it was read without, and their names in the file.
    """

    part: Part
    length: int
    columns: dict[str, Array] = field(default_factory=dict)
    fields: Mapping[str, str] = field(default_factory=dict)
    dimensions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    stamps: Array | None = None
    stamps_name: str = ""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    unread: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)

    @property
    def measurements(self) -> list[str]:
        """The columns of numbers that are neither counters nor further times."""
        numeric = [name for name, values in self.columns.items() if values.dtype != object]
        return [name for name in numeric if not is_counter(name) and not clocks.names_time(name)]

    @property
    def pictures(self) -> list[str]:
        """The file names, without folders, in its first column of them."""
        for values in self.columns.values():
            if is_picture_name(values.flat[0]):
                return [re.split(r"[/\\]", str(name).strip())[-1] for name in values.ravel()]
        return []

    def times(self, recipe: Recipe) -> Times:
        assert self.stamps is not None
        unit = self.units.get(self.stamps_name)
        try:
            if unit and not clocks.unit_in(unit):
                raise DataError(f"its times are in {unit}.", "Write them in s, ms, us or ns.")
            return clocks.read_times(self.stamps, unit or self.stamps_name, recipe.time_unit)
        except DataError as error:
            raise error.at(file=self.part.path, field=self.stamps_name) from None


def is_counter(name: str) -> bool:
    return bool(_COUNTER.fullmatch(in_words(name)))


def sheet_of(own: PartColumns, recipe: Recipe) -> Sheet:
    part = own.part
    if not own.lengths - {0}:
        raise DataError("the file has no rows.", "Record it again, or remove it.", file=part.path)
    try:
        table = to_table(own.columns, recipe, Budget(own.contents.size))
    except DataError as error:
        raise error.at(file=part.path) from None
    if not table.length or any(len(values) != table.length for values in table.arrays.values()):
        raise DataError("its arrays are empty, or differ in length.", "Save a file for each.", file=part.path)
    columns = {path: values for (_, path), values in table.arrays.items()}
    fields = {path: name for name, path in table.arrays}
    sheet = Sheet(part, table.length, columns, fields, own.contents.columns, attributes=table.attributes)
    sheet.units = own.contents.units
    if name := _time_column(columns, fields):
        sheet.stamps, sheet.stamps_name = columns.pop(name).reshape(-1), name
        fraction = next((other for other in columns if _FRACTION.fullmatch(_last_word(other))), None)
        if fraction and clocks.unit_in(name) == "s" and sheet.stamps.dtype.kind in "iu":  # as ROS has them
            sheet.stamps = sheet.stamps.astype(np.int64) * SECOND + columns.pop(fraction)
            sheet.stamps_name = fraction
    return sheet


def _last_word(name: str) -> str:
    return re.split(r"[\W_]", name.lower())[-1]


def _time_column(columns: Mapping[str, Array], fields: Mapping[str, str]) -> str | None:
    """The one that `--map` calls timestamp, or else the first that is named as a time and may be one."""
    with_units = []
    for name in sorted(columns, key=lambda own: fields[own] != "timestamp"):
        values = columns[name]
        if values.size != len(values) or not (fields[name] == "timestamp" or clocks.names_time(name)):
            continue
        if values.dtype.kind in "iuf" or clocks.is_date(values.flat[0]):
            return name
        if clocks.has_unit(values.flat[0]):
            with_units.append(name)
    return next(iter(with_units), None)
