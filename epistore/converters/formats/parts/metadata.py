"""Small files that describe a recording, and hold none of its steps."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from epistore.converters.assembly.keys.naming import LANGUAGE_KEYS, SUCCESS_KEYS
from epistore.converters.assembly.logs import keys
from epistore.converters.containers import json_text
from epistore.converters.containers.budget import Budget
from epistore.converters.containers.values import deep_outline, outline, to_json, too_deep
from epistore.converters.formats.parts.names import names_metadata, role_word
from epistore.schemas.errors import DataError
from epistore.schemas.limits import MAX_METADATA_BYTES
from epistore.schemas.recipe import Recipe

_YAML = (".yaml", ".yml")
_REPLIES = frozenset({"messages", "conversations", "conversation", "completion", "response", "chosen"})
_LONGEST_SETTING = 16  # numbers in a list, such as a pose as a matrix


def is_metadata(path: Path, recipe: Recipe) -> bool:
    """A JSON file that cannot be read is none, so that it is reported as the data that it may be."""
    suffix = path.suffix.lower()
    with contextlib.suppress(DataError, OSError):
        if suffix not in (".json", ".txt", *_YAML) or path.stat().st_size > MAX_METADATA_BYTES:
            return False
        if suffix == ".txt":
            return _key_of_text(path) is not None
        return suffix in _YAML or _describes(path, recipe)
    return False


def read_metadata(path: Path) -> dict[str, Any]:
    """A text file gives one entry, such as `instruction` for instruction.txt."""
    if path.suffix.lower() == ".json":
        return json_text.read_object(path)
    try:
        text = json_text.decode(path.read_bytes())
        if path.suffix.lower() == ".txt":
            return {str(_key_of_text(path)): text.strip()}
        return _yaml_entries(text, path)
    except DataError as error:
        raise error.at(file=path) from None


def _key_of_text(path: Path) -> str | None:
    stem = path.stem.lower()
    return next((key for key in (*LANGUAGE_KEYS, *SUCCESS_KEYS) if f"_{stem}".endswith(f"_{key}")), None)


def _yaml_entries(text: str, path: Path) -> dict[str, Any]:
    import yaml

    class Loader(yaml.SafeLoader):
        """Takes a value with an unknown tag, such as a NumPy scalar, as the name of that tag."""

    Loader.add_multi_constructor("", lambda _loader, tag, _node: f"<{tag}>")
    try:
        document = yaml.load(text, Loader)
    except RecursionError:
        raise too_deep() from None
    except (yaml.YAMLError, ValueError) as error:
        raise DataError(f"it is not valid YAML: {' '.join(str(error).split())}.", "Mend it.") from None
    budget = Budget(len(text))
    budget.left = 256 * MAX_METADATA_BYTES  # aliases can repeat a value without end
    return dict(to_json(document if isinstance(document, Mapping) else {path.stem: document}, budget))


def _describes(path: Path, recipe: Recipe) -> bool:
    if not json_text.start_of(path, 256).lstrip().startswith("{"):
        return False
    if not isinstance(document := json_text.parse(path.read_bytes()), dict):
        return False
    tables = list(_tables(to_json(document)))
    actions = [deep_outline(found["action"]) for t in tables if "action" in (found := keys.roles(t, recipe))]
    if names_metadata(path):  # it may well have the names, bounds or means of the actions
        shapes = [shape for shape, leaf in actions if isinstance(leaf, int | float)]
        has_rows = any(len(shape) > 1 or shape[:1] > (4 * _LONGEST_SETTING,) for shape in shapes)
        return not has_rows and not any(_lists_steps(table, recipe) for table in tables)
    lengths = [len(value) for table in tables for value in table.values() if isinstance(value, list)]
    if actions or role_word(path.stem) or max(lengths, default=0) > _LONGEST_SETTING:
        return False
    return _REPLIES.isdisjoint(document) and not any(_lists_rows(table) for table in tables)


def _tables(value: Any) -> Iterator[dict[str, Any]]:
    """The dicts in a value, going by the first item of each list."""
    if isinstance(value, list) and value:
        yield from _tables(value[0])
    elif isinstance(value, dict):
        yield value
        for item in value.values():
            yield from _tables(item)


def _lists_steps(table: dict[str, Any], recipe: Recipe) -> bool:
    lists = [value for value in table.values() if isinstance(value, list)]
    inner = [item for value in lists for item in _tables(value)]
    return any(keys.holds_steps(keys.roles(item, recipe)) for item in inner)


def _lists_rows(table: dict[str, Any]) -> bool:
    """Whether it has more rows than a camera's matrix does, or rows under `data`."""
    shapes = {key: outline(value).shape for key, value in table.items()}
    return any(len(shape) > 1 and (shape[0] > 4 or key == "data") for key, shape in shapes.items())
