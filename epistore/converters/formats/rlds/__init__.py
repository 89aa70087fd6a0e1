"""RLDS, as tensorflow-datasets writes it: `features.json`, `dataset_info.json` and shards of episodes."""

from pathlib import Path

from epistore.converters.formats.rlds.scanning import scan
from epistore.schemas.limits import MAX_METADATA_BYTES

__all__ = ["detect", "scan"]


def detect(path: Path) -> bool:
    """Either file will do, so that the lack of the other is reported."""
    has_features = _mentions(path / "features.json", b"featuresDict", b"tensorflow_datasets")
    return has_features or _mentions(path / "dataset_info.json", b'"shardLengths"')


def _mentions(path: Path, *words: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        text = file.read(MAX_METADATA_BYTES).replace(b"\0", b"")  # UTF-16 too
    return any(word in text for word in words)
