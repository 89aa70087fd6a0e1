"""From the files, folders and globs that a user names to the inputs that are scanned."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from epistore.converters import registry
from epistore.converters.formats.parts.bundles import Bundle, find_bundles
from epistore.converters.formats.parts.metadata import is_metadata
from epistore.converters.formats.parts.names import names_metadata
from epistore.converters.formats.table import is_text_table
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account
from epistore.schemas.wording import choices, counted, listing, natural_key
from epistore.store.manifest import UNFINISHED, is_unfinished
from epistore.store.reader import is_store
from epistore.store.remote.hub.urls import advice_for
from epistore.store.remote.location import Location, Remote, locate, resolved
from epistore.store.writing.staging import recover

PathArgument = str | os.PathLike[str]


class Input(NamedTuple):
    """`named` is false for what was found in a folder or by a glob, which may turn out unrelated."""

    path: Any  # a Path, or the Remote of a store
    named: bool
    walked: Path | None = None  # the folder that it was found in, as the user named it
    bundle: Bundle | None = None  # the files that it may be one recording with


def discover(arguments: Sequence[PathArgument | Remote], recipe: Recipe, account: Account) -> list[Input]:
    """The files that the recipe lists come after those that are named."""
    given = {resolved(argument) for argument in arguments}
    arguments = [*arguments, *(file for file in recipe.listed_sources() if Path(file) not in given)]
    if not arguments:
        raise UsageError("no source was given.", "Name at least one file, folder or glob.")
    formats = list(registry.formats().values()) if recipe.format is None else [registry.named(recipe.format)]
    inputs: list[Input] = []
    ignored: list[Path] = []
    stores = {str(place): place for place in map(locate, arguments) if isinstance(place, Remote)}
    texts = [str(locate(own)) if str(locate(own)) in stores else str(own) for own in arguments]
    for argument in _numbered_in_order(texts, account):
        if argument in stores:
            inputs.append(Input(stores[argument], True))
            continue
        for path, named, *_ in expand(argument):
            if not path.is_dir() or _is_dataset(path, formats):
                inputs.append(Input(path, named))
                continue
            others: list[Path] = []
            found = sorted(_walk(path, formats, others, set()), key=_path_key)
            converted = [entry for entry in found if is_store(entry)]
            if len(converted) < len(found):  # beside recordings, a store is most likely their conversion
                others += converted
                found = [entry for entry in found if entry not in converted]
            walked = _bundled([Input(entry, False, path) for entry in found], others, path, recipe)
            if not walked:  # beside other recordings, text files are more likely notes
                tables = sorted(filter(is_text_table, others), key=_path_key)
                are_tables = set(tables)
                others = [file for file in others if file not in are_tables]
                walked = _bundled([Input(file, False, path) for file in tables], others, path, recipe)
            ignored += others
            if not walked and named:
                raise DataError(
                    f"the folder holds nothing that epistore reads: {listing(p.name for p in ignored)}.",
                    f"Name the files themselves. Known formats: {', '.join(registry.formats())}.",
                    file=path,
                )
            inputs += walked
    _check_distinct(inputs)
    others = []
    inputs = _bundled(inputs, others, None, recipe)
    account.ignored += map(str, ignored + others)
    return inputs


def _bundled(inputs: list[Input], others: list[Path], root: Path | None, recipe: Recipe) -> list[Input]:
    """Marks the inputs that may be parts of one recording, and moves metadata among the `others`.

    `root` is the folder that they were all found in. Without one, only the files that were named count.
    """
    if registry.implied(recipe) not in (None, "parts") or registry.by_rows(recipe):
        return inputs
    loose = [entry.path for entry in inputs if root or not entry.walked]
    files = [path for path in loose if isinstance(path, Path) and path.is_file()]
    if root is None and len(files) < 2:
        return inputs
    bundles = find_bundles([*files, *filter(Path.is_file, others)], root, recipe)
    owners = {file: bundle for bundle in bundles for part in bundle.data for file in part.files}
    no_data = {file for file in files if names_metadata(file) and is_metadata(file, recipe)}
    no_data |= {file for bundle in bundles for file in bundle.additions()}.intersection(files)
    result = [e._replace(bundle=owners.get(e.path, e.bundle)) for e in inputs if e.path not in no_data]
    represented = {entry.bundle for entry in result}
    for bundle in bundles:
        if bundle not in represented and bundle.may_need_joining:  # no format claims text files
            result += [Input(part.path, False, root, bundle) for part in bundle.data]
    if not result:
        return inputs
    others += sorted(no_data)
    return result


def note_ignored(account: Account) -> None:
    used = {Path(path).absolute() for path in account.companions}
    if paths := [path for path in account.ignored if Path(path).absolute() not in used]:
        account.notes.append(f"Ignored {counted(len(paths), 'path')} with no recordings: {listing(paths)}.")


def fingerprint(path: Path) -> tuple[int, int, str]:
    """Bytes, files, and a digest of the names, sizes and times of change: cheap at any size."""
    digest, size, count = xxhash.xxh3_64(), 0, 0
    for name, status in files_of(path):
        digest.update(os.fsencode(f"{name} {status.st_size} {status.st_mtime_ns}\n"))
        size, count = size + status.st_size, count + 1
    return size, count, digest.hexdigest()


def is_pattern(path: Path) -> bool:
    """Whether a path such as `wrist/*.png` stands for the files of a folder that have one suffix."""
    return path.stem == "*" and not path.exists()


def files_of(path: Path) -> Iterable[tuple[str, os.stat_result]]:
    if is_pattern(path):
        files = sorted(path.parent.glob(f"[!.]{path.name}"))
        return [(file.name, file.stat()) for file in files if file.is_file()]
    return _files(os.fspath(path), "", {path.resolve()}) if path.is_dir() else [(".", path.stat())]


def _files(folder: str, prefix: str, seen: set[Path]) -> Iterator[tuple[str, os.stat_result]]:
    """Hidden entries do not count: a store that is being built inside the folder is one."""
    with os.scandir(folder) as found:
        entries = sorted((entry for entry in found if not entry.name.startswith(".")), key=lambda e: e.name)
    for entry in entries:
        if entry.is_dir():
            if entry.is_symlink():
                real = Path(entry.path).resolve()
                if real in seen or Path(folder).resolve().is_relative_to(real):  # a link back up
                    continue
                seen.add(real)
            yield from _files(entry.path, f"{prefix}{entry.name}/", seen)
        elif entry.is_file():
            yield prefix + entry.name, entry.stat()


def _numbered_in_order(arguments: list[str], account: Account) -> list[str]:
    """Sorts neighbours that differ only in their numbers, since a shell puts part_10 before part_2."""
    runs = itertools.groupby(arguments, lambda argument: re.sub(r"[0-9]+", "0", argument))
    ordered = [argument for _, run in runs for argument in sorted(run, key=natural_key)]
    if ordered != arguments:
        account.notes.append(f"Files are taken in the order of their numbers: {listing(ordered, 3)}.")
    return ordered


def expand(argument: str) -> list[Input]:
    if not argument or re.match(r"[a-z0-9]+://", argument):
        raise UsageError(f"'{argument}' is not a path on this machine.", "Name a local file or folder.")
    path = Path(argument).expanduser()
    recover(path.resolve())
    if path.exists():
        return [Input(path, True)]
    if glob.has_magic(argument):
        matches = map(Path, glob.glob(os.fspath(path), recursive=True))  # noqa: PTH207 (may be absolute)
        if found := sorted(matches, key=_path_key):
            return [Input(match, False) for match in found]
        raise UsageError("no file matches this pattern.", "Check the folder and the suffix.", file=argument)
    if is_unfinished(path):
        raise UsageError(*UNFINISHED, file=argument)
    siblings = sorted(p.name for p in path.parent.glob("[!.]*")) if path.parent.is_dir() else []
    remedy = choices(path.name, siblings).partition("Known:")[0].strip() if siblings else ""
    remedy = f"{remedy or 'Check the path.'} {advice_for(argument)}".strip()
    raise UsageError("there is no such file or folder.", remedy, file=argument)


def _is_dataset(folder: Path, formats: Sequence[registry.Format]) -> bool:
    return is_store(folder) or any(f.markers and f.may_be(folder) and f.detect(folder) for f in formats)


def _walk(
    folder: Path, formats: Sequence[registry.Format], ignored: list[Path], seen: set[Path]
) -> Iterator[Path]:
    if folder.resolve() in seen:  # a link back up
        return
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir() and not _is_dataset(path, formats):
            yield from _walk(path, formats, ignored, seen)
        elif path.is_dir() or any(format.may_be(path) for format in formats):
            yield path
        else:
            ignored.append(path)


def _path_key(path: Path) -> list[tuple[list[str | int], str]]:
    return [natural_key(part) for part in path.parts]


def _check_distinct(inputs: Sequence[Input]) -> None:
    seen: dict[Location, Location] = {}
    for path, *_ in inputs:
        if (real := resolved(path)) in seen:
            raise UsageError(
                f"this is the same as {seen[real]}, so its episodes would count twice.",
                "Name it once.",
                file=path,
            )
        seen[real] = path
