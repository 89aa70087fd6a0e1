"""Gamepad logs: parquet or CSV tables with a row per frame, and NitroGen's folders and archives of them."""

from pathlib import Path

from epistore.converters.containers import archive, compression
from epistore.converters.formats.gamepad.files import holds_chunks
from epistore.schemas.source import ScanContext, Source


def detect(path: Path) -> bool:
    if path.is_dir():
        return holds_chunks(path)
    is_table = any(suffix.lower() in (".csv", ".tsv") for suffix in path.suffixes[-2:])
    return is_table or compression.head(path, 4) == b"PAR1" or archive.is_tar(path)


def scan(path: Path, context: ScanContext) -> Source:
    from epistore.converters.formats.gamepad import source

    return source.scan(path, context)
