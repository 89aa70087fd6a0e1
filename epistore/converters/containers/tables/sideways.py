"""CSV on its side, as `writerows([states, actions])` saves it: a row for each array, a column a step."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain

from epistore.schemas.source import Account

_FEWEST_STEPS = 32
_MOST_ARRAYS = 8
_MANY_LISTS = re.compile(rf'("?\[[^][]*\]"?,){{{_FEWEST_STEPS}}}')


def upright(stretches: Iterator[str], account: Account) -> Iterator[str]:
    """The text of a table, turned if it has a few long rows that start with lists of unlike lengths."""
    head = next(stretches)
    if not _MANY_LISTS.match(head):
        return chain([head], stretches)
    text = "".join([head, *stretches])
    try:
        rows = [row for row in csv.reader(io.StringIO(text)) if row]
    except csv.Error:
        return iter([text])  # its reader tells the line
    widths = {len(re.findall(r"[^][,\s]+", row[0])) for row in rows}
    if len(rows) > _MOST_ARRAYS or len(widths) == 1 or len(set(map(len, rows))) > 1:
        return iter([text])
    account.note(f"The table lies on its side: each of its {len(rows)} rows is read as a column.")
    turned = io.StringIO()
    for step in zip(*rows, strict=True):
        csv.writer(turned, lineterminator="\n").writerow(cell.replace("\n", " ") for cell in step)
    return iter([turned.getvalue()])
