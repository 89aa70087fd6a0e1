"""Depth maps as LeRobot's image features: a 16-bit PNG or a float TIFF in each row."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from epistore.schemas.fields import Array, Field

_WRITTEN_AS = {
    "uint8": "uint16",  # LeRobot would divide eight bits by 255, as it does colours
    "uint16": "uint16",
    "float16": "float32",
    "float32": "float32",
    "float64": "float32",
}
_UNITS = {"mm": "millimetres", "m": "metres"}


def is_depth(field: Field) -> bool:
    if field.kind != "image" or field.shape[2:] not in ((), (1,)) or field.dtype not in _WRITTEN_AS:
        return False
    was_camera = (field.source_name or "").startswith("observation.images.")
    return "depth" in field.name.lower() or (was_camera and field.dtype != "uint8")


def unit_of(field: Field, metadata: Mapping[str, Any]) -> str:
    """The unit that a LeRobot source gave its depth images, or else the one that LeRobot would infer."""
    try:
        declared = metadata["features"][field.source_name]
        if declared["dtype"] == "image" and declared["info"]["depth_unit"] in _UNITS:
            return str(declared["info"]["depth_unit"])
    except (KeyError, TypeError):
        pass
    return "m" if field.dtype.startswith("float") else "mm"


def feature(field: Field, unit: str) -> dict[str, Any]:
    return {
        "dtype": "image",
        "shape": (*field.shape[:2], 1),
        "names": ["height", "width", "channels"],
        "info": {"is_depth_map": True, "depth_unit": unit},
    }


def note(field: Field, unit: str) -> str:
    return (
        f"{field.name} becomes a {_WRITTEN_AS[field.dtype]} depth image, declared to be in {_UNITS[unit]}. "
        "If it is not, change its depth_unit in meta/info.json."
    )


def encoded(frames: Array, field: Field) -> Array:
    """Each frame as the bytes of an image file."""
    from PIL import Image

    files = np.empty(len(frames), object)
    for row, frame in enumerate(frames):
        image = Image.fromarray(frame.reshape(field.shape[:2]).astype(_WRITTEN_AS[field.dtype]))
        file = io.BytesIO()
        if field.dtype.startswith("float"):
            image.save(file, "TIFF")
        else:
            image.save(file, "PNG", compress_level=1)
        files[row] = file.getvalue()
    return files
