"""Images and video in messages, against the pixels that went into them."""

import base64
import io
import pickle
import struct
from fractions import Fraction
from itertools import groupby
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from epistore.batches import Windows
from epistore.converters.formats.bag.messages import Camera, frame_of
from epistore.schemas.errors import DataError
from epistore.store.codecs.video.decoder import Decoder
from tests.support import bags

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
DEPTH = np.random.default_rng(0).integers(0, 60_000, (6, 8), np.uint16) * (RGB[..., 0] > 100)


def scanned(messages):
    """The camera as a worker gets it, its field, and the bytes of its frames."""
    camera = Camera()
    kept = [data for data in map(camera.add, map(frame_of, messages)) if data is not None]
    return pickle.loads(pickle.dumps(camera)), camera.field("obs/camera"), kept


def pixels_of(*messages):
    camera, field, kept = scanned(messages)
    return camera.read(field, range(len(kept)), kept.__getitem__)


def image(cells, encoding, padding=0, height=None):
    rows = [row.tobytes() + b"\xee" * padding for row in cells]
    return {
        "height": height or len(cells),
        "width": cells.shape[1],
        "encoding": encoding,
        "is_bigendian": cells.dtype.byteorder == ">",
        "step": len(rows[0]),
        "data": np.frombuffer(b"".join(rows), np.uint8),
    }


def saved(pixels, kind):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("encoding", "cells", "expected"),
    [
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("bgra8", RGB[..., [2, 1, 0, 0]], RGB[..., [0, 1, 2, 0]]),
        ("8UC3", RGB, RGB),
        ("mono8", RGB[..., 0], RGB[..., 0]),
        ("mono16", DEPTH.astype(">u2"), DEPTH),
        ("16UC1", DEPTH, DEPTH),
        ("32FC1", DEPTH.astype(">f4"), DEPTH.astype("f4")),
    ],
)
def test_raw_encodings(encoding, cells, expected, padding):
    np.testing.assert_array_equal(pixels_of(image(cells, encoding, padding))[0], expected, strict=True)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_gives_back_even_slopes_of_colour(pattern):
    y, x = np.mgrid[:7, :9]
    scene = np.stack([4 * x, 100 + 2 * y, 250 - 2 * x - 4 * y], axis=-1).astype(np.uint8)
    channels = np.array(["rgb".index(colour) for colour in pattern])[y % 2 * 2 + x % 2]
    mosaic, encoding = scene[y, x, channels], f"bayer_{pattern}8"
    compressed = {"format": f"{encoding}; png compressed ", "data": saved(mosaic, "PNG")}
    for found in pixels_of(image(mosaic, encoding, 1), compressed):
        np.testing.assert_array_equal(found[1:-1, 1:-1], scene[1:-1, 1:-1])


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("yuv422", "uyvy422"), ("yuv422_yuy2", "yuyv422"), ("nv12", "nv12"), ("nv21", "nv21")],
)
def test_yuv_as_ffmpeg_writes_it(encoding, name):
    scene = np.full((4, 16, 3), (200, 40, 90), np.uint8) + np.arange(16, dtype=np.uint8)[:, None]
    frame = av.VideoFrame.from_ndarray(scene, "rgb24").reformat(format=name)
    planes = [np.frombuffer(plane, np.uint8).reshape(plane.height, -1) for plane in frame.planes]
    cells = (
        planes[0][:, :32].reshape(4, 16, 2) if len(planes) == 1 else np.vstack([p[:, :16] for p in planes])
    )
    np.testing.assert_allclose(pixels_of(image(cells, encoding, 2, height=4))[0], scene.astype(int), atol=2)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (image(RGB, "rgb8") | {"height": 7}, "has 144 bytes, not 168"),
        (image(RGB[:4], "rgb8"), r"uint8 \(4, 8, 3\), but the first is uint8 \(6, 8, 3\)"),
        (image(RGB, "cmyk"), "encoding 'cmyk'"),
        ({"format": "png", "data": b"not a picture"}, "cannot be decoded"),
        ({"format": "16UC1; compressedDepth", "data": b"short"}, "damaged"),
    ],
)
def test_images_that_are_refused(message, words):
    with pytest.raises(DataError, match=words):
        pixels_of(image(RGB, "rgb8"), message)


def test_jpeg_bytes_are_kept():
    data = saved(RGB, "JPEG")
    messages = [{"format": "rgb8; jpeg compressed bgr8", "data": own} for own in (b"", data)]
    camera, field, kept = scanned([*messages, {"format": "jpeg", "data": base64.b64encode(data).decode()}])
    assert field.coding == "jpeg"
    assert camera.read_jpeg(field, [0, 0, 1], kept.__getitem__) == [data] * 3
    assert "1 message without" in camera.notes[0]


def test_a_png_that_was_compressed_as_rgb_has_its_colours_swapped():
    message = {"format": "rgb8; png compressed rgb8", "data": saved(RGB[..., ::-1], "PNG")}
    np.testing.assert_array_equal(pixels_of(message)[0], RGB)


def rvl(depth):
    numbers, last = [], 0
    for is_measured, run in groupby(depth.ravel().astype(np.int16).tolist(), bool):
        values = list(run)
        if not is_measured:
            numbers.append(len(values))
            continue
        numbers += [len(values)] if numbers else [0, len(values)]
        for value in values:
            numbers.append(2 * (value - last) if value >= last else 2 * (last - value) - 1)
            last = value
    digits = ""
    for number in [*numbers, 0]:
        octal = f"{number:o}"[::-1]
        digits += "".join(f"{int(digit) + 8:x}" for digit in octal[:-1]) + octal[-1]
    words = [int(digits[start : start + 8].ljust(8, "0"), 16) for start in range(0, len(digits), 8)]
    return struct.pack(f"<{2 + len(words)}I", *depth.shape[::-1], *words)


@pytest.mark.parametrize(
    ("suffix", "body"), [("", saved(DEPTH, "PNG")), (" rvl", rvl(DEPTH))], ids=["png", "rvl"]
)
def test_compressed_depth(suffix, body):
    data = struct.pack("<i2f", 0, 10100, -1009) + body
    direct = pixels_of({"format": f"16UC1; compressedDepth{suffix}", "data": data})[0]
    np.testing.assert_array_equal(direct, DEPTH, strict=True)
    metres = pixels_of({"format": f"32FC1; compressedDepth{suffix}", "data": data})[0]
    np.testing.assert_allclose(metres, np.where(DEPTH, 10100 / (DEPTH + 1009.0), np.nan), rtol=1e-6)
    with pytest.raises(DataError):
        pixels_of({"format": f"16UC1; compressedDepth{suffix}", "data": data[:-50]})


def video(name, frames, keyframes, b_frames=0):
    """Frame n is grey at 8 n."""
    encoder, options = {
        "h264": ("libx264", {"x264-params": "scenecut=0:b-adapt=0"}),
        "h265": ("libx265", {"x265-params": "log-level=none:bframes=0:scenecut=0:pools=none"}),
        "vp9": ("libvpx-vp9", {"lag-in-frames": "0"}),
        "av1": ("libsvtav1", {"svtav1-params": "pred-struct=1:lp=1", "preset": "10"}),
    }[name]
    context = av.CodecContext.create(encoder, "w")
    context.width, context.height, context.pix_fmt, context.time_base = 64, 64, "yuv420p", Fraction(1, 30)
    context.gop_size, context.max_b_frames, context.options = keyframes, b_frames, options
    packets = []
    for number in range(frames):
        frame = av.VideoFrame.from_ndarray(np.full((64, 64, 3), 8 * number, np.uint8), "rgb24")
        frame.pts = number
        packets += context.encode(frame)
    return [{"format": name, "data": bytes(packet)} for packet in packets + context.encode(None)]


@pytest.mark.parametrize("name", ["h264", "h265", "vp9", "av1"])
def test_video_begins_at_a_keyframe_and_keeps_its_packets(name):
    camera, field, kept = scanned(video(name, 16, 4)[1:])
    assert (len(kept), field.coding, field.shape) == (12, "packets", (64, 64, 3))
    assert "3 messages" in camera.notes[0]
    numbers = [0, 2, 2, 7, 11, 5]
    pixels = camera.read(field, numbers, kept.__getitem__)
    np.testing.assert_allclose(pixels.mean(axis=(1, 2, 3)), 8 * (np.array(numbers) + 4), atol=3.5)
    for frame, expected in zip(camera.read_packets(field, numbers, kept.__getitem__), pixels, strict=True):
        found = {}
        Decoder(frame.stream).decode(frame.packets, [len(frame.packets) - 1], found.__setitem__, grey=False)
        (stored,) = found.values()
        np.testing.assert_array_equal(stored, expected)


@pytest.mark.parametrize("images", ["video", "raw"])
def test_video_and_depth_go_from_a_bag_to_a_batch(cli, images):
    types = get_typestore(Stores.ROS2_HUMBLE)
    definition = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    types.register(get_types_from_msg(definition, "foxglove_msgs/msg/CompressedVideo"))
    packets, messages = video("h264", 16, 4), []
    for number, packet in list(enumerate(packets))[1:]:
        depth = bags.image(np.zeros((16, 16, 3), np.uint8))
        depth.encoding, depth.step, depth.data = "16UC1", 32, np.full(256, 999 + number, "<u2").view(np.uint8)
        data = np.frombuffer(packet["data"], np.uint8)
        frame = types.types["foxglove_msgs/msg/CompressedVideo"](depth.header.stamp, "", data, "h264")
        own = {"/front": frame, "/depth": depth, "/cmd": bags.plain(float(number))}
        messages += [(topic, number / 30, message) for topic, message in own.items()]
    store = bags.convert(cli, bags.write_mcap(Path("a.mcap"), messages, store=types), "--images", images)
    cli("verify", store.path, "--against", "a.mcap")
    item = Windows(store.path, normalize=None)[3]
    assert item["action"][:2].tolist() == [[6], [7]]
    np.testing.assert_allclose(item["images"]["front"].mean(axis=(1, 2, 3)), [48, 56], atol=3.5)
    assert store.episode(0)["obs/depth"][:, 0, 0].tolist() == list(range(1003, 1015))
    if images == "video":
        stored = b"".join(file.read_bytes() for file in store.path.rglob("*") if file.is_file())
        assert all(packet["data"] in stored for packet in packets[4:])


def test_parameter_sets_in_a_message_of_their_own_and_a_far_keyframe():
    first, *rest = video("h264", 20, 30)
    picture = first["data"].index(b"\0\0\1\x65")
    halves = [first | {"data": data} for data in (first["data"][:picture], first["data"][picture:])]
    assert scanned(halves + rest)[1].coding == "video"
    np.testing.assert_array_equal(pixels_of(*halves, *rest), pixels_of(first, *rest))
    with pytest.raises(DataError, match="no keyframe"):
        scanned(rest)


def test_b_frames_are_refused():
    with pytest.raises(DataError, match="B-frames"):
        pixels_of(*video("h264", 8, 8, b_frames=2))
