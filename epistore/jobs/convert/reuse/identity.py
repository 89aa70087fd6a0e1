"""What a conversion was asked to do, to tell whether another is the same."""

import contextlib
import json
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
from epistore.schemas.recipe import Recipe
from epistore.schemas.version import __version__
from epistore.store.manifest import raw_manifest
from epistore.store.paths import JOB_ARRAY
from epistore.store.reader import Store
from epistore.store.remote.location import Location, Remote, resolved

_HASHED_BYTES = 128 << 20
_SAMPLES = 16
_SAMPLE_BYTES = 16 << 10
_SAMPLE_STRIDE = 64 << 10  # the least, so that most of a small file is not read again


class Stamp(msgspec.Struct, frozen=True, array_like=True):
    """`content` tells a file that a checkout gave a new time. A large input may have only a `sample`."""

    size: int
    version: str
    content: str = ""
    sample: str = ""


class Conversion(msgspec.Struct, frozen=True):
    """Inputs are named from the store's folder, so that both may move together.

    `parts` are the metadata and the cameras that lay beside the inputs, whether or not they were read.
    `appended` has the inputs of each append since. `commits` has that of each source on the hub.
    `workdir` names the working folder, and `places` each path in the recipe, as inputs are named.
    """

    recipe: Recipe
    inputs: dict[str, Stamp]
    beside: dict[str, Stamp] = {}
    version: str = __version__
    parts: list[str] | None = None
    appended: list[dict[str, Stamp]] = []
    commits: dict[str, str] = {}
    workdir: str = ""
    places: dict[str, str] = {}

    @classmethod
    def of_store(cls, store: Store) -> "Conversion | None":
        """None for one that was made of episodes or with functions from Python."""
        recorded: Conversion | None = msgspec.convert(json.loads(store.tree.load(JOB_ARRAY)[0]), cls | None)
        return recorded

    @classmethod
    def of(cls, found: Found, target: Location) -> "Conversion":
        recipe, downloads = found.recipe, found.downloads
        stamps = stamps_of([entry.path for entry in found.inputs], target)
        stamps |= {
            str(url): Stamp(*entry) for download in downloads for url, entry in download.objects.items()
        }
        values = recipe.changed()
        given = [values.get(name) for name, own in registry.all_options().items() if own.is_path]
        paths = [path for value in given for path in (value if isinstance(value, list | tuple) else [value])]
        named = [os.fspath(path) for path in paths if path and Path(path).expanduser().exists()]
        places = {path: name_of(resolved(path), target) for path in (*named, *recipe.listed_sources())}
        parts = [name_of(resolved(path), target) for path in _gathered(map(str, _parts_beside(found)))]
        beside = stamps_of(map(resolved, named), target)
        commits = {str(url): url.commit for url, _ in downloads if url.is_hub}
        workdir = name_of(Path.cwd(), target)
        return cls(recipe, stamps, beside, parts=parts, commits=commits, workdir=workdir, places=places)

    def with_companions(self, paths: Iterable[str], target: Location) -> "Conversion":
        """Files that the formats read beside their own, whether or not they existed."""
        return msgspec.structs.replace(self, beside=self.beside | stamps_of(_gathered(paths), target))

    def with_contents(self, target: Location, of_any_size: bool) -> "Conversion":
        whole = of_any_size or self.is_small
        inputs, beside = (with_digests(stamps, target, whole) for stamps in (self.inputs, self.beside))
        return msgspec.structs.replace(self, inputs=inputs, beside=beside)

    @property
    def all_inputs(self) -> dict[str, Stamp]:
        """Those of the conversion and of each append. Of a source that has grown, the last stamp counts."""
        return {name: stamp for stamps in (self.inputs, *self.appended) for name, stamp in stamps.items()}

    @property
    def is_small(self) -> bool:
        """Whether reading all of its files costs next to nothing."""
        return sum(stamp.size for stamp in (self.all_inputs | self.beside).values()) <= _HASHED_BYTES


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


def name_of(place: Location, target: Location) -> str:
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


def stamps_of(places: Iterable[Location], target: Location) -> dict[str, Stamp]:
    stamps = {}
    for place in map(resolved, places):
        name = name_of(place, target)
        if (manifest := raw_manifest(place)) is not None:
            stamps[name] = Stamp(0, str(manifest.get("store_id")))
        elif isinstance(place, Path):
            stamps[name] = Stamp(*fingerprint(place)[::2]) if _exists(place) else Stamp(0, "absent")
    return stamps


def place_of(name: str, target: Location) -> Location:
    return resolved(name if "://" in name or isinstance(target, Remote) else target.parent / name)


def with_digests(stamps: dict[str, Stamp], target: Location, whole: bool) -> dict[str, Stamp]:
    """Each with the digest of all its bytes, or else of a sample."""
    key, digest = ("content", content_digest) if whole else ("sample", sample_digest)
    return {
        name: msgspec.structs.replace(stamp, **{key: digest(place_of(name, target))})
        for name, stamp in stamps.items()
    }


def content_digest(place: Location) -> str:
    digest, files = xxhash.xxh3_128(), _readable_files(place)
    for name, size, path in files:
        digest.update(os.fsencode(f"{name} {size}\n"))
        with path.open("rb") as file:
            while piece := file.read(1 << 20):
                digest.update(piece)
    return digest.hexdigest() if files else ""


def sample_digest(place: Location) -> str:
    """From a few pieces of a few files. It proves that two inputs differ, and never that they are equal."""
    digest, files = xxhash.xxh3_128(), _readable_files(place)
    for name, size, path in files[:: len(files) // _SAMPLES + 1]:
        digest.update(os.fsencode(f"{name} {size}\n"))
        with path.open("rb") as file:
            for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_STRIDE)):
                digest.update(os.pread(file.fileno(), _SAMPLE_BYTES, offset))
    return digest.hexdigest() if files else ""


def _readable_files(place: Location) -> list[tuple[str, int, Path]]:
    """The name, size and path of each file of an input. A URL and a store give none."""
    if isinstance(place, Remote) or not _exists(place) or raw_manifest(place):
        return []
    home = place.parent if is_pattern(place) else place
    return [(name, status.st_size, home / name) for name, status in files_of(place)]
