"""An array's layout on disk, and the Zarr v3 metadata that describes it."""

import math
from typing import Any

import msgspec
import numpy as np

from epistore.schemas.fields import TEXT, Array
from epistore.schemas.manifest import Encoding

CHUNK_BYTES = 64 << 20
LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}

Node = dict[str, Any]  # a `zarr.json` document, or a part of one


class ArraySpec(msgspec.Struct, frozen=True):
    """`rows` rows of `shape`, cut along the first axis only into chunks of `chunk_rows`.

    `encoding` names the codec that lays the chunks out, and which encodes `page_rows` rows at a time.
    """

    path: str
    dtype: str
    shape: tuple[int, ...]
    rows: int
    chunk_rows: int
    encoding: Encoding
    page_rows: int = 1

    @classmethod
    def parsed(cls, path: str, dtype: Any, shape: Any, chunk_rows: Any, encoding: Encoding) -> "ArraySpec":
        """From the values in a node, whose types are checked. `shape` is that of the whole array."""
        values = {"dtype": dtype, "shape": shape[1:], "rows": shape[0], "chunk_rows": chunk_rows}
        return msgspec.convert(values | {"path": path, "encoding": encoding}, cls)

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return np.dtype(object) if self.dtype == TEXT else np.dtype(self.dtype).newbyteorder("<")

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.numpy_dtype.itemsize

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows) if self.row_bytes else 0

    def chunk_range(self, chunk: int) -> tuple[int, int]:
        return chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows)

    def chunk_shape(self, rows: int) -> list[int]:
        """Zarr has no chunk with a side of 0."""
        return [rows, *(max(1, side) for side in self.shape)]

    def file(self, chunk: int) -> str:
        """Zarr's name for a chunk."""
        return f"{self.path}/c.{chunk}" + ".0" * len(self.shape)

    def empty(self, rows: int) -> Array:
        return np.empty((rows, *self.shape), self.numpy_dtype)


def even_chunk_rows(rows: int, row_bytes: int, most_rows: int = 1 << 22) -> int:
    """Rows per chunk, such that the last chunk, which Zarr stores at full size, is all but full."""
    most = max(1, min(most_rows, CHUNK_BYTES // max(1, row_bytes)))
    chunks = max(1, -(-rows // most))
    return max(1, -(-rows // chunks))


def group_node(attributes: Node | None = None) -> Node:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}


def array_node(spec: ArraySpec, attributes: Node | None = None, codec: Node = LITTLE_ENDIAN) -> Node:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [spec.rows, *spec.shape],
        "data_type": spec.dtype,
        "chunk_grid": {
            "name": "regular",
            "configuration": {"chunk_shape": spec.chunk_shape(spec.chunk_rows)},
        },
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": False if spec.dtype == "bool" else 0,
        "codecs": [codec],
        "attributes": attributes or {},
    }
