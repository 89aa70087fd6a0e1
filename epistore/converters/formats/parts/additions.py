"""Giving a recording the metadata and the cameras that lie beside it."""

from pathlib import Path

import msgspec

from epistore.converters import registry
from epistore.converters.assembly.cameras.beside import with_clips
from epistore.converters.assembly.cameras.clips import Clip, VideoFile
from epistore.converters.assembly.cameras.columns import named_cameras
from epistore.converters.assembly.keys.naming import language
from epistore.converters.formats.parts.bundles import Bundle, Part
from epistore.converters.formats.parts.joining import FORMAT
from epistore.converters.formats.parts.metadata import read_metadata
from epistore.converters.formats.parts.names import camera_in
from epistore.schemas.errors import DataError
from epistore.schemas.source import ScanContext, Source

_SELF_CONTAINED = ("chat", "gamepad")  # formats that find what lies beside them, or need nothing


def with_additions(source: Source, bundle: Bundle, context: ScanContext) -> Source:
    """`source` is the one recording of the bundle. What its format has read already is passed over."""
    format = source.origins[0].format
    if format in _SELF_CONTAINED:
        return source
    is_joined = format == FORMAT
    is_whole = len(source.episodes) == 1 or is_joined
    read = {Path(path).absolute() for path in source.account.companions}
    unread = [part for part in bundle.parts if part.is_metadata and part.path.absolute() not in read]
    if is_whole or len(unread) == 1:  # of several, each may describe one of the episodes
        for part in unread:
            _add_metadata(source, part, only_task=not is_whole)
    if not is_whole and not registry.named(format).cameras_beside:
        return source  # a whole dataset, whose videos are there to be looked at
    named = named_cameras(source, bundle.folder, bundle.folder, source.account) if is_joined else []
    return with_clips(source, named, _clips(source, bundle), {}, context)


def _add_metadata(source: Source, part: Part, only_task: bool) -> None:
    """What the recording says of itself comes first."""
    try:
        entries = read_metadata(part.path)
    except DataError as error:
        source.account.warn("left_out", f"{part.path} is left out: {error.cause}")
        return
    if only_task:
        if not (task := language(entries)):
            return
        entries = {"task": task}
    origin = source.origins[0]
    source.origins = [msgspec.structs.replace(origin, metadata=entries | origin.metadata)]
    source.account.companions.add(str(part.path))
    source.account.note("The small JSON, YAML or text files beside the steps are read as their metadata.")


def _clips(source: Source, bundle: Bundle) -> dict[str, Clip]:
    """By the name of their camera. A step log has taken those under its own folder."""
    format = registry.named(source.origins[0].format)
    has_images = any(field.kind == "image" for field in source.fields.values())
    clips: dict[str, Clip] = {}
    for part in bundle.parts:
        if part.clip is None:
            continue
        is_video = isinstance(part.clip, VideoFile)
        was_offered = format.cameras_beside and part.path.is_relative_to(Path(source.label).parent)
        if format.name != FORMAT and (was_offered or (is_video and has_images)):
            continue
        name = camera_in(part.key)
        clips[f"{name}_{part.path.suffix[1:]}" if name in clips else name] = part.clip
    return clips
