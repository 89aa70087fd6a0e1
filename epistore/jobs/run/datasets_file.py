"""Reading a file of datasets. All that can be refused without the data is refused here."""

import glob
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from epistore.converters import registry
from epistore.converters.trainers import TRAINERS
from epistore.jobs.inputs.recipes import option_names, read_options, read_toml
from epistore.jobs.inspect.judge import Judge
from epistore.jobs.run.statistics import Export
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.recipe import INHERITED

_Struct = TypeVar("_Struct", bound=msgspec.Struct)
_EXAMPLE = 'Write a table [datasets.NAME], with sources = ["demos/"] and output = "demos.zarr" below it.'


class _Keys(msgspec.Struct, kw_only=True):
    """The keys of a dataset that are no options of a recipe."""

    sources: str | list[str] = []
    output: str = ""
    config: str | None = None
    stats: dict[str, Any] | list[dict[str, Any]] = []
    strict: bool = False
    fail_on: str | list[str] = []
    ignore: str | list[str] = []
    workers: int | None = None


@dataclass(frozen=True)
class Dataset:
    """One table of the file over the file's defaults. Its paths are named from the working folder."""

    name: str
    sources: list[str]
    output: str
    config: str | None
    options: dict[str, Any]
    judge: Judge
    exports: list[Export]
    workers: int | None


def read_datasets(file: Path) -> list[Dataset]:
    try:
        defaults = option_names(read_toml(file))
        tables = defaults.pop("datasets", None)
        _check_names(defaults, [*_known_keys(), "datasets"])
        if not tables or not isinstance(tables, dict):
            raise UsageError("the file names no dataset.", _EXAMPLE)
        return [_dataset(name, table, defaults, file.parent) for name, table in tables.items()]
    except UsageError as error:
        raise error.at(file=file) from None


def _known_keys() -> list[str]:
    return [*_Keys.__struct_fields__, *registry.all_options()]


def _check_names(table: Mapping[str, Any], known: list[str]) -> None:
    for name in table:
        if name not in known:
            raise unknown_name("key", name.replace("_", "-"), [key.replace("_", "-") for key in known])


def _dataset(name: str, table: Any, defaults: dict[str, Any], home: Path) -> Dataset:
    if not isinstance(table, dict):
        raise UsageError(f"datasets.{name} is no table.", _EXAMPLE)
    try:
        values = defaults | option_names(table)
        _check_names(values, _known_keys())
        keys = _typed(values, _Keys)
        options = {
            key: _option(key, own, home) for key, own in values.items() if key not in _Keys.__struct_fields__
        }
        config = keys.config and _path(keys.config, home)
        _check_options(config, options)
        if not keys.output:
            raise UsageError("there is no output.", _EXAMPLE)
        if not keys.sources and not config and not options.get("tasks"):
            raise UsageError("there are no sources.", _EXAMPLE)
        judge = Judge.of(keys.strict, keys.fail_on, keys.ignore)
        check_kinds(judge)
        sources = [_pattern(source.replace("{name}", name), home) for source in _listed(keys.sources)]
        output = _path(keys.output.replace("{name}", name), home)
        exports = [_export(own, name, home) for own in _listed(keys.stats)]
        return Dataset(name, sources, output, config, options, judge, exports, keys.workers)
    except UsageError as error:
        error.cause = f"in [datasets.{name}], {error.cause}"
        raise


def check_kinds(judge: Judge) -> None:
    """An installed format may have kinds of its own, which only its data shows."""
    if not registry.installed_groups():
        judge.check_kinds()


def _typed(values: Mapping[str, Any], kind: type[_Struct]) -> _Struct:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        key = place.rstrip("`").replace("_", "-")
        raise UsageError(f"'{key}' has the wrong type: {problem}.") from None


def _check_options(config: str | None, options: Mapping[str, Any]) -> None:
    """But for those that name files, which an earlier dataset may yet make."""
    known = registry.all_options()
    names_files = {name for name, own in known.items() if own.is_document or own.lists_sources}
    plain = {name: value for name, value in options.items() if name not in names_files}
    read_options(config, plain).without_inherited()
    for name in plain.keys() & INHERITED:  # each alone, since stores among the sources may give the others
        known[name].checked(known[name].parsed(plain[name]))


def _export(table: Mapping[str, Any], name: str, home: Path) -> Export:
    values = option_names(table)
    if "trainer" in values:  # the name that it has in Python
        values.setdefault("for", values.pop("trainer"))
    _check_names(values, list(Export.__struct_encode_fields__))
    export = _typed(values, Export)
    if export.trainer not in TRAINERS:
        raise unknown_name("trainer", export.trainer, list(TRAINERS))
    if not export.output:
        raise UsageError("statistics have no output.", 'Add a file, or a folder such as output = "assets/".')
    output = _path(export.output.replace("{name}", name), home)
    if "://" in output:
        raise UsageError("statistics must go to a file on this machine.", "Name one, and upload it.")
    if export.output.endswith("/") or Path(output).is_dir():
        output = str(Path(output, TRAINERS[export.trainer].file))
    return msgspec.structs.replace(export, output=output)


def _option(name: str, value: Any, home: Path) -> Any:
    own = registry.all_options()[name]
    if own.lists_sources and isinstance(value, dict):
        return {key: _with_files(table, home) for key, table in value.items()}
    if (own.is_path or own.is_document) and isinstance(value, str):
        # What is a file in neither folder may be a name, such as that of a tokenizer on the hub.
        is_file = Path(_path(value, home)).exists() or Path(value).exists()
        return _path(value, home) if is_file else value
    return value


def _with_files(task: Any, home: Path) -> Any:
    if not isinstance(task, dict) or "files" not in task:
        return task
    return task | {"files": [_pattern(str(file), home) for file in _listed(task["files"])]}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _path(given: str, home: Path) -> str:
    return given if "://" in given or not given else str(home / Path(given).expanduser())


def _pattern(given: str, home: Path) -> str:
    """A path that may be a glob. Brackets in the name of the file's own folder are no part of that."""
    path = _path(given, home)
    if glob.has_magic(given) and not Path(path).exists():
        return _path(given, Path(glob.escape(str(home))))
    return path
