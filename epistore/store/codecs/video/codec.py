"""The encoding `video`: a Zarr group with one array of bytes for each chunk."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from epistore.schemas.fields import Field
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.store.arrays.chunks import ChunkWriter
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec, Node, even_chunk_rows
from epistore.store.codecs.base import Codec
from epistore.store.codecs.blobs import block_file, block_nodes, parse_blocks
from epistore.store.codecs.lz4 import Lz4
from epistore.store.codecs.video.column import VideoColumn
from epistore.store.codecs.video.writer import PacketWriter
from epistore.store.files import Files
from epistore.store.remote.location import Location

_USUAL_SHRINKING = 32
_MOST_CHUNK_ROWS = 1 << 13  # a reader parses a chunk's whole index
_SAMPLED_ROWS = 32  # in a row, so that keyframes have their true share
_INDEX_BYTES = 8  # for a packet


@dataclass
class Video(Codec):
    name = "video"
    coding = "packets"
    format_version = 2

    copies_source: bool = False

    @staticmethod
    def fits(field: Field) -> bool:
        return field.coding == "packets"

    @classmethod
    def of(cls, field: Field, recipe: Recipe) -> Self:
        return cls(copies_source=field.coding == cls.coding)

    def chunk_rows(self, rows: int, row_bytes: int) -> int:
        return even_chunk_rows(rows, row_bytes // _USUAL_SHRINKING, _MOST_CHUNK_ROWS)

    def for_lone_rows(self) -> Codec:
        return Lz4()

    def note(self, name: str) -> str:
        return f"{name} is stored as video, with the source's packets as they are."

    def stored_row_bytes(self, spec: ArraySpec, source: Source, name: str, samples: list[int]) -> float:
        sizes = []
        for row in samples:
            start = max(0, min(row, spec.rows - _SAMPLED_ROWS))
            frames = source.read_packets(name, start, min(start + _SAMPLED_ROWS, spec.rows))
            packets = {packet for frame in frames for packet in frame.packets}
            if start:  # what only leads up to the first frame belongs to earlier rows
                packets -= set(frames[0].packets[:-1]) - {frame.packets[-1] for frame in frames}
            sizes.append(sum(len(packet.data) + _INDEX_BYTES for packet in packets) / len(frames))
        return float(np.mean(sizes))

    def file_count(self, spec: ArraySpec) -> int:
        return 2 + 2 * spec.chunks

    def writer(self, root: Location, spec: ArraySpec, chunk: int) -> ChunkWriter:
        return PacketWriter(root, spec, chunk, block_file(spec, chunk))

    def copy(self, writer: ChunkWriter, source: Source, name: str, start: int, stop: int) -> None:
        assert isinstance(writer, PacketWriter)
        writer.append_frames(source.read_packets(name, start, stop))

    def carry_over(self, writer: ChunkWriter, column: Column, start: int, stop: int) -> None:
        assert isinstance(writer, PacketWriter)
        assert isinstance(column, VideoColumn)
        writer.append_frames(column.coded(start, stop))

    def nodes(self, spec: ArraySpec, first_file: int, sizes: list[int]) -> dict[str, Node]:
        return block_nodes(spec, first_file, sizes)

    def parse(self, path: str, node: Node) -> ArraySpec:
        return parse_blocks(path, node, self.name)

    def files(self, spec: ArraySpec, chunk: int) -> list[str]:
        return [block_file(spec, chunk)]

    def column(self, files: Files, spec: ArraySpec, sizes: list[int]) -> Column:
        return VideoColumn(files, spec, [(block_file(spec, n), size) for n, size in enumerate(sizes)])
