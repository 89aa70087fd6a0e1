"""RLDS, as tensorflow-datasets writes it: `features.json`, `dataset_info.json` and shards of episodes."""

from pathlib import Path

from epistore.converters.formats.rlds.scanning import scan
from epistore.schemas.limits import MAX_METADATA_BYTES

__all__ = ["detect", "scan"]


def detect(path: Path) -> bool:
    if not (path / "features.json").is_file():
        return False
    with (path / "features.json").open("rb") as file:
        text = file.read(MAX_METADATA_BYTES).replace(b"\0", b"")  # UTF-16 too
    return b"featuresDict" in text or b"tensorflow_datasets" in text
