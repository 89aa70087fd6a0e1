"""LeRobot datasets, v2.0, v2.1 and v3.0, and GR00T's variant of them."""

from pathlib import Path

from epistore.schemas.source import ScanContext, Source


def detect(path: Path) -> bool:
    return (path / "meta" / "info.json").is_file()


def scan(path: Path, context: ScanContext) -> Source:
    from epistore.converters.formats.lerobot import source

    return source.scan(path, context)
