"""Which of a store's options hold for the sources that are added to it."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from epistore.jobs.inputs.opening import Found
from epistore.schemas.errors import UsageError
from epistore.schemas.manifest import Manifest
from epistore.schemas.recipe import OPTIONS, Recipe
from epistore.schemas.source import Account

# These name episodes or files of the first sources, and mean nothing for others.
FOR_FIRST_SOURCES = ("episodes", "exclude", "edits", "tasks")
# The store has settled these. New episodes are split by a hash, and new games take the next ids.
_SETTLED = ("val_ratio", "game_mapping")


def later_recipe(recipe: Recipe, skip_bad: bool) -> Recipe:
    defaults = {name: OPTIONS[name].default for name in (*FOR_FIRST_SOURCES, *_SETTLED)}
    return replace(recipe, **defaults, skip_bad=recipe.skip_bad or skip_bad)


def check_functions(recipe: Recipe, given: Mapping[str, Any]) -> None:
    """A recipe has only the names of the functions that it was made with."""
    needed = [name for name, value in recipe.changed().items() if _names_function(name, value)]
    if unknown := [name for name in given if name not in needed]:
        raise UsageError(
            f"append takes no {unknown[0]}: new sources are read by the store's own recipe.",
            "To change that, convert all sources again.",
        )
    if lacking := [name for name in needed if not callable(given.get(name))]:
        raise UsageError(
            f"the store was made with {getattr(recipe, lacking[0])}, and cannot hold Python code.",
            f"Pass it again: epistore.append(store, sources, {lacking[0]}=function).",
        )


def _names_function(name: str, value: Any) -> bool:
    """`take_functions` has put such a label in the function's place."""
    takes_function = name in OPTIONS and OPTIONS[name].takes_function
    return takes_function and bool(re.search(r"\(function \d+\)$", str(value)))


def allowing_absent_names(found: Found, manifest: Manifest) -> Found:
    """What `--drop` or `--map` named in the first sources need not be in later ones."""
    account = Account(left_out=dict.fromkeys(manifest.left_out), understood=set(manifest.recipe.mapping))
    account.extend(found.account)
    return dataclasses.replace(found, account=account)
