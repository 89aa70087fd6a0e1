"""Cheap signs that a part has times, so that other recordings are not read twice."""

import re

from epistore.converters.assembly.cameras.clips import PictureFiles
from epistore.converters.containers import compression
from epistore.converters.formats.parts import names, reading
from epistore.converters.formats.parts.bundles import Part
from epistore.converters.formats.parts.timed import clocks
from epistore.converters.registry import JSON
from epistore.schemas.errors import DataError

_TIME_NAME = re.compile(rb"(?i)time|stamp|elapsed|millis|micros|(?<![a-z])(p?ts|t|secs?|seconds)(?![a-z])")
_SINCE_1970 = re.compile(rb"\d{10}|[\d.]+e\+(09|12|15|18)")


def may_have_times(part: Part) -> bool:
    """By its name, its pictures' names, its keys or its first lines."""
    try:
        if isinstance(part.clip, PictureFiles):
            return clocks.times_in_names(part.clip.names[:8], None) is not None
        return part.only_times or (part.is_data and _is_timed_file(part))
    except (DataError, OSError):
        return False


def _is_timed_file(part: Part) -> bool:
    suffix = names.stem_and_suffix(part.path)[1]
    if names.names_times(part.key) or suffix == ".parquet":
        return True
    if part.path.suffix == ".npz":
        return any(clocks.names_time(key.removesuffix(".npy")) for key in compression.zip_members(part.path))
    if suffix not in (*reading.TABLES, *JSON, *reading.TEXT):
        return False
    head = compression.head(part.path)
    return bool(_TIME_NAME.search(head) or _SINCE_1970.match(head))
