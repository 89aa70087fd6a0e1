"""A decoded frame as a player shows it: in its own colours, and the right way up."""

from typing import Any, NamedTuple

import numpy as np

from epistore.schemas.fields import Array

# FFmpeg numbers a colour matrix one way in a stream's tag (AVColorSpace), and another way in its scaler.
_BT709, _FCC, _BT601, _SMPTE240, _BT2020 = 1, 4, 5, 7, 9
_MATRIX_OF_TAG = {1: _BT709, 2: _BT601, 4: _FCC, 5: _BT601, 6: _BT601, 7: _SMPTE240, 9: _BT2020}
_FULL_RANGE = 2


class Orientation(NamedTuple):
    """What a display matrix, as phones write it, does to the stored pixels, in this order."""

    transposes: bool = False
    flips_rows: bool = False
    flips_columns: bool = False

    @classmethod
    def of(cls, frame: Any) -> "Orientation | None":
        """None if the matrix turns the frame by other than right angles."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # The pixel in column x and row y is shown in column a·x + c·y and row b·x + d·y.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32).tolist()[:5]
        straight, across = abs(a) + abs(d), abs(b) + abs(c)
        if min(straight, across) > max(straight, across) / 100:
            return None
        if across > straight:
            return cls(transposes=True, flips_rows=b < 0, flips_columns=c < 0)
        return cls(flips_rows=d < 0, flips_columns=a < 0)

    def apply(self, pixels: Array) -> Array:
        if self.transposes:
            pixels = pixels.swapaxes(0, 1)
        if self.flips_rows:
            pixels = pixels[::-1]
        if self.flips_columns:
            pixels = pixels[:, ::-1]
        return pixels


def colour_settings(frame: Any) -> dict[str, int]:
    """The arguments that make PyAV turn `frame` into RGB by its tags, which before version 17 it ignores."""
    matrix = _MATRIX_OF_TAG.get(frame.colorspace)
    if matrix is None or not frame.format.name.startswith("yuv"):
        return {}
    return {
        "src_colorspace": matrix,
        "src_color_range": frame.color_range,
        # RGB has no matrix, but those versions apply the settings only if the two sides differ.
        "dst_colorspace": _BT601 if matrix == _FCC else _FCC,
        "dst_color_range": _FULL_RANGE,
    }
