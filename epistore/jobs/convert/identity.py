"""What a conversion was asked to do, to tell whether another is the same."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import xxhash

from epistore.converters import registry
from epistore.converters.assembly.cameras.clips import PICTURE_SUFFIXES
from epistore.jobs.inputs.discover import Input, files_of, fingerprint, is_pattern
from epistore.jobs.inputs.downloads import Download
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
    """Inputs are named from the store's folder, so that both may move together."""

    recipe: Recipe
    inputs: dict[str, Stamp]
    beside: dict[str, Stamp] = {}
    version: str = __version__

    @classmethod
    def of(
        cls, recipe: Recipe, inputs: Sequence[Input], downloads: Sequence[Download], target: Location
    ) -> "Conversion":
        stamps = _stamps([entry.path for entry in inputs], target)
        stamps |= {
            str(url): Stamp(*entry) for download in downloads for url, entry in download.objects.items()
        }
        values = recipe.changed()
        given = [values.get(name) for name, own in registry.all_options().items() if own.is_path]
        paths = [path for value in given for path in (value if isinstance(value, list | tuple) else [value])]
        named = [Path(path).expanduser() for path in paths if path]
        return cls(recipe, stamps, _stamps([path for path in named if path.exists()], target))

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
        return Conversion(self.recipe, inputs, beside)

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
        name = (
            os.path.relpath(place, target.parent)
            if isinstance(place, Path) and isinstance(target, Path)
            else str(place)
        )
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
