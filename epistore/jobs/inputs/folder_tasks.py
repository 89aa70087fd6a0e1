"""The task that a file such as `meta.json` or `task.txt` gives to all the recordings in its folder."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from epistore.converters.assembly.keys.naming import LANGUAGE_KEYS, language
from epistore.converters.formats.parts.metadata import is_metadata, read_metadata
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Source
from epistore.store.reader import Store

# Any other word in a name, as in `pick_meta.json`, may tie the file to one recording.
_GENERAL_WORDS = "|".join(("data_?set", "meta(data)?", "info", "config", *LANGUAGE_KEYS))
_GENERAL_NAME = re.compile(rf"(({_GENERAL_WORDS})[_-]?){{1,3}}\.(json|ya?ml|txt)", re.IGNORECASE)


def folder_metadata(paths: Iterable[str]) -> list[Path]:
    """Those of some files that, by their names, describe a whole folder."""
    return [path for path in map(Path, paths) if _GENERAL_NAME.fullmatch(path.name)]


def give_folder_tasks(parts: Sequence[Source], recipe: Recipe, account: Account) -> None:
    """A recording whose own file has no task takes that of the nearest folder above it."""
    used = {Path(path).absolute() for path in account.companions}
    tasks: dict[Path, tuple[Path, str]] = {}
    for file in folder_metadata(account.ignored):
        if file.absolute() not in used and (task := _task_in(file, recipe, account)):
            folder = file.absolute().parent
            tasks.setdefault(folder.parent if folder.name in ("meta", "metadata") else folder, (file, task))
    for part in parts if tasks else ():
        origin = part.origins[0]
        place = Path(origin.path).absolute()
        nearest = next((tasks[folder] for folder in (place, *place.parents) if folder in tasks), None)
        if nearest and not isinstance(part, Store) and not language(origin.metadata):
            file, task = nearest
            part.origins = [msgspec.structs.replace(origin, metadata={"task": task} | origin.metadata)]
            account.companions.add(str(file))
            account.note(f"The task in {file} is that of the episodes under its folder that have none.")


def _task_in(file: Path, recipe: Recipe, account: Account) -> str | None:
    try:
        return language(read_metadata(file)) if is_metadata(file, recipe) else None
    except DataError as error:
        account.warn("left_out", f"{file} is left out: {error.cause}")
        return None
