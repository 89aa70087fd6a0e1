"""Folders whose files are one recording."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from epistore.converters.formats.bag.extra import absent_packages
from epistore.schemas.errors import DataError
from epistore.schemas.wording import natural_key

_ROS2_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")  # a file is removed once it is packed
_ROS1_PART = re.compile(r"(.*?)(\d{4}(?:-\d\d){5})?_(\d+)\.bag(?:\.active)?")
_SEAM = 50_000_000  # nanoseconds: far less than it takes to start a recorder again
_MCAP_END = b"\x89MCAP0\r\n"
_HEAD_BYTES = 1 << 16


def head_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def has_metadata(folder: Path) -> bool:
    metadata = folder / "metadata.yaml"
    return metadata.is_file() and b"rosbag2_bagfile_information" in head_of(metadata)


def unlisted_parts(folder: Path) -> list[Path]:
    """The files of a split recording without metadata.yaml, in order. Empty for any other folder."""
    parts = _ros2_parts(folder) or _ros1_parts(folder)
    return parts if len(parts) > 1 else []


def _ros2_parts(folder: Path) -> list[Path]:
    """A recorder names its files after the folder, and writes metadata.yaml only if it ends well.

    MCAP files that were all finished may as well be episodes, and so they are not taken for one recording.
    """
    name = folder.resolve().name
    parts: list[Path] = []
    while True:
        candidates = (folder / f"{name}_{len(parts)}{suffix}" for suffix in _ROS2_SUFFIXES)
        if (part := next(filter(os.path.isfile, candidates), None)) is None:
            break
        parts.append(part)
    if not parts or _is_finished_mcap(parts[-1]):
        return []
    stems = {part.name.removesuffix(".zstd") for part in parts}
    others = [file for file in _bags_in(folder) if file.name.removesuffix(".zstd") not in stems]
    return [] if others else parts


def _is_finished_mcap(file: Path) -> bool:
    if file.suffix != ".mcap":
        return file.name.endswith(".mcap.zstd")
    with file.open("rb") as stream:
        stream.seek(max(len(_MCAP_END), file.stat().st_size - len(_MCAP_END)))
        return stream.read() == _MCAP_END


def _ros1_parts(folder: Path) -> list[Path]:
    """`rosbag record --split` numbers its files from 0, and unless it is given a name, dates each."""
    if next(folder.glob("*_0.bag"), None) is None:
        return []
    parts, prefixes = sorted(_bags_in(folder), key=lambda file: natural_key(file.name)), set()
    for number, part in enumerate(parts):
        match = _ROS1_PART.fullmatch(part.name)
        if match is None or int(match[3]) != number or part.parent != folder:
            return []
        prefixes.add((match[1], match[2] is not None))
    if len(prefixes) > 1 or len(parts) < 2:
        return []
    _, is_dated = prefixes.pop()
    return parts if is_dated or _adjoin(parts) else []


def _adjoin(parts: Sequence[Path]) -> bool:
    """Episodes are numbered as the parts of one recording are, so only their times tell them apart."""
    if absent_packages():
        return False
    from epistore.converters.containers.bags.ros1 import Ros1File

    end = None
    for part in parts:
        try:
            with contextlib.closing(Ros1File(part)) as file:
                times = file.index().entries["time"]
        except (DataError, OSError):  # the scan of that file will tell
            return False
        if not len(times) or (end is not None and not 0 <= int(times.min()) - end < _SEAM):
            return False
        end = int(times.max())
    return True


def _bags_in(folder: Path) -> list[Path]:
    """At any depth, since none may be passed over."""
    suffixes = (*_ROS2_SUFFIXES, ".bag", ".bag.active")
    return [file for file in folder.rglob("[!.]*") if file.name.endswith(suffixes)]
