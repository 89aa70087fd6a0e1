"""What every encoding can do: plan, estimate, write, read and compare."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from epistore.schemas.fields import Array, Coding, Field
from epistore.schemas.manifest import Encoding
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.store.arrays.chunks import ChunkWriter
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import LITTLE_ENDIAN, ArraySpec, Node, array_node, even_chunk_rows
from epistore.store.files import Files
from epistore.store.remote.location import Location


class Codec(ABC):
    """An encoding, with its settings for writing. One that is made without arguments reads any array.

    The defaults suit an encoding that loses nothing and is one Zarr array.
    """

    name: ClassVar[Encoding]
    coding: ClassVar[Coding] = None  # the lossy form in which a store then holds the field
    format_version: ClassVar[int] = 1  # the first that has this encoding
    encodes_frames_alone: ClassVar[bool] = False  # so that `read_back` gives exactly the stored frames
    copies_source = False  # whether the source's bytes go into the store, with no decoding

    # Planning

    @classmethod
    def of(cls, field: Field, recipe: Recipe) -> Self:
        """With the settings that a recipe gives it for a field."""
        return cls()

    def chunk_rows(self, rows: int, row_bytes: int) -> int:
        """Rows in a chunk, for an array of `rows` that are `row_bytes` each when decoded."""
        return even_chunk_rows(rows, row_bytes, 1 << 16)

    def spec(self, path: str, dtype: str, shape: tuple[int, ...], rows: int, chunk_rows: int) -> ArraySpec:
        return ArraySpec(path, dtype, shape, rows, chunk_rows, self.name)

    def for_lone_rows(self) -> "Codec":
        """The codec of a field's final rows, and of its next observations that differ."""
        return self

    def note(self, name: str) -> str | None:
        """What a user should know of a field that is stored so."""
        return None

    # Estimating

    @abstractmethod
    def stored_row_bytes(self, spec: ArraySpec, source: Source, name: str, samples: list[int]) -> float:
        """The mean size of a field's row on disk, judged by the rows `samples`."""

    @property
    def reports_loss(self) -> bool:
        """Whether a conversion's summary measures how far the stored frames are from the source's."""
        return False

    def read_back(self, frames: Array) -> Array:
        """Consecutive frames as they would be read. Only a lossy codec is asked."""
        raise NotImplementedError

    def file_count(self, spec: ArraySpec) -> int:
        return 1 + spec.chunks

    # Writing

    @abstractmethod
    def writer(self, root: Location, spec: ArraySpec, chunk: int) -> ChunkWriter: ...

    def copy(self, writer: ChunkWriter, source: Source, name: str, start: int, stop: int) -> None:
        """Gives `writer` rows as the source has encoded them. Only a codec that `copies_source` is asked."""
        raise NotImplementedError

    def carry_over(self, writer: ChunkWriter, column: Column, start: int, stop: int) -> None:
        """Gives `writer` rows that a store holds in this encoding already, and loses nothing more of them."""
        writer.append(column.slice(start, stop))

    def nodes(self, spec: ArraySpec, first_file: int, sizes: list[int]) -> dict[str, Node]:
        """An array's `zarr.json` documents by path, its own first. `sizes` are those of its chunks."""
        own = {"encoding": self.name, "first_file": first_file}
        return {spec.path: array_node(spec, {"epistore": own}, self.zarr_codec(spec))}

    def zarr_codec(self, spec: ArraySpec) -> Node:
        """How another Zarr reader decodes a chunk."""
        return LITTLE_ENDIAN

    # Reading

    def parse(self, path: str, node: Node) -> ArraySpec:
        """The inverse of `nodes`. It raises ValueError or a lookup's error for any other node."""
        chunk_rows = node["chunk_grid"]["configuration"]["chunk_shape"][0]
        spec = ArraySpec.parsed(path, node["data_type"], node["shape"], chunk_rows, self.name)
        spec = self.with_settings(spec, node)
        if node["codecs"] != [self.zarr_codec(spec)]:
            raise ValueError("its codecs are not the ones that epistore writes")
        return spec

    def with_settings(self, spec: ArraySpec, node: Node) -> ArraySpec:
        """`spec` with what else a reader must take from the node."""
        return spec

    def files(self, spec: ArraySpec, chunk: int) -> list[str]:
        """A chunk's files, in the order of the integrity table. The first holds its rows."""
        return [spec.file(chunk)]

    @abstractmethod
    def column(self, files: Files, spec: ArraySpec, sizes: list[int]) -> Column:
        """`sizes` are those of the first file of each chunk."""

    # Comparing

    def compare(self, stored: Array, given: Array) -> tuple[Array, float | None]:
        """Which stored rows are not those of the source, and the largest error where some is expected."""
        return differing(stored, given), None


def differing(first: Array, second: Array) -> Array:
    """Which rows differ. Numbers are compared by their bits, so NaN equals NaN and -0 is not 0."""
    if first.dtype != object:
        first, second = (np.ascontiguousarray(a).view(f"u{a.itemsize}") for a in (first, second))
    return np.asarray((first != second).any(tuple(range(1, first.ndim))))
