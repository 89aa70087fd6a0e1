"""LeRobot's name for a field."""

import re

from epistore.converters.exports import flat_name
from epistore.prep.images import is_picture
from epistore.schemas.fields import Field, short_name

_NAMES = {"reward": "next.reward", "done": "next.done", "truncated": "next.truncated"}


def is_video(field: Field) -> bool:
    return field.kind == "image" and is_picture(field) and field.shape[2:] == (3,)


def feature_name(field: Field) -> str:
    if re.match(r"(observation|next|action|annotation)\.", field.source_name or ""):
        return flat_name(field.source_name or "", ".")
    prefix = "observation.images." if is_video(field) else "observation." * (field.role == "observation")
    return _NAMES.get(field.name) or prefix + flat_name(short_name(field.name), ".")
