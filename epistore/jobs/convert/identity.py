"""What a conversion was asked to do, to tell whether another is the same."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import xxhash

from epistore.converters import registry
from epistore.converters.assembly.cameras.clips import PICTURE_SUFFIXES
from epistore.converters.assembly.cameras.ownership import loose_clips, own_clips
from epistore.jobs.inputs.discover import files_of, fingerprint, is_pattern
from epistore.jobs.inputs.folder_tasks import folder_metadata
from epistore.jobs.inputs.opening import Found
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe, flag
from epistore.schemas.version import __version__
from epistore.schemas.wording import listing
from epistore.store.manifest import raw_manifest
from epistore.store.remote.location import Location, Remote, resolved

_HASHED_BYTES = 128 << 20


class Stamp(msgspec.Struct, frozen=True, array_like=True):
    """`content` is there for small inputs, which a fresh checkout gives new times."""

    size: int
    version: str
    content: str = ""


class Conversion(msgspec.Struct, frozen=True):
    """Inputs are named from the store's folder, so that both may move together.

    `parts` are the metadata and the cameras that lay beside the inputs, whether or not they were read.
    """

    recipe: Recipe
    inputs: dict[str, Stamp]
    beside: dict[str, Stamp] = {}
    version: str = __version__
    parts: list[str] | None = None

    @classmethod
    def of(cls, found: Found, target: Location) -> "Conversion":
        recipe, downloads = found.recipe, found.downloads
        stamps = _stamps([entry.path for entry in found.inputs], target)
        stamps |= {
            str(url): Stamp(*entry) for download in downloads for url, entry in download.objects.items()
        }
        values = recipe.changed()
        given = [values.get(name) for name, own in registry.all_options().items() if own.is_path]
        paths = [path for value in given for path in (value if isinstance(value, list | tuple) else [value])]
        named = [Path(path).expanduser() for path in paths if path]
        parts = [_name(resolved(path), target) for path in _gathered(map(str, _parts_beside(found)))]
        return cls(recipe, stamps, _stamps([path for path in named if path.exists()], target), parts=parts)

    def with_companions(self, paths: Iterable[str], target: Location) -> "Conversion":
        """Files that the formats read beside their own, whether or not they existed."""
        return msgspec.structs.replace(self, beside=self.beside | _stamps(_gathered(paths), target))

    def with_contents(self, target: Location) -> "Conversion":
        if sum(stamp.size for stamp in (*self.inputs.values(), *self.beside.values())) > _HASHED_BYTES:
            return self
        inputs, beside = (
            {
                name: Stamp(own.size, own.version, _content(_place(name, target)))
                for name, own in stamps.items()
            }
            for stamps in (self.inputs, self.beside)
        )
        return msgspec.structs.replace(self, inputs=inputs, beside=beside)

    def changes(self, now: "Conversion", target: Location) -> Iterator[str]:
        """From this job, which was recorded, to the one that is asked for now."""
        defaults = {name: own.default for name, own in registry.all_options().items()}
        earlier, later = self.recipe.changed(), now.recipe.changed()
        for name in earlier | later:
            before, after = earlier.get(name, defaults.get(name)), later.get(name, defaults.get(name))
            if before != after:
                yield f"{flag(name)} was {before!r:.80}, and is {after!r:.80}."
        for words, some, others in (("is new", now, self), ("is no longer a source", self, now)):
            if names := [name for name in some.inputs if name not in others.inputs]:
                yield f"{listing(names, 3)} {words}."
        if self.parts is not None and (added := set(now.parts or ()).difference(self.parts, now.inputs)):
            yield f"{listing(sorted(added), 3)} is new."
        if self.inputs.keys() == now.inputs.keys() and list(self.inputs) != list(now.inputs):
            yield "The sources are in another order."
        current = _stamps([_place(name, target) for name in self.beside], target) | now.inputs
        recorded = self.inputs | self.beside
        changed = [
            name
            for name, stamp in recorded.items()
            if name in current and not _is_unchanged(stamp, current[name], _place(name, target))
        ]
        if changed:
            yield f"{listing(changed, 3)} has changed."


def _parts_beside(found: Found) -> Iterator[Path]:
    """The first picture of a camera stands for the rest."""
    yield from folder_metadata(found.account.ignored)
    for bundle in {entry.bundle for entry in found.inputs if entry.bundle}:
        yield from (file for part in bundle.parts for file in part.files)
    look = Path(uuid.uuid4().hex)  # a folder's listing is kept for one look only
    for path, _, walked, _ in found.inputs:
        if not walked and isinstance(path, Path) and path.is_file():
            with contextlib.suppress(DataError, OSError):  # the scan reports it
                if registry.format_of(path, registry.implied(found.recipe)).cameras_beside:
                    clips = own_clips(path, look) | loose_clips(path, look)
                    yield from (Path(clip.files()[0]) for clip in clips.values())


def _name(place: Location, target: Location) -> str:
    if isinstance(place, Path) and isinstance(target, Path):
        return os.path.relpath(place, target.parent)
    return str(place)


def _gathered(paths: Iterable[str]) -> list[Path]:
    """The pictures of a folder, which may be millions, get one stamp under a name such as `wrist/*.png`."""
    places = set()
    for path in map(Path, paths):
        places.add(path.with_name(f"*{path.suffix}") if path.suffix.lower() in PICTURE_SUFFIXES else path)
    return sorted(places, key=str)


def _exists(place: Path) -> bool:
    return (place.parent if is_pattern(place) else place).exists()


def _is_unchanged(before: Stamp, now: Stamp, place: Location) -> bool:
    if before.version == now.version:
        return True
    return bool(before.content) and before.size == now.size and before.content == _content(place)


def _stamps(places: Iterable[Location], target: Location) -> dict[str, Stamp]:
    stamps = {}
    for place in map(resolved, places):
        name = _name(place, target)
        if (manifest := raw_manifest(place)) is not None:
            stamps[name] = Stamp(0, str(manifest.get("store_id")))
        elif isinstance(place, Path):
            stamps[name] = Stamp(*fingerprint(place)[::2]) if _exists(place) else Stamp(0, "absent")
    return stamps


def _place(name: str, target: Location) -> Location:
    return resolved(name if "://" in name or isinstance(target, Remote) else target.parent / name)


def _content(place: Location) -> str:
    if isinstance(place, Remote) or not _exists(place) or raw_manifest(place):
        return ""
    digest = xxhash.xxh3_128()
    home = place.parent if is_pattern(place) else place
    for name, status in files_of(place):
        digest.update(os.fsencode(f"{name} {status.st_size}\n"))
        with (home / name).open("rb") as file:
            while piece := file.read(1 << 20):
                digest.update(piece)
    return digest.hexdigest()
