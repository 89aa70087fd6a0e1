"""Reading a store's sources again as it took them: first its conversion's, and then each append's."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from epistore.jobs.append.growing import followed_by
from epistore.jobs.append.ledger import Ledger
from epistore.jobs.append.recipe import allowing_absent_names, later_recipe
from epistore.jobs.append.sorting import match_inputs, narrowed, without_known
from epistore.jobs.inputs.opening import Found, Sources, find_sources, open_sources
from epistore.jobs.transforms.base import Forwarding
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
    first, *later = _batches(store, found)
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(open_sources(first, workers, progress)).source
        for batch in later:
            opening = open_sources(batch, workers, progress)
            source = followed_by(source, stack.enter_context(opening).source, store)
        if manifest.appends and found.episodes is not None and len(source.episodes) == len(store):
            source = _named_as(store, source)
        yield source


def _batches(store: Store, found: Found) -> list[Found]:
    """What the store does not know counts as the last append's, where the comparison will show it."""
    appends = store.manifest.appends
    if not appends or found.episodes is not None:
        return [found]
    ledger = Ledger(store)
    places = {
        entry: (match.entry.batch, match.entry.position)
        for entry, match in match_inputs(found.inputs, ledger).items()
    }
    unknown = len(appends), len(found.inputs)
    ordered = sorted(found.inputs, key=lambda entry: places.get(entry, unknown))
    recipes = [found.recipe, *(later_recipe(found.recipe, append.skip_bad) for append in appends)]
    batches = []
    for batch, recipe in enumerate(recipes):
        inputs = [entry for entry in ordered if places.get(entry, unknown)[0] == batch]
        downloads = []
        for download in found.downloads:
            others = {
                url for url, match in ledger.match_objects(download).items() if match.entry.batch != batch
            }
            if len(others) < len(download.objects):
                downloads.append(without_known(download, others))
        if inputs or downloads:
            own = replace(narrowed(found, inputs, downloads), recipe=recipe)
            batches.append(allowing_absent_names(own, store.manifest) if batch else own)
    return batches


def _named_as(store: Store, source: Source) -> Source:
    """Episodes from Python do not tell which append took them, and that decided their names and splits."""
    result = Forwarding(source)
    result.episodes = source.episodes.replace(names=store.episodes.names, splits=store.episodes.splits)
    return result
