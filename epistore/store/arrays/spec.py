"""An array's layout on disk, and the Zarr v3 metadata that describes it."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from epistore.schemas.fields import TEXT, Array
from epistore.schemas.manifest import Encoding
from epistore.store.codecs.coders import blosc_settings

CHUNK_BYTES = 64 << 20
PAGE_BYTES = 16 << 10
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}


class ArraySpec(msgspec.Struct, frozen=True):
    """`rows` rows of `shape`, cut along the first axis only into chunks of `chunk_rows`.

    raw: plain chunks. lz4: shards with one row per inner chunk, and zstd: with a page of rows.
    jpeg and text: a group that holds
    one byte array per chunk under `blocks/`, and an `index` of (block, offset, length) per row.
    """

    path: str
    dtype: str
    shape: tuple[int, ...]
    rows: int
    chunk_rows: int
    encoding: Encoding = "raw"
    page_rows: int = 1

    @classmethod
    def like(cls, path: str, values: Array) -> "ArraySpec":
        text = values.dtype == object
        rows = even_chunk_rows(len(values), values[:1].nbytes * (32 if text else 1))
        dtype = TEXT if text else values.dtype.name
        return cls(path, dtype, values.shape[1:], len(values), rows, "text" if text else "raw")

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return np.dtype(object) if self.dtype == TEXT else np.dtype(self.dtype).newbyteorder("<")

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.numpy_dtype.itemsize

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows) if self.row_bytes else 0

    @property
    def is_blob(self) -> bool:
        return self.encoding in ("jpeg", "text")

    @property
    def files_per_chunk(self) -> int:
        return 2 if self.is_blob else 1

    @property
    def index(self) -> "ArraySpec":
        return ArraySpec(f"{self.path}/index", "int64", (3,), self.rows, self.chunk_rows)

    def chunk_range(self, chunk: int) -> tuple[int, int]:
        return chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows)

    def file(self, chunk: int) -> str:
        """The file that holds a chunk's rows."""
        if self.is_blob:
            return f"{self.path}/blocks/{chunk}/c.0"
        return f"{self.path}/c.{chunk}" + ".0" * len(self.shape)

    def files(self, chunk: int) -> list[str]:
        """A chunk's files, in the order of the integrity table."""
        return [self.file(chunk), self.index.file(chunk)] if self.is_blob else [self.file(chunk)]

    def empty(self, rows: int) -> Array:
        return np.empty((rows, *self.shape), self.numpy_dtype)


def even_chunk_rows(rows: int, row_bytes: int, most_rows: int = 1 << 22) -> int:
    """Rows per chunk, such that the last chunk, which Zarr stores at full size, is all but full."""
    most = max(1, min(most_rows, CHUNK_BYTES // max(1, row_bytes)))
    return max(1, -(-rows // max(1, -(-rows // most))))


def page_rows(spec: ArraySpec) -> int:
    """Rows that are compressed together: a power of two, and no more than the array has."""
    return 1 << max(1, min(spec.rows, PAGE_BYTES // spec.row_bytes)).bit_length() - 1


def group_node(attributes: dict[str, Any] | None = None) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}


def nodes(spec: ArraySpec, first_file: int, sizes: list[int]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The `zarr.json` documents of an array, by path. `sizes` are those of its chunk files."""
    own = {"encoding": spec.encoding, "first_file": first_file}
    if not spec.is_blob:
        yield spec.path, array_node(spec, {"epistore": own})
        return
    layout = {"dtype": spec.dtype, "shape": [spec.rows, *spec.shape], "block_rows": spec.chunk_rows}
    yield spec.path, group_node({"epistore": own | layout})
    yield spec.index.path, array_node(spec.index)
    for block, size in enumerate(sizes):
        path = f"{spec.path}/blocks/{block}"
        yield path, array_node(ArraySpec(path, "uint8", (), size, size))


def array_node(spec: ArraySpec, attributes: dict[str, Any] | None = None) -> dict[str, Any]:
    row = [max(1, side) for side in spec.shape]
    codec: dict[str, Any] = _LITTLE_ENDIAN
    if spec.encoding in ("lz4", "zstd"):
        blosc = {"name": "blosc", "configuration": blosc_settings(spec.encoding, spec.numpy_dtype)}
        sharding = {
            "chunk_shape": [spec.page_rows, *row],
            "codecs": [_LITTLE_ENDIAN, blosc],
            "index_codecs": [_LITTLE_ENDIAN, {"name": "crc32c"}],
            "index_location": "end",
        }
        codec = {"name": "sharding_indexed", "configuration": sharding}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [spec.rows, *spec.shape],
        "data_type": spec.dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [spec.chunk_rows, *row]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": False if spec.dtype == "bool" else 0,
        "codecs": [codec],
        "attributes": attributes or {},
    }


def parse_node(path: str, node: dict[str, Any]) -> tuple[ArraySpec, int]:
    """The inverse of `nodes`: an array's spec and its first row in the integrity table."""
    own = node["attributes"]["epistore"]
    if node["node_type"] == "group":
        dtype, shape, chunk_rows = own["dtype"], own["shape"], own["block_rows"]
    else:
        dtype, shape = node["data_type"], node["shape"]
        chunk_rows = node["chunk_grid"]["configuration"]["chunk_shape"][0]
    values = {"dtype": dtype, "shape": shape[1:], "rows": shape[0], "chunk_rows": chunk_rows}
    if own["encoding"] == "zstd":
        values["page_rows"] = node["codecs"][0]["configuration"]["chunk_shape"][0]
    spec = msgspec.convert(values | {"path": path, "encoding": own["encoding"]}, ArraySpec)
    if not spec.is_blob and node["codecs"] != array_node(spec)["codecs"]:
        raise ValueError("its codecs are not the ones that epistore writes")
    return spec, int(own["first_file"])
