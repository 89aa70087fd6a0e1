"""How names, lists and sizes are put into messages."""

import difflib
import re
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Text with its control and invisible characters spelled out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts `part_2` before `part_10`."""
    parts = re.split(r"([0-9]{1,30})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def listing(names: Iterable[object], most: int = 6, empty: str = "none") -> str:
    """`a, b, c and 4 more`, or `empty` if there are no names."""
    items = [str(name) for name in names]
    if len(items) > most + 1:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return ", ".join(items) or empty


def plural(number: int, noun: str) -> str:
    return noun if number == 1 else f"{noun}s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {plural(number, noun)}"


def byte_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def choices(name: str, known: Sequence[str]) -> str:
    """The remedy for a name that is not among `known`: the nearest one, then the rest."""
    if not known:
        return "There are none."
    nearest = [k for k in known if name.lower() in (k.lower(), k.lower().rpartition("/")[2])]
    nearest = nearest or difflib.get_close_matches(name, known, n=1, cutoff=0.5)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}Known: {listing(known, 20)}."
