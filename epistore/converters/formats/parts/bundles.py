"""Which files may belong to one recording, going by their names and places."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from epistore.converters.assembly.cameras.clips import Clip, PictureFiles
from epistore.converters.assembly.cameras.finding import FRAME_SUFFIXES, clips_among, is_inside
from epistore.converters.assembly.keys.naming import usual_name
from epistore.converters.formats.parts import names, reading, steps
from epistore.converters.formats.parts.metadata import is_metadata
from epistore.converters.formats.parts.ranges import ranges_among
from epistore.schemas.recipe import Recipe

# Folders that sort files by their kind. What is in them belongs to the folder above.
_KINDS = re.compile(
    r"data|arrays|low_?dim|logs?|steps|traj(s|ectories)?|meta(data)?|labels|annotations?|measurements?"
)
# Folders of one stream, as EuRoC's `imu0/data.csv`, or of the times of others.
_STREAMS = re.compile(r"(imu|cam(era)?|joints?|gripper|odom(etry)?|commands?|cmd)_?\d?|timestamps")
_MOST_PARTS = 32  # data files with unrelated names that may still be one episode


@dataclass(frozen=True)
class Part:
    """One file, or one run of files, of a recording.

    Attributes:
        path: The file, the first of its pictures, or the folder of its steps.
        key: Its name, without the words that all parts of the recording have.
        steps: The files, if it has one for each step.
        clip: Its frames, if it is a camera.
        is_metadata: Whether it describes the recording and holds no steps.
        ranges: The file that tells which of its `steps` make each episode.
        only_times: Whether it holds no steps, but may hold the times of a camera.
    """

    path: Path
    key: str
    steps: tuple[Path, ...] = ()
    clip: Clip | None = None
    is_metadata: bool = False
    ranges: Path | None = None
    only_times: bool = False

    @property
    def is_data(self) -> bool:
        return self.clip is None and not self.is_metadata and not self.only_times

    @property
    def files(self) -> tuple[Path, ...]:
        if self.ranges:
            return (*self.steps, self.ranges)
        return self.steps or (self.path,)


@dataclass(eq=False)
class Bundle:
    """Parts that may be one recording. Only their contents can tell."""

    folder: Path
    name: str
    parts: list[Part] = field(default_factory=list)
    is_whole_folder: bool = False

    @property
    def data(self) -> list[Part]:
        return [part for part in self.parts if part.is_data]

    @property
    def has_cameras(self) -> bool:
        return any(part.clip is not None for part in self.parts)

    @property
    def may_need_joining(self) -> bool:
        """A lone file is read by its own format, unless it may have only the actions to go with frames."""
        first, *others = self.data
        suffix = names.stem_and_suffix(first.path)[1]
        is_named_actions = names.role_in(first.key) == "action" and suffix not in reading.TABLES
        return bool(others or first.steps) or (self.has_cameras and (is_named_actions or suffix == ".npz"))

    def additions(self) -> Iterator[Path]:
        """The files of its metadata and cameras."""
        for part in self.parts:
            if isinstance(part.clip, PictureFiles):
                yield from map(part.path.with_name, part.clip.names)
            elif not part.is_data:
                yield part.path


def find_bundles(files: Iterable[Path], root: Path | None, recipe: Recipe) -> list[Bundle]:
    """The bundles among files that were found under `root`, or else were named one by one."""
    folders: dict[Path, list[Path]] = {}
    for file in files:
        folders.setdefault(file.parent, []).append(file)
    homes = {
        folder: parts for folder, own in folders.items() if (parts := _parts_in(folder, own, root, recipe))
    }
    if root is not None:
        homes = _lifted(homes, root)
    bundles = [bundle for home, parts in homes.items() for bundle in _bundles(home, parts)]
    return [b for b in bundles if b.data and (len(b.parts) > 1 or b.parts[0].steps)]


def _parts_in(folder: Path, files: Sequence[Path], root: Path | None, recipe: Recipe) -> list[Part]:
    parts, single = [], dict.fromkeys(filter(reading.is_readable, files))
    for key, run in steps.runs_of_steps(list(single), recipe):
        parts.append(Part(folder, key, tuple(run), ranges=ranges_among(single)))
        for file in parts[-1].files:
            del single[file]
    for file in files:
        if (file in single or not reading.is_readable(file)) and is_metadata(file, recipe):
            parts.append(Part(file, file.stem, is_metadata=True, only_times=names.names_times(file.stem)))
        elif file in single and reading.may_hold_data(file):
            parts.append(Part(file, names.stem_and_suffix(file)[0]))
        elif file in single and (names.names_times(file.stem) or reading.lists_pictures(file)):
            parts.append(Part(file, file.stem, only_times=True))
    frames = [file for file in files if file.suffix.lower() in FRAME_SUFFIXES]
    own = [file.name for file in frames if not file.is_symlink() or is_inside(file, root or folder)]
    for name, clip in clips_among(folder, own):
        first = clip.names[0] if isinstance(clip, PictureFiles) else clip.path.name
        parts.append(Part(folder / first, name, clip=clip))
    return parts


def _lifted(homes: dict[Path, list[Part]], root: Path) -> dict[Path, list[Part]]:
    """Moves the parts in folders such as `wrist/` and `actions/` up to the folder of their recording."""
    depth = max((len(folder.parts) for folder in homes), default=0)
    for level in range(depth, len(root.parts), -1):
        for folder in [folder for folder in homes if len(folder.parts) == level]:
            parts = _with_camera_times(homes[folder])
            if _holds_one_kind(folder, parts):
                del homes[folder]
                moved = [replace(part, key=_key_above(folder, part, parts)) for part in parts]
                homes.setdefault(folder.parent, []).extend(moved)
    return homes


def _with_camera_times(parts: list[Part]) -> list[Part]:
    """A folder with frames and their times, and nothing else, is a camera."""
    if any(part.clip for part in parts) and all(_is_times(part) for part in parts if part.is_data):
        return [replace(part, only_times=True) if part.is_data else part for part in parts]
    return parts


def _is_times(part: Part) -> bool:
    return not part.steps and names.names_times(part.key)


def _holds_one_kind(folder: Path, parts: Sequence[Part]) -> bool:
    data = [part for part in parts if part.is_data]
    if not data:
        has_camera = any(part.clip for part in parts)
        return has_camera or bool(_KINDS.fullmatch(folder.name.lower()))
    if any(known.fullmatch(folder.name.lower()) for known in (_KINDS, _STREAMS)) or usual_name(folder.name):
        return True
    return all(part.steps and steps.is_one_array(part.steps[0]) for part in data)


def _key_above(folder: Path, part: Part, parts: Sequence[Part]) -> str:
    run_folder = part.path.parent if isinstance(part.clip, PictureFiles) else part.path
    is_only_run = sum(not own.only_times for own in parts) == 1 and run_folder == folder
    if _KINDS.fullmatch(folder.name.lower()) and part.clip is None:
        return part.key
    if _STREAMS.fullmatch(folder.name.lower()) and part.key == "data":
        return folder.name
    return folder.name if is_only_run or not part.key else f"{folder.name}/{part.key}"


def _bundles(home: Path, parts: Sequence[Part]) -> list[Bundle]:
    data = [part for part in parts if part.is_data]
    actions = [part for part in data if names.role_in(part.key) == "action" and not _is_times(part)]
    tagged = {names.tag_of(part.key): _new_bundle(home, part) for part in actions}
    for part in data:
        if () not in tagged and not _place(part, tagged):
            tagged.setdefault(names.tag_of(part.key), _new_bundle(home, part))
    numbered = [names.numbers_in(" ".join(tag)) for tag in tagged]
    by_number = dict(zip(numbered, tagged.values(), strict=True))
    if len(by_number) < len(numbered):  # numbers alone do not tell them apart
        by_number = {}
    others = []
    for part in parts:
        if place := _place(part, tagged) or _place_by_number(part, by_number):
            bundle, tag = place
            bundle.parts.append(replace(part, key=names.without(part.key, tag)))
        else:
            others.append(part)
    bundles = list(tagged.values())
    if () in tagged:
        tagged[()].parts += others
        tagged[()].is_whole_folder = len(tagged) == 1
    elif len(bundles) == 1 and not numbered[0]:
        return [Bundle(home, home.absolute().name, bundles[0].parts + others, True)]
    elif len(bundles) == 1:  # a part with another number is that of another episode
        bundles[0].parts += [part for part in others if not names.numbers_in(_without_cameras(part.key))]
    if len(bundles) > 1 and len(actions) < 2 and _may_be_one_episode(data, bundles):
        return [Bundle(home, home.absolute().name, list(parts), True)]
    return bundles


def _new_bundle(home: Path, part: Part) -> Bundle:
    tag = names.tag_of(part.key)
    rest = [word for word in names.words_of(part.key) if word.text not in tag]
    return Bundle(home, names.without(part.key, rest) or home.absolute().name)


def _place(part: Part, tagged: dict[names.Tag, Bundle]) -> tuple[Bundle, list[names.Word]] | None:
    for phrase in names.phrases(part.key):
        if bundle := tagged.get(tuple(word.text for word in phrase)):
            return bundle, phrase
    return None


def _place_by_number(
    part: Part, by_number: dict[names.Tag, Bundle]
) -> tuple[Bundle, list[names.Word]] | None:
    """`video_3.mp4` belongs to `trajectory_3.npz`."""
    numbers = [word for word in names.words_of(_without_cameras(part.key)) if word.text.isdigit()]
    bundle = by_number.get(tuple(word.text for word in numbers))
    return (bundle, numbers) if bundle and numbers else None


def _without_cameras(key: str) -> str:
    """Blanks names such as `cam0`, whose number counts no episodes."""
    return re.sub(r"(?i)(camera|cam|view)_?\d(?!\d)", lambda match: " " * len(match[0]), key)


def _may_be_one_episode(data: Sequence[Part], bundles: Sequence[Bundle]) -> bool:
    """Not if files differ only in their numbers, or if several have parts of their own."""
    data = [part for part in data if not _is_times(part)]
    patterns = {re.sub(r"\d+", "0", part.key) for part in data}
    is_series = len(patterns) < len({part.key for part in data})
    with_parts = [
        bundle for bundle in bundles if len(bundle.parts) > 1 and not all(map(_is_times, bundle.data))
    ]
    return len(data) <= _MOST_PARTS and not is_series and len(with_parts) < 2
