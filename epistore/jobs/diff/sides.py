"""Opening the two datasets. A source that is held against a store is read as that store would take it."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from epistore.jobs.append.replay import replayed
from epistore.jobs.inputs.opening import Found, Sources, find_sources, open_sources
from epistore.jobs.inputs.recipes import RecipeArgument
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.options.base import flag
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing
from epistore.store import reader
from epistore.store.reader import Store


@dataclass(frozen=True)
class Sides:
    """`recipe_of` is the side whose recipe the other was read by, if any."""

    a: Source
    b: Source
    paths: tuple[str, str]
    recipe_of: Store | None = None
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Source]:
        return iter((self.a, self.b))


@contextlib.contextmanager
def open_sides(
    a: Sources,
    b: Sources,
    as_is: bool,
    config: RecipeArgument,
    options: Mapping[str, Any],
    workers: int | None,
    progress: Progress,
) -> Iterator[Sides]:
    """Options apply to both sides, or where only one is a store, to the other in place of its recipe."""
    found = [find_sources(side, config, options) for side in (a, b)]
    paths = _path(found[0]), _path(found[1])
    with contextlib.ExitStack() as stack:

        def opened(side: Found) -> Source:
            return stack.enter_context(open_sources(side, workers, progress)).source

        if _is_store(found[0]) == _is_store(found[1]):
            first, second = map(opened, found)
            yield Sides(first, second, paths, notes=_skipped(first, second))
            return

        store_is_first = _is_store(found[0])
        stored, given = found if store_is_first else reversed(found)
        store = stack.enter_context(reader.open(stored.inputs[0].path))
        by_recipe = not as_is and config is None and given.given <= {"transform"}
        if by_recipe:
            with _offering_as_is(store):
                sources = given.paths if given.episodes is None else given.episodes
                source = stack.enter_context(
                    replayed(store, sources, workers, progress, options.get("transform"))
                )
        else:
            source = opened(given)
        first, second = (store, source) if store_is_first else (source, store)
        notes = _skipped(first, second)
        if by_recipe and (flags := [flag(name) for name in store.manifest.recipe.changed()]):
            notes.append(
                f"{_path(given)} was read with the store's recipe ({listing(flags)}). "
                "--as-is reads it without."
            )
        yield Sides(first, second, paths, store if by_recipe else None, notes)


@contextlib.contextmanager
def _offering_as_is(store: Store) -> Iterator[None]:
    try:
        yield
    except (DataError, UsageError) as error:
        if store.manifest.recipe.changed():  # any other flag would replace the recipe that it was tried with
            error.flags = ["--as-is"]
            error.sequels = [f"It was read with the recipe of {store.label}."]
        raise


def _is_store(found: Found) -> bool:
    return len(found.inputs) == 1 and not found.downloads and reader.is_store(found.inputs[0].path)


def _path(found: Found) -> str:
    return listing(found.paths, 2, empty="the episodes from Python")


def _skipped(a: Source, b: Source) -> list[str]:
    notes = []
    for letter, source in (("A", a), ("B", b)):
        if places := [skipped.place for skipped in source.account.skipped]:
            parts = counted(len(places), "bad part")
            notes.append(f"{parts} of {letter} could not be compared: {listing(places, 3)}.")
    return notes
