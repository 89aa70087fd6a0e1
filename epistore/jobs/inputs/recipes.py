"""Recipes from TOML files, and from the arguments of the Python functions."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from epistore.converters.containers import json_text
from epistore.converters.containers.text import decode
from epistore.jobs.inputs.discover import expand
from epistore.prep.actions.gamepad import number_games
from epistore.schemas.errors import DataError, EpistoreError, UsageError
from epistore.schemas.recipe import INHERITED, Recipe
from epistore.store.manifest import read_manifest

RecipeArgument = Recipe | str | PathLike[str] | None
_MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class Given:
    """The options that the user set, over the recipe `base`. Errors name `file`, if some came from one."""

    values: Mapping[str, Any]
    base: Recipe = field(default_factory=Recipe)
    file: str | PathLike[str] | None = None

    def recipe(self, inherited: Mapping[str, Any]) -> Recipe:
        """`inherited` fills in what the user did not set. In `base`, a default counts as not set."""
        unset = {name: value for name, value in inherited.items() if not self._sets(name)}
        return self._checked(unset | dict(self.values))

    def without_inherited(self) -> Recipe:
        """Enough to find the sources with. Horizons cannot be checked before the stores' own are known."""
        return self._checked({**self.values, **{name: getattr(Recipe(), name) for name in INHERITED}})

    @property
    def sets_inherited(self) -> bool:
        return any(map(self._sets, INHERITED))

    def _sets(self, name: str) -> bool:
        return name in self.values or getattr(self.base, name) != getattr(Recipe(), name)

    def _checked(self, values: Mapping[str, Any]) -> Recipe:
        try:
            return Recipe.of(values, self.base)
        except UsageError as error:
            raise error.at(file=self.file) from None


def read_options(config: RecipeArgument, options: Mapping[str, Any]) -> Given:
    """`options` over the recipe or recipe file `config`."""
    given = {name: value for name, value in options.items() if value is not None}
    if config is None or isinstance(config, Recipe):
        return Given(_with_tasks(_with_games(given), Path()), config or Recipe())
    try:
        own, home = _read(Path(config)), Path(config).parent
        for name in ("tokenizer", "chat_template"):
            if isinstance(own.get(name), str) and (home / own[name]).exists():
                own[name] = str(home / own[name])
        return Given(_with_games(_with_tasks(own, home) | _with_tasks(given, Path())), file=config)
    except UsageError as error:
        raise error.at(file=config) from None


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
