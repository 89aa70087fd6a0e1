"""ROS bags and MCAP files: topics whose messages have their own times.

`recording.py` finds the messages, `topic_fields.py` says which topics become which fields, `reading.py`
makes streams of those with a `topic_reader.py` for each, and `scanning.py` has them aligned. Reading needs
the `ros` extra; detection does not.
"""

import re
from pathlib import Path

from epistore.converters.formats.bag.extra import absent_packages
from epistore.converters.formats.bag.folders import has_metadata, head_of, unlisted_parts
from epistore.schemas.errors import UsageError, missing_extra
from epistore.schemas.source import ScanContext, Source

_START = re.compile(rb"\x89MCAP|#ROSBAG V|SQLite format 3\0.*serialization_format", re.DOTALL)
_PACKED = (".db3.zstd", ".mcap.zstd")


def detect(path: Path) -> bool:
    if path.is_dir():
        return has_metadata(path) or bool(unlisted_parts(path))
    if path.suffix == ".db3" and path.with_suffix(".db3-wal").is_file():  # even its tables may be in the log
        return True
    return path.name.lower().endswith(_PACKED) or _START.match(head_of(path)) is not None


def scan(path: Path, context: ScanContext) -> Source:
    if absent := absent_packages():
        raise UsageError("this is a bag.", missing_extra(" ".join(absent), "ros"), file=path)
    from epistore.converters.formats.bag.scanning import scan_bag

    return scan_bag(path, context)
