"""The ways in which files hold times: as a column with or without a name, or as a list for another part."""

import contextlib
import re
from dataclasses import replace

import msgspec
import numpy as np

from epistore.converters.assembly.cameras.columns import is_picture_name
from epistore.converters.containers import compression, json_text
from epistore.converters.formats.parts import names, reading
from epistore.converters.formats.parts.bundles import Part
from epistore.converters.formats.parts.columns import PartColumns, read_part
from epistore.converters.formats.parts.timed import clocks, pairing
from epistore.converters.formats.parts.timed.sheets import Sheet, is_counter, sheet_of
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account


def read_sheets(part: Part, recipe: Recipe, without: tuple[str, ...] = ()) -> list[Sheet]:
    """One sheet, unless the file lists the times of several parts."""
    is_text = names.stem_and_suffix(part.path)[1] in (*reading.TEXT, ".csv", ".tsv")
    may_be_list = names.names_times(part.key) or part.path.suffix in reading.TEXT
    if is_text and may_be_list and (listed := _listed_times(part)):
        return [listed]
    recipe = msgspec.structs.replace(recipe, keep=(), drop=without)  # which may not leave out the times
    own = read_part(part, recipe)
    if names.names_times(part.key) and (lists := _lists_in(own)):
        return lists
    if is_text and own.is_bare:
        own = _with_time_column(own)
    return [sheet_of(own, recipe)]


def read_around(fault: DataError, part: Part, recipe: Recipe) -> tuple[list[Sheet], list[DataError]]:
    """A table without its faulty fields, and the faults of those that are needed.

    The rest still tells whether the table is a stream, so that a bad cell is not taken for lost frames.
    """
    if names.stem_and_suffix(part.path)[1] not in reading.TABLES or not fault.field:
        return [], [fault]
    from epistore.converters.formats.table.reading import TableReader

    faults, without, latest = [], [], fault
    with contextlib.suppress(DataError):
        fields = TableReader(part.path, recipe, Account()).fields
        for _ in fields:
            holders = [name for name, own in fields.items() if latest.field in (own.path, *own.columns)]
            if not holders or holders[0] in without:
                break
            without.append(holders[0])
            if recipe.needs(holders[0], fields[holders[0]].path):
                faults.append(_without_drop(latest) if _is_of_times(latest, holders[0]) else latest)
            try:
                sheets = read_sheets(part, recipe, tuple(without))
                unread = {name: fields[name].path for name in without}
                return [replace(sheet, unread=unread) for sheet in sheets], faults
            except DataError as error:
                latest = error
    return [], faults or [latest]


def _is_of_times(fault: DataError, field: str) -> bool:
    return field == "timestamp" or _is_plain_time(fault.field or "")


def _without_drop(fault: DataError) -> DataError:
    """A stream cannot do without its times, so `--drop` is no remedy."""
    fault.remedy, fault.flags = "Mend the time, or leave the episode out with --skip-bad.", ["--skip-bad"]
    return fault


def _lists_in(own: PartColumns) -> list[Sheet]:
    """A bare array of times, or `timestamps.json` or the like with an entry for each camera."""
    part = own.part
    if not own.is_bare and (pairing.subject_of(part.key) or any(map(_is_plain_time, own.columns))):
        return []
    lists: dict[str, Array] = {}
    for name, value in own.columns.items():
        try:
            values = np.asarray(value)
        except ValueError:  # ragged
            return []
        if inner := own.contents.columns.get(name):
            lists |= dict(zip(inner, values.T, strict=True))
        elif not is_counter(name):
            lists[name] = values.ravel() if values.shape[1:] == (1,) else values
    if not all(times.ndim == 1 and times.dtype.kind in "iuf" and len(times) for times in lists.values()):
        return []
    return [
        Sheet(
            part if own.is_bare else replace(part, key=name),
            len(values),
            stamps=values,
            stamps_name=name if clocks.unit_in(name) else part.key,
        )
        for name, values in lists.items()
    ]


def _is_plain_time(name: str) -> bool:
    return clocks.names_time(name) and (len(name) < 3 or not pairing.subject_of(name))


def _with_time_column(own: PartColumns) -> PartColumns:
    """Rows of numbers begin with their time if a comment above says so, or if that is a date."""
    ((key, values),) = own.columns.items()
    if values.ndim != 2:
        return own
    header = _commented_header(own.part, values.shape[1])
    if not (clocks.names_time(header[0]) if header else clocks.epoch_unit(values[:, 0])):
        return own
    columns = {header[0] if header else "timestamp": values[:, 0], key: values[:, 1:]}
    contents = own.contents._replace(columns={key: header[1:]} if header else {})
    return replace(own, columns=columns, contents=contents, is_bare=False)


def _commented_header(part: Part, width: int) -> list[str]:
    """As `numpy.savetxt` and the TUM datasets write it."""
    comments = re.findall(r"(?m)^#(.*)", json_text.start_of(part.path))
    if not comments:
        return []
    cells = [cell.strip() for cell in re.split(r"[,;\t]", comments[-1])]
    cells = cells if len(cells) > 1 else comments[-1].split()
    return cells if len(cells) == width else []


def _listed_times(part: Part) -> Sheet | None:
    """A time on each line, perhaps after a frame's number or beside its file. None for other tables."""
    text = json_text.decode(compression.read_all(part.path))
    lines = [line.strip() for line in reading.data_lines(text)]
    name = part.key
    if re.search(r"# time(code|stamp) format v2", text):  # of mkvmerge and libcamera
        name += "_ms"
    if lines and clocks.names_time(lines[0]) and not re.search(r"[,;\t]|\w \w+ ", lines[0]):
        header = lines.pop(0)
        name = header if clocks.unit_in(header) else name
    is_named = names.names_times(part.key)
    if is_named and lines and clocks.is_date(lines[0]):
        return Sheet(part, len(lines), stamps=np.array(lines, object), stamps_name=name)
    rows = [re.split(r"[,;\s]+", line) for line in lines]
    if len({len(row) for row in rows}) != 1:
        return None
    sheet, numbers = Sheet(part, len(rows), stamps_name=name), []
    for cells in zip(*rows, strict=True):
        if is_picture_name(cells[0]):
            sheet.columns["file"] = np.array(cells, object)
            continue
        try:
            numbers.append(np.array(cells, np.int64 if all(map(str.isdigit, cells)) else np.float64))
        except (ValueError, OverflowError):
            return None
    if len(numbers) == 2 and (np.diff(numbers[0]) == 1).all():
        del numbers[0]
    if len(numbers) != 1 or not (is_named or sheet.columns):
        return None
    sheet.stamps = numbers[0]
    return sheet
