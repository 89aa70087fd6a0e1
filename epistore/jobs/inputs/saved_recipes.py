"""`--save-config`: the options of a command, as a recipe file for the next recordings."""

import contextlib
from collections.abc import Iterator
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import msgspec

from epistore.converters import registry
from epistore.jobs.inputs.opening import Found
from epistore.jobs.outputs import check_output, write_output
from epistore.schemas.errors import UsageError
from epistore.schemas.recipe import Recipe

_HEADING = b"# A recipe for epistore. Use it with: epistore convert SRC... -o STORE --config THIS_FILE\n"


@contextlib.contextmanager
def saving_recipe(file: str | PathLike[str] | None, found: Found) -> Iterator[None]:
    """Writes the recipe to `file`, if there is one, once the block has shown that the recipe works."""
    if file is None:
        yield
        return
    if found.recipe.transform is not None:
        raise UsageError(
            "a recipe file cannot hold transform=.", "Save the recipe without it, and pass both."
        )
    if found.processors:
        raise UsageError("a recipe file cannot hold a function.", "Name the processor as module:function.")
    target = Path(file).expanduser()
    sources = [entry.path for entry in found.inputs]
    check_output(target, sources)
    text = _as_toml(found.recipe)
    yield
    check_output(target, sources)  # the block may have made a store around it
    write_output(target, text)


def _as_toml(recipe: Recipe) -> bytes:
    """Paths become absolute, so that the file works from any folder."""
    options = registry.all_options()
    table = {}
    for name, value in recipe.changed().items():
        if isinstance(value, PathLike):
            value = fspath(value)
        if options[name].is_path and isinstance(value, str) and Path(value).expanduser().exists():
            value = str(Path(value).expanduser().resolve())
        table[name.replace("_", "-")] = value
    try:
        return _HEADING + msgspec.toml.encode(_without_nulls(msgspec.to_builtins(table, str_keys=True)))
    except (TypeError, UnicodeError) as error:
        raise UsageError(f"TOML cannot hold these options: {error}.", "Leave --save-config out.") from None


def _without_nulls(value: Any) -> Any:
    """TOML has no null, and a recipe takes a missing key for one."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return value
