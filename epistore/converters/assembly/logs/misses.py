"""What a search for steps came across, and the error that tells it if no steps are found."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from epistore.converters.assembly.keys.guessing import Held, undecided
from epistore.converters.assembly.logs.runs import Columns
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import brief, deep_outline, outline, text_of
from epistore.schemas.errors import DataError, UnrelatedFile
from epistore.schemas.recipe import Recipe
from epistore.schemas.wording import listing

_MOST_DICTS = 8
_MOST_KEYS = 64  # of each dict
_MOST_LEVELS = 2


class Misses:
    """`near` says why something that looks much like steps is none."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.near: DataError | None = None
        self._keys: list[str] = []
        self._dicts: list[tuple[Columns, int | None]] = []

    def note(self, table: Columns, found: Mapping[str, Any], count: int | None = None) -> None:
        """A dict with the roles that were `found`. `count` is how many like it were seen in a list."""
        names = [text_of(key) for key in islice(table, 20)]
        self._keys = (self._keys + names)[:40]
        if len(self._dicts) < _MOST_DICTS and not _has_like_dicts(table):
            self._dicts.append((table, count))
        if "action" not in found and "obs" in found and len(found) > 1 and deep_outline(found["obs"]).shape:
            cause = f"it has no action, only: {listing(names, 12)}."
            self.near = DataError(cause, "Name it with --map KEY=action.")

    def error(self, value: Any) -> DataError:
        """The error for a whole file's value, with the best guess at the roles of its keys."""
        content = f"it holds {brief(plain(value))}"
        if self._keys:
            content = f"its keys are {listing(dict.fromkeys(self._keys), 12)}"
        error = self.near or UnrelatedFile(
            f"there are no steps with an action and an observation or reward: {content}.",
            "If they have other names, say so with --map, such as --map u=action --map x=obs.",
        )
        if error.flags:
            return error
        for table, count in self._dicts:
            guess = undecided(_contents(table, count), self._recipe, error.cause, needs_observation=True)
            if guess.flags:
                error.remedy, error.details, error.flags = guess.remedy, guess.details, guess.flags
                error.lists_contents = True
                break
        return error


def _has_like_dicts(table: Columns) -> bool:
    """Whether a dict holds dicts of the same keys, which are then its episodes or steps."""
    inner = [item for item in map(plain, islice(table.values(), _MOST_KEYS)) if isinstance(item, Mapping)]
    return 2 * len(inner) > min(len(table), _MOST_KEYS) and all(
        item.keys() == inner[0].keys() for item in inner
    )


def _contents(table: Columns, count: int | None) -> list[Held]:
    """The values of a dict as arrays. A dict from a list is one step, unless its values have a time axis."""
    contents = _leaves(table, "", _MOST_LEVELS)
    if count is None or _share_an_axis([entry.shape for entry in contents if entry.shape]):
        return contents
    return [entry._replace(shape=(count, *entry.shape)) for entry in contents]


def _share_an_axis(shapes: Sequence[tuple[int, ...]]) -> bool:
    lengths = [shape[0] for shape in shapes]
    return any(len(shape) > 1 for shape in shapes) and len(shapes) > 1 and max(lengths) - min(lengths) <= 1


def _leaves(table: Columns, prefix: str, levels: int) -> list[Held]:
    leaves = []
    for key, item in islice(table.items(), _MOST_KEYS):
        name = f"{prefix}{text_of(key).strip()}"
        shape, leaf = outline(item)
        if isinstance(leaf, Mapping) and not shape and levels > 1:
            leaves += _leaves(leaf, f"{name}/", levels - 1)
        elif isinstance(leaf, int | float | np.number | np.bool_ | np.ndarray):
            leaves.append(Held(name, np.asarray(leaf).dtype.name, shape))
        else:
            leaves.append(Held(name, "text" if isinstance(leaf, str | bytes) else "object", shape))
    return leaves
