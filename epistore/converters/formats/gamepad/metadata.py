"""What a chunk's metadata says of its rate and of its place in a video."""

import math
from collections.abc import Mapping
from typing import Any

from epistore.converters.containers.media import video
from epistore.converters.containers.values import brief
from epistore.schemas.errors import DataError

Box = tuple[int, int, int, int]  # left, top, right, bottom


def origin_of(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """What the metadata says of the video, in `original_video` or beside it."""
    inner = metadata.get("original_video")
    return {**metadata, **(inner if isinstance(inner, dict) else {})}


def fps_of(metadata: Mapping[str, Any], rows: int) -> float | None:
    about = origin_of(metadata)
    size, duration = about.get("chunk_size", rows), about.get("duration")
    if duration is None and _is_number(about.get("start_time")) and _is_number(about.get("end_time")):
        duration = about["end_time"] - about["start_time"]
    if _is_number(size) and _is_number(duration) and duration > 0 and size > 0:  # type: ignore[operator]
        return float(size / duration)
    return float(about["fps"]) if _is_number(about.get("fps")) and about["fps"] > 0 else None


def start_frame(about: Mapping[str, Any]) -> int | None:
    if (start := about.get("start_frame")) is None:
        return None
    if not (_is_number(start) and start >= 0 and start == int(start)):
        raise DataError(f"its metadata has the start_frame {brief(start)}.", "Mend it.")
    return int(start)


def box_of(about: Mapping[str, Any], key: str, info: video.Probe) -> Box | None:
    """Corners or (x, y, w, h), as shares or in pixels of the original resolution, in pixels of this video."""
    if not (given := about.get(key)):
        return None
    by_corners = isinstance(given, dict) and "xbr" in given
    if isinstance(given, dict):
        orders = (("xtl", "ytl", "xbr", "ybr"), ("x", "y", "w", "h"), ("x", "y", "width", "height"))
        given = next(([given[k] for k in order] for order in orders if given.keys() >= set(order)), given)
    original = about.get("resolution") or [info.height, info.width]
    sound = all(isinstance(v, list) and all(map(_is_number, v)) for v in (given, original))
    if not sound or (len(given), len(original)) != (4, 2) or min(original) <= 0:
        cause = f"its metadata has the {key} {brief(about[key])} at the resolution {brief(original)}."
        raise DataError(cause, "Give [x, y, w, h], and [height, width].")
    left, top, right, bottom = given if by_corners else (*given[:2], given[0] + given[2], given[1] + given[3])
    height, width = (1, 1) if max(given) <= 1 else original
    x, y = info.width / width, info.height / height
    # The overlay is rounded outwards, so that none of it is left.
    down, up = (math.floor, math.ceil) if "overlay" in key else (round, round)
    return (
        max(0, down(left * x)),
        max(0, down(top * y)),
        min(info.width, max(0, up(right * x))),
        min(info.height, max(0, up(bottom * y))),
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e15
