"""One topic of images or video. Its frames stay encoded until rows ask for them."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from epistore.converters.containers.media import pictures
from epistore.converters.formats.bag.messages.cameras import depth, raw
from epistore.converters.formats.bag.messages.cameras.frames import Bytes, Frame, Layout
from epistore.converters.formats.bag.messages.cameras.packets import Fetch, Footage
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Coding, Field
from epistore.schemas.limits import MAX_ROW_BYTES
from epistore.schemas.packets import CodedFrame
from epistore.schemas.wording import byte_size, counted

_LEAST_SHARE = 0.95  # of the usual size, under which a JPEG may have lost bytes
_FORGETTING = 0.99  # the usual size follows smaller frames by so much a frame, and larger ones at once
_ONE_SIZE = "Give every frame of a camera one size and encoding."


class Camera:
    """Frames are numbered in the order in which `add` returned their bytes.

    The reading methods take those numbers, which may repeat, and `fetch`, which gives a frame's bytes again.
    """

    def __init__(self) -> None:
        self.frames = 0
        self._left_out = 0
        self._starts: list[int] = []  # the frames at which the layout changes
        self._layouts: list[Layout] = []
        self._pixels: tuple[str, tuple[int, ...]] = ("", ())  # the dtype and the shape
        self._all_jpeg = True
        self._in_doubt = {0}  # frames that are smaller than usual, and the one with nothing to go by
        self._usual_size = 0.0
        self._footage: Footage | None = None

    def add(self, frame: Frame) -> Bytes | None:
        """The bytes to keep, or None for a message that shows nothing, as video before its first keyframe."""
        layout, data = frame
        if self._layouts and "video" in (layout.form, self._layouts[0].form) and layout != self._layouts[0]:
            cause = f"the images change from {self._layouts[0].encoding} to {layout.encoding}."
            raise DataError(cause, _ONE_SIZE)
        if layout.form == "video" and self._footage is None:
            self._footage = Footage(layout.encoding)
        if not len(data) or (self._footage is not None and not self._footage.add(data)):
            self._left_out += 1
            return None
        if layout.form == "raw":
            raw.check(layout, len(data))
        if self._layouts[-1:] != [layout]:
            self._check(self._describe(frame))
            self._starts.append(self.frames)
            self._layouts.append(layout)
        self._all_jpeg = self._all_jpeg and _is_plain_jpeg(frame)
        if self._all_jpeg and len(data) < _LEAST_SHARE * self._usual_size:
            self._in_doubt.add(self.frames)
        self._usual_size = max(len(data), _FORGETTING * self._usual_size)
        self.frames += 1
        return data

    @property
    def notes(self) -> list[str]:
        """Each goes on from the topic's name."""
        if not self._left_out:
            return []
        reason = (
            "without an image" if self._footage is None else "without a frame, or before the first keyframe"
        )
        return [f"has {counted(self._left_out, 'message')} {reason}, which no row uses."]

    def field(self, name: str) -> Field:
        if not self.frames:
            cause = "no message holds an image." if self._footage is None else "the video has no keyframe."
            raise DataError(cause, "Leave the topic out.")
        coding: Coding = "jpeg" if self._all_jpeg else None
        if self._footage is not None:
            coding = "packets" if self._footage.keeps_packets else "video"
        field = Field.of(name, *self._pixels).replace(coding=coding)
        return field.replace(kind="image") if field.shape[2:] in ((), (3,), (4,)) else field

    def read(self, field: Field, numbers: Sequence[int], fetch: Fetch) -> Array:
        result = field.empty(len(numbers))
        for row, number in enumerate(numbers):
            if row and number == numbers[row - 1]:
                result[row] = result[row - 1]
            elif self._footage is not None:
                self._footage.decode(number, fetch, result[row])
            else:
                layout = self._layouts[bisect_right(self._starts, number) - 1]
                self._decode(Frame(layout, fetch(number)), field, number, result[row])
        return result

    def read_jpeg(self, field: Field, numbers: Sequence[int], fetch: Fetch) -> list[bytes]:
        """Decoding every frame to check it would take most of a conversion, so only those in doubt are.

        Among them is all that a camera has encoded itself, since USB loses packets without a trace.
        """
        check, sound = pictures.QuickCheck(field, only_libjpeg=True), {}
        for number in dict.fromkeys(numbers):
            sound[number] = data = bytes(fetch(number))
            if number in self._in_doubt or not check.passes(data):
                (sound[number],) = pictures.sound_jpegs(np.array([data], object), field, number)
        return [sound[number] for number in numbers]

    def read_packets(self, field: Field, numbers: Sequence[int], fetch: Fetch) -> list[CodedFrame]:
        """Each is decoded once: damage and B-frames must not wait for a training run."""
        assert self._footage is not None
        for number in dict.fromkeys(numbers):
            self._footage.decoded(number, fetch)
        return self._footage.coded(numbers, fetch)

    def _describe(self, frame: Frame) -> tuple[str, tuple[int, ...]]:
        if self._footage is not None:
            return "uint8", (self._footage.stream.height, self._footage.stream.width, 3)
        if frame.layout.form == "raw":
            return raw.describe(frame.layout)
        if frame.layout.form == "depth":
            return depth.describe(frame.layout, bytes(frame.data))
        dtype, shape, _ = pictures.describe(bytes(frame.data))
        return dtype, (*shape, 3) if _bayer_pattern(frame.layout) and len(shape) == 2 else shape

    def _check(self, pixels: tuple[str, tuple[int, ...]]) -> None:
        if Field.of("", *pixels).row_bytes > MAX_ROW_BYTES:
            cause = f"an image of {pixels[1]} is larger than {byte_size(MAX_ROW_BYTES)}, which is the limit."
            raise DataError(cause, "Leave the topic out.")
        if self.frames and pixels != self._pixels:
            (dtype, shape), (first_dtype, first_shape) = pixels, self._pixels
            raise DataError(
                f"an image is {dtype} {shape}, but the first is {first_dtype} {first_shape}.", _ONE_SIZE
            )
        self._pixels = pixels

    def _decode(self, frame: Frame, field: Field, number: int, out: Array) -> None:
        layout = frame.layout
        if layout.form == "raw":
            raw.decode(layout, frame.data, out)
            return
        data = bytes(frame.data)
        if layout.form == "depth":
            self._check(depth.describe(layout, data))
            depth.decode(layout, data, out)
        elif (pattern := _bayer_pattern(layout)) and len(pictures.describe(data).shape) == 2:
            mosaic = pictures.decode(np.array([data], object), field.replace(shape=field.shape[:2]), number)
            out[...] = raw.demosaic(mosaic[0], pattern)
        else:
            pixels = pictures.decode(np.array([data], object), field, number)[0]
            out[...] = pixels[..., ::-1] if _is_swapped(layout) and field.shape[2:] == (3,) else pixels


def _bayer_pattern(layout: Layout) -> str:
    """A mosaic is compressed as a grey picture, under a format such as `bayer_rggb8; jpeg compressed`."""
    pattern = layout.encoding.removeprefix("bayer_")[:4]
    return pattern if layout.encoding.startswith("bayer_") and sorted(pattern) == list("bggr") else ""


def _is_swapped(layout: Layout) -> bool:
    """The format ends with what was handed to OpenCV, which takes everything for BGR."""
    return layout.encoding.endswith("compressed rgb8")


def _is_plain_jpeg(frame: Frame) -> bool:
    layout = frame.layout
    is_jpeg = layout.form == "picture" and frame.data[:3] == b"\xff\xd8\xff"
    return is_jpeg and not _bayer_pattern(layout) and not _is_swapped(layout)
