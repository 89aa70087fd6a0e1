"""Keeping the statistics files of a dataset up to date.

Files are compared by content, since a checkout gives them new times. The cache folder remembers what each
store and request gave. Without that record the statistics are fitted again, and only changed files written.
"""

import contextlib
from pathlib import Path

import msgspec
import xxhash

from epistore.jobs.convert.reuse.freshness import store_id
from epistore.jobs.fit_norm import fit_norm
from epistore.jobs.outputs import write_output
from epistore.schemas.chunking import Pooling
from epistore.schemas.errors import EpistoreError, UsageError
from epistore.schemas.progress import Progress
from epistore.schemas.run_reports import StatisticsResult
from epistore.schemas.version import __version__
from epistore.store.remote.cache import cache_folder
from epistore.store.remote.location import resolved
from epistore.store.writing.temporary import temporary_folder


class Export(msgspec.Struct, frozen=True, kw_only=True, rename={"trainer": "for"}):
    """A table of `stats`. Its keys are the arguments of `fit_norm`."""

    output: str = ""
    trainer: str = "native"
    convention: str | None = None
    split: str | None = None
    mode: str | None = None
    name: str | None = None
    image_stats: bool = False
    obs_keys: str | list[str] | None = None
    state_keys: str | list[str] | None = None
    leave_alone: str | int | list[int] | None = None
    horizon: int | None = None
    delta: str | int | list[int] | None = None
    pooling: Pooling | None = None
    obs_horizon: int | None = None
    action_horizon: int | None = None


class _Record(msgspec.Struct):
    """What a fit gave: the digest of each file, by name."""

    digests: dict[str, str]
    warnings: list[str]


class Exporter:
    """Exports the statistics of one run, in which no file may be written for two requests."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._taken: set[Path] = set()

    def update(self, store: str, export: Export, workers: int | None) -> StatisticsResult:
        folder, memo = Path(export.output).parent, _memo_file(store, export)
        record = _recalled(memo)
        contents: dict[str, bytes] = {}
        if record is None or _outdated(folder, record):
            contents, record = self._fit(store, export, workers)
            with contextlib.suppress(EpistoreError, OSError):  # the record only saves time
                write_output(memo, msgspec.json.encode(record))
        files = [folder / name for name in record.digests]
        self._take(files)
        outdated = _outdated(folder, record)
        for name in outdated:
            write_output(folder / name, contents[name])
        names = [str(file) for file in files]
        return StatisticsResult(
            export.trainer, names, "written" if outdated else "up_to_date", record.warnings
        )

    def _fit(self, store: str, export: Export, workers: int | None) -> tuple[dict[str, bytes], _Record]:
        arguments = msgspec.structs.asdict(export)
        with temporary_folder() as folder:
            arguments["output"] = folder / Path(export.output).name
            fitted = fit_norm(store, **arguments, workers=workers, progress=self._progress)
            contents = {file.name: file.read_bytes() for file in fitted.written}
        digests = {name: xxhash.xxh3_128_hexdigest(data) for name, data in contents.items()}
        return contents, _Record(digests, fitted.warnings)

    def _take(self, files: list[Path]) -> None:
        """Some trainers need further files beside the output, which are known only after the fit."""
        for file in files:
            if file.resolve() in self._taken:
                raise UsageError(
                    "other statistics go to this file too.", "Give each its own folder.", file=file
                )
        self._taken.update(file.resolve() for file in files)


def _memo_file(store: str, export: Export) -> Path:
    place = resolved(store)
    request = msgspec.structs.replace(export, output=Path(export.output).name)
    key = ascii((__version__, store_id(place), place.name, request))
    return cache_folder() / "epistore-statistics" / f"{xxhash.xxh3_128_hexdigest(key.encode())}.json"


def _recalled(memo: Path) -> _Record | None:
    try:
        return msgspec.json.decode(memo.read_bytes(), type=_Record)
    except (OSError, msgspec.DecodeError):
        return None


def _outdated(folder: Path, record: _Record) -> list[str]:
    return [name for name, digest in record.digests.items() if _digest(folder / name) != digest]


def _digest(file: Path) -> str | None:
    return xxhash.xxh3_128_hexdigest(file.read_bytes()) if file.is_file() else None
