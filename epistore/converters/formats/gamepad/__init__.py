"""Gamepad logs: parquet or CSV tables with a row per frame, and NitroGen's folders and archives of them."""

from pathlib import Path

from epistore.converters.containers import archive
from epistore.converters.formats.gamepad.files import holds_chunks
from epistore.schemas.source import ScanContext, Source


def detect(path: Path) -> bool:
    if path.is_dir():
        return holds_chunks(path)
    return archive.is_tar(path)  # a lone table is sent here by the format `table`, which reads its columns


def scan(path: Path, context: ScanContext) -> Source:
    from epistore.converters.formats.gamepad import source

    return source.scan(path, context)
