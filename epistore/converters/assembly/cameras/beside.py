"""The cameras of a step log: the pictures that it names, and the clips that lie beside it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from epistore.converters.assembly.cameras.clips import Clip, PictureFiles, VideoFile
from epistore.converters.assembly.cameras.columns import named_cameras
from epistore.converters.assembly.cameras.finding import FRAME_SUFFIXES, clips_among, tokens
from epistore.converters.assembly.cameras.ownership import loose_clips, own_clips
from epistore.converters.assembly.cameras.source import Camera, with_cameras
from epistore.schemas.errors import DataError, EpistoreError
from epistore.schemas.source import Account, ScanContext, Source
from epistore.schemas.wording import counted, listing, natural_key

Scan = Callable[[Path, ScanContext], Source]
_FEWEST_PICTURES = 4  # fewer are no camera, unless they fit the log


def scan_with_cameras(scan: Scan, log: Path, root: Path, context: ScanContext) -> Source:
    """`scan(log, context)` with the log's cameras. No picture outside `root` is taken."""
    source = scan(log, context)
    own, loose = own_clips(log, context.scratch), loose_clips(log, context.scratch)
    whole = _with_all_columns(source, scan, log, context) if own or loose else source
    return with_clips(source, named_cameras(whole, log.parent, root, source.account), own, loose, context)


def with_clips(
    source: Source,
    named: Sequence[Camera],
    own: dict[str, Clip],
    loose: dict[str, Clip],
    context: ScanContext,
) -> Source:
    """Adds the cameras that columns name, and the other clips. `loose` ones may be another log's."""
    cameras = list(named)
    if own or loose:
        folders = {file.rpartition("/")[0] for camera in cameras for file in camera.files()}
        used = {Path(path).resolve() for path in (*folders, *source.account.companions)}
        clips = {name: clip for name, clip in own.items() if clip.path.resolve() not in used}
        for name, clip in loose.items():
            if clip.path.resolve() not in used and _fits_by_count(clip, source):
                clips[name] = clip
        cameras += [camera for camera in _cameras(clips, source) if _is_taken(camera, source, context)]
    return with_cameras(source, cameras, context.recipe)


def _fits_by_count(clip: Clip, source: Source) -> bool:
    """Where the frames may be another log's, only their exact count makes them this one's."""
    frames, steps = _length(clip), source.episodes.steps
    if frames != steps and frames >= _FEWEST_PICTURES and _is_near(frames, steps):
        source.account.warn("left_out", f"A camera is not taken for {source.label}, as {clip.misfit(steps)}")
    return frames == steps


def _is_near(frames: int, steps: int) -> bool:
    return steps / 4 <= frames <= steps * 4


def warn_of_unused_frames(account: Account) -> None:
    """Videos and runs of pictures that no log took deserve more than a place among the ignored paths."""
    used = {Path(path).absolute() for path in account.companions}
    folders: dict[Path, list[str]] = {}
    for path in map(Path, account.ignored):
        if path.name.lower().endswith(FRAME_SUFFIXES) and path.absolute() not in used:
            folders.setdefault(path.parent, []).append(path.name)
    clips = [clip for folder, names in folders.items() for _, clip in clips_among(folder, names)]
    places = [clip.path for clip in clips if isinstance(clip, VideoFile) or len(clip) >= _FEWEST_PICTURES]
    if places:
        account.warn(
            "left_out",
            f"No log has the frames of {listing(dict.fromkeys(places), 3)}. If they are a camera, put them "
            "beside their log under its name, or name them in a column of the log.",
        )


def _with_all_columns(source: Source, scan: Scan, log: Path, context: ScanContext) -> Source:
    """A column that `--keep` or `--drop` left out may be the one that names the pictures."""
    if not source.account.left_out:
        return source
    try:
        whole = scan(log, replace(context, recipe=msgspec.structs.replace(context.recipe, keep=(), drop=())))
    except DataError:  # they left out what cannot be read
        return source
    return whole if whole.episodes.lengths.tolist() == source.episodes.lengths.tolist() else source


def _cameras(clips: dict[str, Clip], source: Source) -> Iterator[Camera]:
    """Clips whose names differ only in a number are one camera, if there are about as many as episodes."""
    episodes = source.episodes
    series: dict[tuple[str, ...], list[str]] = {}
    for name in sorted(clips, key=natural_key):
        series.setdefault(tokens(name)[0], []).append(name)
    for words, names in series.items():
        own = [clips[name] for name in names]
        if len(episodes) == 1 or len(own) == 1 or all(_length(clip) == episodes.steps for clip in own):
            yield from (Camera(name, [clips[name]]) for name in names)
        else:
            words = tuple(word for word in words if word.lower() not in ("episode", "ep", "traj", "demo"))
            yield Camera("_".join(words) or "image", _by_episode(names, own, source))


def _by_episode(names: Sequence[str], clips: Sequence[Clip], source: Source) -> Sequence[Clip | None]:
    """In the order of the episodes' ids or names if there is one for each, and otherwise by their numbers."""
    titles = [str(source.attributes(own).get("id", name)) for own, name in enumerate(source.episodes.names)]
    if len(clips) == len(titles):
        order = sorted(range(len(titles)), key=lambda episode: natural_key(titles[episode]))
        placed = dict(zip(order, clips, strict=True))
        return [placed[episode] for episode in range(len(titles))]
    numbered = {tokens(name)[1][-1:]: clip for name, clip in zip(names, clips, strict=True)}
    return [numbered.get(tokens(title)[1][-1:]) for title in titles]


def _is_taken(camera: Camera, source: Source, context: ScanContext) -> bool:
    """Frames that are nearly as many as the steps are a camera, and must then fit. Others get a warning."""
    clips = [clip for clip in camera.clips if clip is not None]
    if not clips:
        return False
    if not context.recipe.needs(camera.field_name(context.recipe), camera.name):
        return True  # to be listed as left out
    frames, steps = sum(map(_length, clips)), source.episodes.steps
    is_video = isinstance(clips[0], VideoFile)
    if frames != steps and frames < _FEWEST_PICTURES and isinstance(clips[0], PictureFiles):
        return False
    if is_video and any(field.kind == "image" for field in source.fields.values()):
        reason = "the log has images of its own, which it may only show"
    elif _is_near(frames, steps):
        return True
    elif not frames:
        reason = "it cannot be decoded, or PyAV (the extra 'video') is not installed"
    else:
        reason = f"it has {counted(frames, 'frame')} for {counted(steps, 'step')}"
    source.account.warn("left_out", f"{clips[0].path} is not taken as a camera of {source.label}: {reason}.")
    source.account.companions.update(camera.files())
    return False


def _length(clip: Clip) -> int:
    """A video that cannot be read has no frames."""
    try:
        return len(clip)
    except EpistoreError:
        return 0
