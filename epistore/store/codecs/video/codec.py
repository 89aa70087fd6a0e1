"""The encoding `video`: a Zarr group with one array of bytes for each chunk."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from epistore.prep.frames.images import mean_errors
from epistore.schemas.fields import Array, Field
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.store.arrays.chunks import ChunkWriter
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec, Node, even_chunk_rows
from epistore.store.codecs.base import Codec, differing
from epistore.store.codecs.blobs import block_file, block_nodes, parse_blocks
from epistore.store.codecs.lz4 import Lz4
from epistore.store.codecs.video.column import VideoColumn
from epistore.store.codecs.video.encoder import DEFAULT_CRF, DEFAULT_KEYFRAMES, Encoder, can_encode
from epistore.store.codecs.video.writer import EncodingWriter, PacketWriter
from epistore.store.files import Files
from epistore.store.remote.location import Location

_USUAL_SHRINKING = 32
_MOST_CHUNK_ROWS = 1 << 13  # a reader parses a chunk's whole index
_SAMPLED_ROWS = 32  # in a row, so that keyframes have their true share
_INDEX_BYTES = 8  # for a packet
_ENCODED_STRIDE = 2  # among the samples, each of which may cost a long run of decoding
_TOLERANCE = 2


@dataclass
class Video(Codec):
    name = "video"
    coding = "packets"
    format_version = 2

    copies_source: bool = False
    crf: int = DEFAULT_CRF
    keyframes: int = DEFAULT_KEYFRAMES

    @staticmethod
    def fits(field: Field) -> bool:
        return field.coding == "packets" or can_encode(field)

    @classmethod
    def of(cls, field: Field, recipe: Recipe) -> Self:
        asks_to_encode = (recipe.crf or recipe.keyframes) and can_encode(field)
        return cls(
            copies_source=field.coding == cls.coding and not asks_to_encode,
            crf=recipe.crf or DEFAULT_CRF,
            keyframes=recipe.keyframes or DEFAULT_KEYFRAMES,
        )

    def chunk_rows(self, rows: int, row_bytes: int) -> int:
        return even_chunk_rows(rows, row_bytes // _USUAL_SHRINKING, _MOST_CHUNK_ROWS)

    def for_lone_rows(self) -> Codec:
        return Lz4()

    def note(self, name: str) -> str:
        if self.copies_source:
            return f"{name} is stored as video, with the source's packets as they are."
        settings = f"--crf {self.crf} --keyframes {self.keyframes}"
        return f"{name} is stored as H.264 video ({settings}), which is lossy."

    @property
    def reports_loss(self) -> bool:
        return not self.copies_source

    def read_back(self, frames: Array) -> Array:
        return Encoder(frames.shape[1:], self.crf, self.keyframes).round_trip(frames)

    def stored_row_bytes(self, spec: ArraySpec, source: Source, name: str, samples: list[int]) -> float:
        if not self.copies_source:
            return self._encoded_row_bytes(spec, source, name, samples)
        sizes = []
        for row in samples:
            start = max(0, min(row, spec.rows - _SAMPLED_ROWS))
            frames = source.read_packets(name, start, min(start + _SAMPLED_ROWS, spec.rows))
            packets = {packet for frame in frames for packet in frame.packets}
            if start:  # what only leads up to the first frame belongs to earlier rows
                packets -= set(frames[0].packets[:-1]) - {frame.packets[-1] for frame in frames}
            sizes.append(sum(len(packet.data) + _INDEX_BYTES for packet in packets) / len(frames))
        return float(np.mean(sizes))

    def _encoded_row_bytes(self, spec: ArraySpec, source: Source, name: str, samples: list[int]) -> float:
        """Whole groups from one keyframe to the next are encoded, and the fewer the longer they are."""
        encoder, sizes = Encoder(spec.shape, self.crf, self.keyframes), []
        length = min(self.keyframes, spec.rows)
        for row in samples[:: max(_ENCODED_STRIDE, length // 4)]:
            start = min(row, spec.rows - length)
            for own in range(start, start + length):
                frame = encoder.encode(source.read([name], own, own + 1)[name][0])
                sizes.append(len(frame.packets[-1].data))
        return float(np.mean(sizes)) + _INDEX_BYTES

    def file_count(self, spec: ArraySpec) -> int:
        return 2 + 2 * spec.chunks

    def writer(self, root: Location, spec: ArraySpec, chunk: int) -> ChunkWriter:
        return EncodingWriter(root, spec, chunk, block_file(spec, chunk), self.crf, self.keyframes)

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

    def compare(self, stored: Array, given: Array) -> tuple[Array, float | None]:
        """A frame's loss depends on those before it, so it is held against the most that these lose."""
        differs = differing(stored, given)
        if self.copies_source or not differs.any():
            return differs, None
        errors, expected = mean_errors(stored, given), mean_errors(self.read_back(given), given)
        return errors > _TOLERANCE * expected.max() + 1, float(errors.max())
