"""LeRobot's name for a field."""

import re

from epistore.converters.exports import flat_name
from epistore.converters.exports.lerobot.depth import is_depth
from epistore.prep.frames.images import is_picture
from epistore.schemas.fields import Field, short_name

_NAMES = {"reward": "next.reward", "done": "next.done", "truncated": "next.truncated"}


def is_video(field: Field) -> bool:
    return field.kind == "image" and is_picture(field) and field.shape[2:] == (3,)


def feature_name(field: Field) -> str:
    if re.match(r"(observation|next|action|annotation)\.", field.source_name or ""):
        return flat_name(field.source_name or "", ".")
    if field.name in _NAMES:
        return _NAMES[field.name]
    name = flat_name(short_name(field.name), ".")
    if is_video(field) or is_depth(field):
        return f"observation.images.{name}"
    return f"observation.{name}" if field.role == "observation" else name
