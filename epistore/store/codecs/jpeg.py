"""Lossy pictures, each a JPEG file."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from epistore.prep.frames.images import channels_first, is_picture
from epistore.schemas.fields import Array, Field
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.store.codecs.base import Codec, differing
from epistore.store.codecs.blobs import BlobCodec
from epistore.store.codecs.lz4 import Lz4
from epistore.store.codecs.rows import Bytes, Decoder

_DEFAULT_QUALITY = 95
_SUBSAMPLED_SIDE = 128
_USUAL_SHRINKING = 4
_TOLERANCE = 1.0  # mean levels of 255 between a stored frame and the source's, encoded the same way


@dataclass
class Jpeg(BlobCodec):
    name = "jpeg"
    coding = "jpeg"
    encodes_frames_alone = True
    thread_bytes = 1 << 14

    quality: int = _DEFAULT_QUALITY
    subsampled: bool = False  # halves the resolution of colour, as video has done already
    copies_source: bool = False

    @staticmethod
    def fits(field: Field) -> bool:
        return is_picture(field) and not channels_first(field) and field.shape[2:] in ((), (1,), (3,))

    @classmethod
    def of(cls, field: Field, recipe: Recipe) -> Self:
        is_plain_video = field.coding in ("video", "packets") and not recipe.resize
        return cls(
            quality=recipe.quality or _DEFAULT_QUALITY,
            subsampled=is_plain_video and min(field.shape[:2]) >= _SUBSAMPLED_SIDE,
            copies_source=field.coding == cls.coding and recipe.quality is None,
        )

    def chunk_rows(self, rows: int, row_bytes: int) -> int:
        return super().chunk_rows(rows, row_bytes // _USUAL_SHRINKING)

    def for_lone_rows(self) -> Codec:
        # Beside JPEG that is kept, a second lossy encoding would make these rows worse than the rest.
        return Lz4() if self.copies_source else self

    def note(self, name: str) -> str:
        if self.copies_source:
            return f"{name} is stored as JPEG, with the source's bytes as they are."
        return f"{name} is stored as JPEG of quality {self.quality}, which is lossy."

    def source_bytes(self, source: Source, name: str, start: int, stop: int) -> list[bytes]:
        return source.read_jpeg(name, start, stop)

    def encode(self, row: Array) -> bytes:
        from simplejpeg import encode_jpeg

        frame = row.reshape(*row.shape[:2], -1)
        if frame.shape[2] != 3:
            return bytes(encode_jpeg(frame, self.quality, "GRAY", "Gray", fastdct=False))
        sampling = "420" if self.subsampled else "444"
        return bytes(encode_jpeg(frame, self.quality, "RGB", sampling, fastdct=False))

    def decoder(self, batch: Array) -> Decoder:
        from simplejpeg import decode_jpeg

        shape, size, target = batch.shape[1:], batch[:1].nbytes, batch.ravel().data
        space = "RGB" if shape[2:] == (3,) else "GRAY"

        def decode(data: Bytes, place: int) -> None:
            frame = decode_jpeg(data, space, buffer=target[place * size : (place + 1) * size])
            if frame.shape[:2] != shape[:2]:
                raise ValueError(f"a frame has shape {frame.shape}, not {shape}")

        return decode

    def read_back(self, frames: Array) -> Array:
        result = np.empty(frames.shape, np.uint8)
        decode = self.decoder(result)
        for place, frame in enumerate(frames):
            decode(self.encode(np.ascontiguousarray(frame)), place)
        return result

    def compare(self, stored: Array, given: Array) -> tuple[Array, float | None]:
        differs, errors = differing(stored, given), []
        expected = np.empty((1, *stored.shape[1:]), np.uint8)
        decode = self.decoder(expected)
        for row in np.flatnonzero(differs).tolist():
            decode(self.encode(np.ascontiguousarray(given[row])), 0)
            differs[row] = _mean_error(stored[row], expected[0]) > _TOLERANCE
            errors.append(_mean_error(stored[row], given[row]))
        return differs, max(errors, default=None)


def _mean_error(first: Array, second: Array) -> float:
    return float((np.maximum(first, second) - np.minimum(first, second)).mean())
