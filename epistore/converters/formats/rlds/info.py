"""`dataset_info.json`: the splits, and the files that hold them."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from epistore.converters.containers import json_text
from epistore.converters.containers.records.shards import SHARD_TYPES
from epistore.schemas.errors import DataError
from epistore.schemas.limits import MAX_METADATA_BYTES, MAX_SHARDS

Shape = TypeVar("Shape")
RESTORE = "Restore the file that tensorflow-datasets wrote beside the shards."
_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 32)]
_VALIDATION = ("val", "validation")


class _Split(msgspec.Struct, rename="camel"):
    name: str
    shard_lengths: list[_Count] = []
    num_shards: _Count = 0  # old versions have only this
    filepath_template: str = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


class ShardFile(NamedTuple):
    """`episodes` is how many are declared, if that is known. `split` has its name in a store."""

    path: Path
    split: str
    episodes: int | None


class Info(msgspec.Struct, rename="camel"):
    name: str
    splits: list[_Split] = []
    file_format: str = "tfrecord"
    version: str = ""
    config_name: str = ""
    description: str = ""
    citation: str = ""

    @classmethod
    def read(cls, folder: Path) -> "Info":
        info = converted(read_json(folder / "dataset_info.json"), cls, "dataset_info.json")
        if info.file_format not in SHARD_TYPES:
            raise DataError(
                f"its shards are {info.file_format} files, and epistore reads {' and '.join(SHARD_TYPES)}.",
                "Rewrite them with `tfds convert_format`.",
            )
        if sum(len(split.shard_lengths) or split.num_shards for split in info.splits) > MAX_SHARDS:
            raise DataError(f"it declares more than {MAX_SHARDS:,} shards, which is the limit.", RESTORE)
        return info

    @property
    def metadata(self) -> dict[str, str]:
        keys = ("name", "config_name", "version", "description", "citation")
        return {key: getattr(self, key) for key in keys if getattr(self, key)}

    @property
    def renamed_split(self) -> str | None:
        """The split that a store calls `valid`, where the dataset has another name for it."""
        names = [split.name for split in self.splits]
        return None if "valid" in names else next((name for name in names if name in _VALIDATION), None)

    def shards(self, folder: Path) -> list[ShardFile]:
        files, renamed = [], self.renamed_split
        for split in self.splits:
            name = "valid" if split.name == renamed else split.name
            lengths: list[int | None] = [*split.shard_lengths] or [None] * split.num_shards
            for number, length in enumerate(lengths):
                files.append(ShardFile(folder / self._file_name(split, number, len(lengths)), name, length))
        if len({file.path for file in files}) < len(files):
            raise DataError("its dataset_info.json gives several shards the same name.", RESTORE)
        return files

    def _file_name(self, split: _Split, number: int, count: int) -> str:
        digits = max(5, len(str(count)))
        words = {
            "{SHARD_X_OF_Y}": "{SHARD_INDEX}-of-{NUM_SHARDS}",
            "{SHARD_INDEX}": f"{number:0{digits}}",
            "{NUM_SHARDS}": f"{count:0{digits}}",
            "{FILEFORMAT}": self.file_format,
            "{SPLIT}": split.name,
            "{DATASET}": self.name,
        }
        name = split.filepath_template
        for variable, word in words.items():
            name = name.replace(variable, word)
        if name.startswith("/") or ".." in name.split("/") or "\0" in name:
            raise DataError(f"its dataset_info.json names a shard outside the folder: {name}.", RESTORE)
        return name


def read_json(path: Path) -> Any:
    if not path.is_file():
        raise DataError(f"it has no {path.name}.", RESTORE)
    if path.stat().st_size > 16 * MAX_METADATA_BYTES:
        raise DataError(f"its {path.name} is past the limit of 16 MiB.", RESTORE)
    try:
        return json_text.parse(path.read_bytes())
    except DataError as error:
        raise DataError(f"its {path.name} cannot be read: {error.cause}", RESTORE) from None


def converted(document: Any, shape: type[Shape], file: str) -> Shape:
    """Protobuf's JSON has its large integers as strings."""
    try:
        return msgspec.convert(document, shape, strict=False)
    except msgspec.ValidationError as error:
        raise DataError(f"its {file} cannot be read: {error}.", RESTORE) from None
