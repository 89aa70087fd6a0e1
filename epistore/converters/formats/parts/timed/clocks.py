"""Times as files write them, in whole nanoseconds."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from epistore.converters.assembly.keys.spellings import in_words
from epistore.prep.alignment import SECOND
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Ints

_NANOSECONDS = {"s": SECOND, "ms": 1_000_000, "us": 1000, "ns": 1}
_UNIT_WORDS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[uµμ]s|usecs?|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanosecs?|nanoseconds?",
}
_ANY_UNIT = "|".join(_UNIT_WORDS.values())
_TIME_NAME = re.compile(
    rf"((.*_)?(time_?stamps?|stamps?|times?|datetime)|t|ts|pts|elapsed)(_(utc|unix|epoch|iso))?(_({_ANY_UNIT}))?"
    r"|secs?|seconds|millis|micros"
)
_DATE = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)[T _-]?(\d\d)[:_-]?(\d\d)[:_-]?(\d\d)(?:[.,_-](\d{1,9}))?"
    r" ?(?P<zone>Z|UTC|[+-]\d\d:?\d\d)?"
)
_TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d):([0-5]\d)(?:[.,](\d{1,9}))?")
_WITH_UNIT = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?) ?([a-zµμ]+)", re.IGNORECASE)
_EPOCH_SECONDS = (1e9, 4.1e9)  # the years 2001 to 2099
_DAY = 86_400 * SECOND
_LONGEST_USUAL_STEP = 60  # seconds


class Times(NamedTuple):
    """`reading` finishes the sentence "Its times are …"."""

    nanoseconds: Ints
    reading: str
    lacks_zone: bool = False  # true for dates with no time zone, which are read as UTC


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", "_", in_words(name)).strip("_")


def names_time(name: str) -> bool:
    """Whether a column is called `t`, `timestamp [ns]`, `header.stamp` or the like."""
    return bool(_TIME_NAME.fullmatch(_words(name)))


def unit_in(name: str) -> str | None:
    last = _words(name).rpartition("_")[2]
    return next((unit for unit, words in _UNIT_WORDS.items() if re.fullmatch(words, last)), None)


def read_times(values: Array, name: str, given_unit: str | None) -> Times:
    """Numbers or dates. The unit is that in `name`, that of a date in this century, or else `given_unit`."""
    if values.dtype == object:
        texts = values.tolist()
        if has_unit(texts[0]):
            return _with_units(texts)
        return _times_of_day(texts) if _TIME_OF_DAY.fullmatch(str(texts[0]).strip()) else _dates(texts)
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        raise DataError("the time is missing, or is no finite number.", "Mend or remove that row.", row=row)
    unit, reason = _unit(values, name, given_unit)
    return Times(_scaled(values, _NANOSECONDS[unit]), f"in {unit}{reason}")


def epoch_unit(values: Array) -> str | None:
    """The unit in which the values are dates of this century, a usual step apart."""
    middle, step = float(np.median(values)), _usual_step(values)
    for unit, size in _NANOSECONDS.items():
        is_date = _EPOCH_SECONDS[0] <= middle * size / SECOND <= _EPOCH_SECONDS[1]
        if is_date and step * size <= _LONGEST_USUAL_STEP * SECOND:
            return unit
    return None


def _unit(values: Array, name: str, given: str | None) -> tuple[str, str]:
    if unit := unit_in(name):
        return unit, ""
    if unit := epoch_unit(values):
        return unit, " since 1970"
    if given:
        return given, ""
    step = _usual_step(values)
    if 0 < step < 1:
        return "s", ", going by their steps (--time-unit names another unit)"
    likely = next((unit for unit, size in _NANOSECONDS.items() if step * size <= SECOND / 2), "ns")
    raise DataError(
        f"nothing tells the unit of its times, which are usually {step:g} apart.",
        "Give it with --time-unit, or end the name of the column or file in it, as in time_ms.",
        flags=["--time-unit", likely],
    )


def _usual_step(values: Array) -> float:
    steps = np.diff(np.unique(values))
    return float(np.median(steps)) if len(steps) else 0.0


def _scaled(values: Array, size: int) -> Ints:
    """Floats are rounded to the decimal that they can hold, so that 0.1 + 0.2 and 0.3 are one time."""
    largest = np.abs(values).max()
    if float(largest) * size >= 2**62 + 2**61:
        raise DataError(f"the time {largest} is too large for its unit.", "Check the unit, or mend the row.")
    if values.dtype.kind != "f":
        return values.astype(np.int64) * size
    resolution = max(float(np.spacing(largest)) * size, 1.0)
    if resolution > SECOND / 100:
        cause = (
            f"its times are {values.dtype}, which at their size is exact only to {resolution / SECOND:g} s."
        )
        raise DataError(cause, "Save them as float64 or as integers.")
    grain = min(10 ** math.ceil(math.log10(resolution)), size)
    fractions, wholes = np.modf(values.astype(np.float64))
    return wholes.astype(np.int64) * size + np.round(fractions * (size // grain)).astype(np.int64) * grain


def is_date(text: object) -> bool:
    return isinstance(text, str) and any(form.fullmatch(text.strip()) for form in (_DATE, _TIME_OF_DAY))


def has_unit(text: object) -> bool:
    return isinstance(text, str) and bool(_WITH_UNIT.fullmatch(text.strip()))


def _with_units(texts: Sequence[object]) -> Times:
    """Each cell may have a unit of its own, as in 900ms and 1s."""
    nanoseconds = np.empty(len(texts), np.int64)
    for row, text in enumerate(texts):
        match = _WITH_UNIT.fullmatch(str(text).strip())
        unit = unit_in(match[2]) if match else None
        if not (match and unit and abs(float(match[1])) * _NANOSECONDS[unit] < 2**62):
            cause = f"expected a time in s, ms, us or ns, such as 0.25 s, but found {text!r:.60}."
            raise DataError(cause, "Mend that row, or write the times as plain seconds.", row=row)
        nanoseconds[row] = round(Decimal(match[1]) * _NANOSECONDS[unit])
    return Times(nanoseconds, "in the units that they are written with")


def _times_of_day(texts: Sequence[object]) -> Times:
    """A step back by more than half a day is midnight."""
    nanoseconds = np.empty(len(texts), np.int64)
    for row, text in enumerate(texts):
        if not (match := _TIME_OF_DAY.fullmatch(str(text).strip())):
            cause = f"expected a time such as 12:00:00.25, but found {text!r:.60}."
            raise DataError(cause, "Mend or remove that row.", row=row)
        hours, minutes, seconds, fraction = match.groups("")
        whole = 3600 * int(hours) + 60 * int(minutes) + int(seconds)
        nanoseconds[row] = whole * SECOND + int(fraction.ljust(9, "0"))
    nanoseconds[1:] += np.cumsum(np.diff(nanoseconds) < -_DAY // 2) * _DAY
    return Times(nanoseconds, "times of day")


def _dates(texts: Sequence[object]) -> Times:
    nanoseconds, zones = [], set()
    for row, text in enumerate(texts):
        match = _DATE.fullmatch(str(text).strip())
        try:
            if match is None:
                raise ValueError
            nanoseconds.append(np.int64(_since_1970(match)))
        except (ValueError, OverflowError):
            cause = f"expected a time such as 2024-05-01T12:00:00.25Z, but found {text!r:.60}."
            raise DataError(cause, "Mend or remove that row.", row=row) from None
        zones.add(match["zone"])
    if None in zones:
        return Times(np.array(nanoseconds), "dates with no time zone", lacks_zone=True)
    return Times(np.array(nanoseconds), "dates")


def _since_1970(date: re.Match[str]) -> int:
    year, month, day, hour, minute, second, fraction, zone = date.groups("")
    seconds = int(np.datetime64(f"{year}-{month}-{day}T{hour}:{minute}:{second}").astype(np.int64))
    if zone.startswith(("+", "-")):
        offset = 3600 * int(zone[1:3]) + 60 * int(zone[-2:])
        seconds += -offset if zone[0] == "+" else offset
    return seconds * SECOND + int(fraction.ljust(9, "0"))


def times_in_names(names: Sequence[str], given_unit: str | None) -> Times | None:
    """The times of pictures such as `1700000000.25.png` or `wrist_250ms.jpg`. None if they only count."""
    stems = [name.rpartition(".")[0] for name in names]
    numbers = [re.search(r"(\d{10})[_-](\d{9})$|(\d+)(?:\.(\d+))?_?([mun]?s)?\D*$", stem) for stem in stems]
    dates = [match[0] for stem in stems if (match := re.search(rf"(?<!\d)(?=20){_DATE.pattern}(?!\d)", stem))]
    if len(set(dates)) == len(stems):
        return _dates(dates)
    found = [match for match in numbers if match]
    if len(found) < len(stems) or max(len(match[0]) for match in found) > 40:
        return None
    if all(match[1] for match in found):
        return read_times(np.array([int(match[1] + match[2]) for match in found]), "ns", None)
    if not all(match[3] and int(match[3]) < 2**63 for match in found):
        return None
    has_fractions = any(match[4] for match in found)
    values = np.array([float(f"{own[3]}.{own[4] or 0}") if has_fractions else int(own[3]) for own in found])
    unit = found[0][5] or ""
    if unit or has_fractions or epoch_unit(values) or (given_unit and _usual_step(values) > 1):
        return read_times(values, unit, given_unit)
    return None
