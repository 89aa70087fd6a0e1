"""A run of frames in files, read only when they are asked for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from epistore.converters.containers.media import pictures, video
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Coding, Field
from epistore.schemas.limits import MAX_ROW_BYTES
from epistore.schemas.wording import byte_size, counted, listing

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_JPEG_SUFFIXES = (".jpg", ".jpeg")


@dataclass(frozen=True, eq=False)
class PictureFiles:
    """One file for each frame. `names` are relative to `path`, and `numbers` are those in the names."""

    path: Path
    names: Sequence[str]
    numbers: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.names)

    def files(self) -> list[str]:
        return [os.path.join(self.path, name) for name in self.names]  # noqa: PTH118 (there may be millions)

    def field(self, name: str, frame: int = 0) -> Field:
        """The field that one frame's header describes."""
        data = self._bytes(frame)
        try:
            dtype, shape, coding = pictures.describe(data)
        except DataError as error:
            raise self._named(error, frame) from None
        if len({own.lower().endswith(_JPEG_SUFFIXES) for own in self.names}) > 1:
            coding = None
        return Field.of(name, dtype, shape).replace(kind="image", coding=coding)

    def read(self, field: Field, start: int, stop: int) -> Array:
        result = field.empty(stop - start)
        for frame in range(start, stop):
            encoded = np.array([self._bytes(frame)], object)
            try:
                result[frame - start] = pictures.decode(encoded, field, frame)[0]
            except DataError as error:
                raise self._named(error, frame) from None
        return result

    def read_jpeg(self, field: Field, start: int, stop: int) -> list[bytes]:
        result = []
        for frame in range(start, stop):
            encoded = np.array([self._bytes(frame)], object)
            try:
                result += pictures.sound_jpegs(encoded, field, frame)
            except DataError as error:
                raise self._named(error, frame) from None
        return result

    def gap(self) -> str | None:
        """Words for the first frame that is missing from pictures that mostly count up by one."""
        strides = np.diff(np.array(self.numbers, object))
        if (strides == 1).sum() * 2 < len(strides) or not (strides > 1).any():
            return None
        before = int(np.argmax(strides > 1))
        return f"{self._name_after(before)} is missing, after {self.names[before]}"

    def misfit(self, steps: int) -> str:
        """Words for how these frames differ from one for each of `steps`."""
        if gap := self.gap():
            which = gap
        elif len(self) > steps:
            which = f"there is no step for {listing(self.names[steps:], 3)}"
        elif self.numbers and self.numbers[0] == 1 and len(self) == steps - 1:
            which = f"frame 0, before {self.names[0]}, or {self._name_after(len(self) - 1)} is missing"
        else:
            which = f"{self._name_after(len(self) - 1)} is missing, after {self.names[-1]}"
        return f"{self.path} has {counted(len(self), 'picture')} for {counted(steps, 'step')}: {which}."

    def _name_after(self, frame: int) -> str:
        if not self.numbers:
            return f"frame {frame + 1:,}"
        digits = str(self.numbers[frame])
        head, _, tail = self.names[frame].rpartition(digits)
        following = str(self.numbers[frame] + 1)
        if len(following) > len(digits):
            head = head.removesuffix("0")
        return head + following + tail

    def _bytes(self, frame: int) -> bytes:
        file = self.path / self.names[frame]
        try:
            if file.stat().st_size <= MAX_ROW_BYTES:
                return file.read_bytes()
            problem = f"it is larger than {byte_size(MAX_ROW_BYTES)}, which is the limit"
        except OSError as error:
            problem = str(error.strerror)
        raise DataError(f"the picture {file} cannot be read: {problem}.", "Copy it again.")

    def _named(self, error: DataError, frame: int) -> DataError:
        return DataError(f"{self.path / self.names[frame]}: {error.cause}", error.remedy)


@dataclass(frozen=True, eq=False)
class VideoFile:
    """All frames of one video."""

    path: Path

    def __len__(self) -> int:
        return self._outline[0]

    @cached_property
    def _outline(self) -> tuple[int, int, int, Coding]:
        info = video.probe(self.path)
        return info.frames, info.height, info.width, info.coding

    def files(self) -> list[str]:
        return [str(self.path)]

    def field(self, name: str, frame: int = 0) -> Field:
        _, height, width, coding = self._outline
        return Field.of(name, "uint8", (height, width, 3)).replace(coding=coding)

    def misfit(self, steps: int) -> str:
        """Words for how these frames differ from one for each of `steps`."""
        first, last = min(len(self), steps), max(len(self), steps) - 1
        which = f"frame {first:,} is" if first == last else f"frames {first:,} to {last:,} are"
        fault = "missing" if len(self) < steps else "extra"
        return f"{self.path} has {counted(len(self), 'frame')} for {counted(steps, 'step')}: {which} {fault}."


Clip = PictureFiles | VideoFile
