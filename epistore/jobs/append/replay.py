"""Reading a store's sources again as it took them: first its conversion's, and then each append's."""

import contextlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs

from epistore.jobs.append.growing import followed_by
from epistore.jobs.append.ledger import Entry, Ledger, Match
from epistore.jobs.append.recipe import allowing_absent_names, later_recipe
from epistore.jobs.append.regrown import episodes_from, twins
from epistore.jobs.append.sorting import match_inputs, narrowed, without_known
from epistore.jobs.inputs.discover import Input
from epistore.jobs.inputs.opening import Found, Sources, find_sources, open_sources
from epistore.jobs.transforms.base import Forwarding
from epistore.jobs.transforms.episodes.splits import DrawSplits
from epistore.jobs.transforms.excerpts import select
from epistore.jobs.transforms.function.run import Function
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.store.reader import Store


@contextlib.contextmanager
def replayed(
    store: Store, sources: Sources, workers: int | None, progress: Progress, transform: Function | None
) -> Iterator[Source]:
    """What the store should hold, by its recipe. The sources of a store that grew may be in any order."""
    manifest = store.manifest
    found = find_sources(sources, manifest.recipe, {"transform": transform}, as_converted=True)
    with contextlib.ExitStack() as stack:

        def opened(batch: Found) -> Source:
            return stack.enter_context(open_sources(batch, workers, progress)).source

        if not manifest.appends:
            yield opened(found)
        elif found.episodes is not None:
            source = opened(found)
            yield _named_as(store, source) if len(source.episodes) == len(store) else source
        else:
            source, *later = _as_taken(Ledger(store), found, opened)
            for part in later:
                source = followed_by(source, part, store)
            yield source


def _as_taken(ledger: Ledger, found: Found, opened: Callable[[Found], Source]) -> Iterator[Source]:
    """The episodes of each batch. A source that grew is read for each batch that took some of it."""
    matches = match_inputs(found.inputs, ledger)
    entries = {str(given.path): match.entry for given, match in matches.items()}
    regrown = {path: entry for path, entry in entries.items() if len(ledger.versions(entry)) > 1}
    for batch, own in _batches(ledger, found, matches).items():
        if not any(str(given.path) in regrown for given in own.inputs):
            yield opened(own)
            continue
        recipe = own.recipe  # its splits were drawn from the episodes that there were then
        unsplit = opened(replace(own, recipe=structs.replace(recipe, val_ratio=None)))
        source = _as_of(batch, unsplit, regrown, ledger)
        if recipe.val_ratio is not None:
            source = DrawSplits(recipe.val_ratio, recipe.seed, recipe.transform is not None)(source)
        yield source


def _as_of(batch: int, source: Source, regrown: Mapping[str, Entry], ledger: Ledger) -> Source:
    """Without the episodes that another batch took. Those that none took count as the last one's."""
    store = ledger.store
    firsts = [append.first_episode for append in store.manifest.appends or ()]
    batches = np.full(len(source.episodes), batch)
    for path, entry in regrown.items():
        own = episodes_from(source, path)
        batches[own] = ledger.versions(entry)[-1].batch
        for stored, twin in twins(store, ledger.episodes_from(entry), source, own).items():
            batches[twin] = bisect_right(firsts, stored)
    return select(source, np.flatnonzero(batches == batch))


def _batches(ledger: Ledger, found: Found, matches: Mapping[Input, Match]) -> dict[int, Found]:
    """What the store does not know counts as the last append's, where the comparison will show it."""
    store = ledger.store
    appends = store.manifest.appends or []
    positions = {given: {len(appends): len(found.inputs)} for given in found.inputs}  # in each of its batches
    for given, match in matches.items():
        positions[given] = {own.batch: own.position for own in (*ledger.versions(match.entry), match.entry)}
    recipes = [found.recipe, *(later_recipe(found.recipe, append.skip_bad) for append in appends)]
    batches = {}
    for batch, recipe in enumerate(recipes):
        places = {given: own[batch] for given, own in positions.items() if batch in own}
        inputs = sorted(places, key=places.__getitem__)
        downloads = []
        for download in found.downloads:
            others = {
                url for url, match in ledger.match_objects(download).items() if match.entry.batch != batch
            }
            if len(others) < len(download.objects):
                downloads.append(without_known(download, others))
        if inputs or downloads:
            own = replace(narrowed(found, inputs, downloads), recipe=recipe)
            batches[batch] = allowing_absent_names(own, store.manifest) if batch else own
    return batches


def _named_as(store: Store, source: Source) -> Source:
    """Episodes from Python do not tell which append took them, and that decided their names and splits."""
    result = Forwarding(source)
    result.episodes = source.episodes.replace(names=store.episodes.names, splits=store.episodes.splits)
    return result
