"""Recipes from TOML files, and from the arguments of the Python functions."""

import tomllib
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from epistore.converters.containers import json_text
from epistore.converters.containers.text import decode
from epistore.jobs.inputs.discover import discover, expand
from epistore.prep.actions.gamepad import number_games
from epistore.schemas.errors import DataError, EpistoreError, UsageError
from epistore.schemas.recipe import INHERITED, Recipe
from epistore.schemas.source import Account
from epistore.store.manifest import raw_manifest, read_manifest
from epistore.store.remote.location import locate

RecipeArgument = Recipe | str | PathLike[str] | None
_MAX_BYTES = 1 << 20


def make_recipe(config: RecipeArgument, options: Mapping[str, Any], sources: Sequence[Any] = ()) -> Recipe:
    """`options` over the recipe or recipe file `config`, over the settings of the stores among `sources`."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(config, Recipe):
        return Recipe.of(_with_tasks(_with_games(given), Path()), config)
    if config is None:
        return Recipe.of(_over_stores(_with_tasks(_with_games(given), Path()), sources))
    try:
        own, home = _read(Path(config)), Path(config).parent
        for name in ("tokenizer", "chat_template"):
            if isinstance(own.get(name), str) and (home / own[name]).exists():
                own[name] = str(home / own[name])
        return Recipe.of(
            _over_stores(_with_games(_with_tasks(own, home) | _with_tasks(given, Path())), sources)
        )
    except UsageError as error:
        raise error.at(file=config) from None


def _over_stores(options: Mapping[str, Any], sources: Sequence[Any]) -> dict[str, Any]:
    """Merging or filtering a store must not change its returns, windows or observations unasked."""
    format = Recipe.of({"format": options.get("format")})
    places = [place for place in map(locate, sources) if isinstance(place, Path) or raw_manifest(place)]
    found = [entry.path for entry in discover(places, format, Account())] if places else []
    recipes = [read_manifest(place).recipe for place in found if raw_manifest(place)]
    values = {name: {getattr(recipe, name) for recipe in recipes} for name in INHERITED}
    return {name: own.pop() for name, own in values.items() if len(own) == 1} | dict(options)


def take_processors(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options with a name in place of each function, since a recipe is data, and those functions."""
    functions: dict[str, Any] = {}

    def named(table: Any) -> Any:
        if not (isinstance(table, Mapping) and callable(function := table.get("processor"))):
            return table
        name = f"{getattr(function, '__name__', type(function).__name__)} (function {len(functions) + 1})"
        functions[name] = function
        return {**table, "processor": name}

    result = dict(named(options))
    if isinstance(result.get("tasks"), Mapping):
        result["tasks"] = {name: named(task) for name, task in result["tasks"].items()}
    return result, functions


def _with_tasks(options: Mapping[str, Any], home: Path) -> dict[str, Any]:
    """Each task's files, which may be globs, as absolute paths."""
    if not isinstance(options.get("tasks"), Mapping):
        return dict(options)
    tasks = {}
    for name, task in options["tasks"].items():
        if not isinstance(task, Mapping):
            raise UsageError(f"the task '{name}' is no table.", f"Write [tasks.{name}], and its files below.")
        own = {str(key).lower().replace("-", "_"): value for key, value in task.items()}
        patterns = files if isinstance(files := own.get("files", []), list | tuple) else [files]
        found = [
            entry.path
            for pattern in patterns
            for entry in expand(str(home / Path(str(pattern)).expanduser()))
        ]
        if folders := [path for path in found if path.is_dir()]:
            raise UsageError(f"the task '{name}' names a folder.", f"Use a glob: {folders[0]}/*.jsonl")
        tasks[name] = own | {"files": [str(path.resolve()) for path in found]}
    return {**options, "tasks": tasks}


def _with_games(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """A game mapping may be given as a store, a JSON file, labels or a dict."""
    if (given := options.get("game_mapping")) is None:
        return options
    if isinstance(given, str | PathLike):
        path = Path(given).expanduser()
        try:
            given = read_manifest(path).game_mapping if path.is_dir() else json_text.parse(path.read_bytes())
        except (OSError, EpistoreError) as error:
            cause = getattr(error, "cause", None) or f"{getattr(error, 'strerror', error)}."
            raise UsageError(
                f"--game-mapping cannot be read: {cause}", "Name a store or a JSON file.", file=path
            ) from None
    given = getattr(given, "game_mapping", given)
    if isinstance(given, Mapping) and isinstance(given.get("game_mapping"), Mapping):  # from `inspect --json`
        given = given["game_mapping"]
    if not (
        isinstance(given, Mapping)
        or (isinstance(given, list | tuple) and all(isinstance(g, str) for g in given))
    ):
        raise UsageError("--game-mapping must hold label: number pairs, or a list of labels.")
    return {**options, "game_mapping": number_games(given)}


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UsageError("this is over 1 MiB, and so no recipe.", "Give --config a TOML file of options.")
        table = tomllib.loads(decode(data).replace("\r\n", "\n").replace("\r", "\n"))
    except OSError as error:
        raise UsageError(f"the recipe cannot be read: {error.strerror}.", "Check the path.") from None
    except (tomllib.TOMLDecodeError, DataError, RecursionError) as error:
        remedy = 'Write each flag as a line such as: val-ratio = 0.1, or keep = ["obs/*"].'
        raise UsageError(f"the recipe is not valid TOML: {error}", remedy) from None
    options: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in ("no_windows", "no_add_bos", "no_add_eos") and isinstance(value, bool):
            name, value = name.removeprefix("no_"), not value
        if name in options:
            raise UsageError(f"'{key}' is set twice, in two spellings.", "Remove one.")
        options[name] = value
    return options
