"""Episodes given as Python dicts of arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from epistore.converters.naming import store_names
from epistore.converters.spool import EpisodeSpool
from epistore.converters.values import brief, flatten, to_array, to_json
from epistore.schemas.episodes import TERMINATED, TRUNCATED, UNKNOWN
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, ScanContext, Source

_LABEL = "<iterable>"
_TASK_KEYS = ("task", "language", "language_instruction", "lang")


def scan(episodes: Iterable[Any], context: ScanContext) -> Source:
    """Consumes `episodes` once. Each is on disk before the next is asked for, so buffers may be reused."""
    account = Account()
    spool = EpisodeSpool(_LABEL, context, account)
    for index, episode in enumerate(episodes):
        try:
            if not isinstance(episode, Mapping):
                raise DataError(f"expected a dict of arrays, but found {brief(episode)}.")
            _add(spool, f"episode_{index}", episode, context.recipe, account)
        except DataError as error:
            account.skip_or_raise(error.at(file=_LABEL, episode=f"episode_{index}"), context.recipe)
    return spool.source(Origin(_LABEL, "iterable"))


def _add(
    spool: EpisodeSpool, name: str, episode: Mapping[Any, Any], recipe: Recipe, account: Account
) -> None:
    leaves = list(flatten(episode))
    names = store_names(path for path, _ in leaves)
    arrays: dict[tuple[str, str], Array] = {}
    attributes: dict[str, Any] = {}
    for path, value in leaves:
        if path in attributes or (names[path], path) in arrays:
            raise DataError("two keys spell this name.", "Rename one.", field=path)
        if value is None or np.isscalar(value) or getattr(value, "ndim", None) == 0:
            attributes[path] = to_json(value.item() if hasattr(value, "item") else value)
            continue
        try:
            arrays[names[path], path] = to_array(value)
        except DataError as error:
            if recipe.needs(names[path], path):
                raise error.at(field=path) from None
            account.left_out[names[path]] = path
    length = _length(arrays, recipe)
    task = next((attributes[key] for key in _TASK_KEYS if isinstance(attributes.get(key), str)), None)
    name = attributes["name"] if isinstance(attributes.get("name"), str) else name
    spool.add(name, length, arrays, attributes, _ending(arrays), task)


def _length(arrays: Mapping[tuple[str, str], Array], recipe: Recipe) -> int:
    """That of the actions; without actions, of the rewards or else the first array."""
    if not arrays:
        raise DataError(
            "the episode has no arrays.", "Give each episode as {field: array with a row per step}."
        )
    for wanted in ("action", *recipe.action_keys, "reward"):
        for (name, path), values in arrays.items():
            if wanted in (name.partition("/")[0], name, path):
                return len(values)
    return len(next(iter(arrays.values())))


def _ending(arrays: Mapping[tuple[str, str], Array]) -> int:
    """A plain `done` gives no reason: it may stand for a timeout."""
    flags = {
        path.lower() if name != "truncated" else name: bool((values[-1] > 0.5).any())
        for (name, path), values in arrays.items()
        if len(values)
        and values.dtype != object
        and (name in ("done", "truncated") or "termina" in path.lower())
    }
    if any(flag for path, flag in flags.items() if path.startswith("termina")):
        return TERMINATED
    return TRUNCATED if flags.get("truncated") else UNKNOWN
