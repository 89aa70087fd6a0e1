"""Videos whose frames show their own number, as twelve black or white bars."""

import struct

import av
import numpy as np


def numbered(number, height=32, width=96):
    bars = np.repeat((number >> np.arange(12) & 1) * 255, width // 12).astype(np.uint8)
    return np.broadcast_to(bars[None, :, None], (height, width, 3)).copy()


def numbers_in(frames):
    height, width = frames.shape[1:3]
    middles = ((np.arange(12) + 0.5) * width / 12).astype(int)
    return ((frames[:, height // 4, middles, 1] > 127) << np.arange(12)).sum(1).tolist()


def write_video(path, frames, fps=60, codec="libx264", **options):
    frames = list(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, options={"g": "100", "sc_threshold": "0"} | options)
        codec = stream.codec_context
        codec.height, codec.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def set_display_matrix(path, a, b, c, d):
    """Writes the matrix into an MP4's track header, where a phone does."""
    data = bytearray(path.read_bytes())
    a, b, c, d = (round(value * 65536) for value in (a, b, c, d))
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d, 0, 0, 0, 1 << 30)
    path.write_bytes(data)
