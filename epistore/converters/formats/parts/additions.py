"""Giving a recording the metadata and the cameras that lie beside it."""

import re
from pathlib import Path

import msgspec

from epistore.converters.assembly.cameras.clips import Clip, VideoFile
from epistore.converters.assembly.cameras.source import Camera, with_cameras
from epistore.converters.formats.parts.bundles import Bundle, Part
from epistore.converters.formats.parts.joining import FORMAT
from epistore.converters.formats.parts.metadata import read_metadata
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source

_SELF_CONTAINED = ("chat", "gamepad")  # formats that find what lies beside them, or need nothing
_FOLDER_OF_CAMERAS = re.compile(r"^((images?|imgs?|videos?|frames|cameras?|obs|observations?)/)+", re.I)
_PREVIEW = re.compile(r"(videos?|preview|render(ing)?|replay|rollout|vis\w*)?", re.IGNORECASE)


def with_additions(source: Source, bundle: Bundle, recipe: Recipe) -> Source:
    """`source` is the one recording of the bundle. What its format has read already is passed over."""
    if source.origins[0].format in _SELF_CONTAINED:
        return source
    read = {Path(path).absolute() for path in source.account.companions}
    if len(source.episodes) == 1 or source.origins[0].format == FORMAT:
        for part in bundle.parts:
            if part.is_metadata and part.path.absolute() not in read:
                _add_metadata(source, part)
    cameras = [
        Camera(_camera_name(part), [part.clip])
        for part in bundle.parts
        if part.clip and Path(part.clip.files()[0]) not in read and _is_camera(part, part.clip, source)
    ]
    return with_cameras(source, cameras, recipe)


def _add_metadata(source: Source, part: Part) -> None:
    """What the recording says of itself comes first."""
    try:
        entries = read_metadata(part.path)
    except DataError as error:
        source.account.warn("left_out", f"{part.path} is left out: {error.cause}")
        return
    origin = source.origins[0]
    source.origins = [msgspec.structs.replace(origin, metadata=entries | origin.metadata)]
    source.account.companions.add(str(part.path))
    source.account.note("The small JSON, YAML or text files beside the steps are read as their metadata.")


def _camera_name(part: Part) -> str:
    name = _FOLDER_OF_CAMERAS.sub("", part.key)
    return name or ("video" if isinstance(part.clip, VideoFile) else "image")


def _is_camera(part: Part, clip: Clip, source: Source) -> bool:
    """Videos beside a recording are often made from it, to be looked at."""
    images = [name for name, field in source.fields.items() if field.kind == "image"]
    name = _camera_name(part)
    if isinstance(clip, VideoFile) and images and (_PREVIEW.fullmatch(name) or f"obs/{name}" in images):
        return False
    if len(source.episodes) == 1:
        return True
    try:
        if len(clip) == source.episodes.steps:
            return True
        problem = clip.misfit(source.episodes.steps)
    except DataError as error:
        problem = f"{clip.path} cannot be read: {error.cause}"
    source.account.warn("left_out", f"{problem} It is no camera of {source.label}, and is left out.")
    return False
