"""Lossless frames, each compressed by itself. docs/performance.md has the measurements behind the choice."""

from collections.abc import Callable
from functools import cached_property, partial

from epistore.schemas.fields import Array, Ints
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec
from epistore.store.codecs import blosc
from epistore.store.codecs.shards import ShardCodec, ShardColumn, locate
from epistore.store.codecs.small_frames import SIZES, SmallFrames, as_one_block
from epistore.store.files import Files

_WORTH_IT = 3 / 4  # of a frame's size
_SAMPLED_BYTES = 1 << 17  # the size from which a frame is sampled first
_STRIPS, _SAMPLED_PART = 8, 8


class Lz4(ShardCodec):
    name = "lz4"
    level = 6
    thread_bytes = 1 << 17

    def encode(self, row: Array) -> bytes:
        if row.nbytes < _SAMPLED_BYTES or self._may_shrink(row):
            packed = super().encode(row)
            if len(packed) < _WORTH_IT * row.nbytes:
                return packed
        # A frame that hardly shrinks is kept as it is, which is several times as quick to read.
        if row.dtype == "uint8" and row.nbytes in SIZES:
            return as_one_block(row)
        return bytes(blosc.library().compress(row, b"lz4", 0, 0))

    def _may_shrink(self, row: Array) -> bool:
        """Judged by a few strips, since compressing a camera's noise takes long and gains nothing."""
        values = row.ravel()
        step = len(values) // _STRIPS
        strips = [
            values[start : start + step // _SAMPLED_PART] for start in range(step // 2, len(values), step)
        ]
        # Half of what the frame must save, since a strip has fewer earlier rows to refer to.
        needed = sum(strip.nbytes for strip in strips) * (1 - _WORTH_IT) / 2
        for strip in strips:
            needed -= strip.nbytes - len(super().encode(strip))
            if needed <= 0:
                return True
        return False

    def column(self, files: Files, spec: ArraySpec, sizes: list[int]) -> Column:
        return _FrameColumn(self, files, spec, self.row_files(spec, sizes))


class _FrameColumn(ShardColumn):
    @cached_property
    def _small(self) -> SmallFrames | None:
        spec, maps = self._spec, self._maps
        if maps and spec.dtype == "uint8" and SmallFrames.suits(maps, spec.row_bytes):
            return SmallFrames(maps, spec.rows, spec.row_bytes, partial(locate, maps, spec.chunk_rows))
        return None

    def _begin_decoding(self, rows: Ints) -> Callable[[], Array]:
        one_by_one = super()._begin_decoding
        finish = self._small.begin_take(rows.ravel()) if self._small and rows.size >= 8 else None
        if finish is None:
            return one_by_one(rows)

        def taken() -> Array:
            frames = finish()
            return one_by_one(rows)() if frames is None else frames.reshape(rows.shape + self._spec.shape)

        return taken
