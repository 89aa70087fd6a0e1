"""Recipes from TOML files, and from the arguments of the Python functions."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from epistore.converters import registry
from epistore.converters.containers import json_text
from epistore.jobs.inputs.discover import expand
from epistore.schemas.errors import DataError, EpistoreError, UsageError, unknown_name
from epistore.schemas.options.base import declared, flag
from epistore.schemas.recipe import INHERITED, OPTIONS, Recipe
from epistore.schemas.wording import printable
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
        built_in = {name: value for name, value in values.items() if name in OPTIONS}
        others = {name: value for name, value in values.items() if name not in OPTIONS}
        try:
            format_options = _format_options(others, self.base)
            return Recipe.of(built_in | {"format_options": format_options}, self.base)
        except UsageError as error:
            raise error.at(file=self.file) from None


def read_options(config: RecipeArgument, options: Mapping[str, Any]) -> Given:
    """`options` over the recipe or recipe file `config`."""
    if config is None or isinstance(config, Recipe):
        return Given(_resolved(options), config or Recipe())
    try:
        written = option_names(read_toml(Path(config)))
        own = {name: value for name, value in written.items() if options.get(name) is None}
        return Given(_resolved(own, Path(config).parent) | _resolved(options), file=config)
    except UsageError as error:
        raise error.at(file=config) from None


def take_functions(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options with a name in place of each function, since a recipe is data, and those functions."""
    functions: dict[str, Any] = {}

    def named(name: str, value: Any) -> Any:
        own = OPTIONS.get(name)
        if own and own.takes_function and callable(value):
            label = f"{getattr(value, '__name__', type(value).__name__)} (function {len(functions) + 1})"
            functions[label] = value
            return label
        if own and own.lists_sources and isinstance(value, Mapping):
            return {key: all_named(table) for key, table in value.items()}
        return value

    def all_named(table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        return {name: named(name, value) for name, value in table.items()}

    return all_named(options), functions


def _resolved(options: Mapping[str, Any], home: Path | None = None) -> dict[str, Any]:
    """The options that are given, flat, with the files that they name. `home` is a recipe file's folder."""
    options = dict(options)
    nested = options.pop("format_options", None) or {}
    if not isinstance(nested, Mapping):
        raise UsageError("format_options is no table.", "Give each option of a format by its own name.")
    known = registry.all_options()
    resolved = {}
    for name, value in (*nested.items(), *options.items()):
        if name not in known:
            raise unknown_name("option", name, list(known))
        own = known[name]
        if own.lists_sources and isinstance(value, Mapping):
            value = {key: _with_files(key, table, home or Path()) for key, table in value.items()}
        elif own.is_document and isinstance(value, str | PathLike):
            value = _read_document(name, Path(value).expanduser())
        elif own.beside_recipe and isinstance(value, str) and home and (home / value).exists():
            value = str(home / value)
        if value is not None:
            resolved[name] = value
    return resolved


def _with_files(name: str, task: Any, home: Path) -> dict[str, Any]:
    """A task whose files, which may be globs, are absolute paths."""
    if not isinstance(task, Mapping):
        raise UsageError(f"the task '{name}' is no table.", f"Write [tasks.{name}], and its files below.")
    own = {str(key).lower().replace("-", "_"): value for key, value in task.items()}
    patterns = own.get("files", [])
    if not isinstance(patterns, list | tuple):
        patterns = [patterns]
    found = [entry.path for p in patterns for entry in expand(str(home / Path(str(p)).expanduser()))]
    if folders := [path for path in found if path.is_dir()]:
        raise UsageError(f"the task '{name}' names a folder.", f"Use a glob: {folders[0]}/*.jsonl")
    return own | {"files": [str(path.resolve()) for path in found]}


def _read_document(name: str, path: Path) -> Any:
    """A store's manifest, or what a JSON file holds."""
    try:
        document = read_manifest(path) if path.is_dir() else json_text.parse(path.read_bytes())
    except OSError as error:
        cause = f"{error.strerror}."
    except EpistoreError as error:
        cause = error.cause
    else:
        if document is not None:
            return document
        cause = "it holds only null."
    raise UsageError(f"{flag(name)} cannot be read: {cause}", "Name a store or a JSON file.", file=path)


def _format_options(given: Mapping[str, Any], base: Recipe) -> dict[str, Any]:
    """The options of installed formats as a manifest gives them back, so that equal recipes compare equal."""
    values = {name: value for name, value in base.format_options.items() if name not in given}
    for group in registry.installed_groups():
        for name, own in declared(group).items():
            if name in given and (value := own.checked(own.parsed(given[name]))) != own.default:
                try:
                    values[name] = json.loads(json.dumps(msgspec.to_builtins(value), allow_nan=False))
                except (TypeError, ValueError):
                    raise UsageError(f"{flag(name)} cannot be {value!r}: JSON cannot hold it.") from None
    return values


def read_toml(path: Path) -> dict[str, Any]:
    text = ""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UsageError("this is over 1 MiB, and so no recipe.", "Give --config a TOML file of options.")
        text = json_text.decode(data).replace("\r\n", "\n").replace("\r", "\n")
        return tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"the recipe cannot be read: {error.strerror}.", "Check the path.") from None
    except (tomllib.TOMLDecodeError, DataError, RecursionError) as error:
        remedy = 'Write each flag as a line such as: val-ratio = 0.1, or keep = ["obs/*"].'
        details = _faulty_line(text, error)
        raise UsageError(f"the recipe is not valid TOML: {error}", remedy, details=details) from None


def _faulty_line(text: str, error: Exception) -> list[str]:
    """The line that the parser names, with invisible characters such as a no-break space spelled out."""
    place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
    if place is None or not text:
        return []
    return [printable(text.split("\n")[int(place[1]) - 1][:100])]


def option_names(table: Mapping[str, Any]) -> dict[str, Any]:
    """A TOML table with its keys spelled as the Python keywords are."""
    negations = {f"no_{name}" for name, own in registry.all_options().items() if own.default is True}
    options: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in negations and isinstance(value, bool):
            name, value = name.removeprefix("no_"), not value
        if name in options:
            raise UsageError(f"'{key}' is set twice, in two spellings.", "Remove one.")
        options[name] = value
    return options
