"""The lossless codecs that the default was chosen from, on real frames, one frame at a time."""

import numpy as np
import zstandard

from benchmarks.frames import REAL_DATA, frames_of, videos
from benchmarks.measure import seconds
from epistore.store.codecs.lz4 import Lz4


def samples():
    for name, paths in videos().items():
        for side in (84, 224):
            yield f"{name} {side}x{side}", frames_of(paths[:1], side)
    for path in REAL_DATA.glob("dp-zarr/pusht/**/data/img"):
        import zarr

        yield "Push-T 96x96", zarr.open_array(path, mode="r")[:400].astype(np.uint8)


def compare(frames, encode, decoder):
    encoded, decode = [encode(frame) for frame in frames], decoder(np.empty_like(frames[:1]))
    writing, reading = seconds(lambda: list(map(encode, frames)), lambda: [decode(e, 0) for e in encoded])
    ratio, each = frames.nbytes / sum(map(len, encoded)), reading / len(frames) * 1e6
    return f"{ratio:.2f}x smaller, encodes {frames.nbytes / writing / 1e6:.0f} MB/s, decodes in {each:.0f} us"


def run(folder):
    lz4 = Lz4().encode, Lz4().decoder
    inflate = zstandard.ZstdDecompressor().decompress
    zstd = zstandard.ZstdCompressor(level=1).compress, lambda batch: lambda data, place: inflate(data)
    for name, frames in samples():
        yield f"{name}, Blosc-LZ4: {compare(frames, *lz4)}"
        yield f"{name}, zstd-1: {compare(frames, *zstd)}"
