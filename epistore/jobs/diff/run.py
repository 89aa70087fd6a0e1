"""The stages of `diff`: digest both sides, pair their episodes, and look at the pairs that differ."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Unpack

import numpy as np

from epistore.jobs.diff.cameras import Losses
from epistore.jobs.diff.changes import Changes
from epistore.jobs.diff.digests import Digests, digest
from epistore.jobs.diff.drift import find_drift
from epistore.jobs.diff.episodes import EpisodeLists
from epistore.jobs.diff.fields import Wanted, field_changes, metadata_changes, shared_fields
from epistore.jobs.diff.matching import Matching
from epistore.jobs.diff.sides import Sides, open_sides
from epistore.jobs.domains import domain_of
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.opening import Sources
from epistore.jobs.inputs.recipes import RecipeArgument
from epistore.schemas.differences import Dataset, DiffReport
from epistore.schemas.failures import interrupts
from epistore.schemas.options.keywords import Keywords
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.wording import listing


@interrupts.watched()
def diff(
    a: Sources,
    b: Sources,
    *,
    ignore: str | Sequence[str] = (),
    as_is: bool = False,
    config: RecipeArgument = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[Keywords],
) -> DiffReport:
    """Tells how the dataset `b` differs from `a`: in fields, episodes, splits and statistics.

    Where only one side is a store, the other is read with that store's recipe, so that a source equals
    the store that was made from it.

    Example:
        >>> epistore.diff("reach.hdf5", "reach.zarr").equal
        True

    Args:
        a: A store, or any sources that `convert` takes.
        b: Likewise.
        ignore: Names or globs of the fields, labels, attributes and metadata that are not compared.
        as_is: Read a source without the recipe of the store that it is compared with.
        config: A `Recipe`, or the path of a recipe file.
        workers: How many cores to use. The default is all.
        progress: An object that is told how far the work is.
        **options: Fields of `Recipe`. They apply to both sides, or where only one is a store, to the
            other in place of that store's recipe.

    Returns:
        All that differs. A difference raises nothing: `equal` is then false.
    """
    progress = progress or Progress()
    globs = Recipe.of({"keep": ignore}).keep  # a list of names, however it is spelled
    ignored: set[str] = set()

    @cache
    def wanted(name: str) -> bool:
        if any(name == glob or fnmatchcase(name, glob) for glob in globs):
            ignored.add(name)
        return name not in ignored

    with open_sides(a, b, as_is, config, options, workers, progress) as sides:
        report = _compare(sides, wanted, Executor(workers).workers, progress)
    if globs:
        report.notes.append(f"Ignored: {listing(sorted(ignored), empty='nothing has such a name')}.")
    return report


def _compare(sides: Sides, wanted: Wanted, threads: int, progress: Progress) -> DiffReport:
    a, b = sides
    fields = shared_fields(a.fields, b.fields, wanted)
    episode_fields = shared_fields(a.episode_fields, b.episode_fields, wanted).values()
    losses = Losses(sides)
    exact = {name: field for name, field in fields.items() if not losses.explains(name)}
    ours = digest(a, 0, exact, episode_fields, wanted, progress)
    theirs = digest(b, 1, exact, episode_fields, wanted, progress)

    matching = Matching(sides, (ours, theirs), exact)
    changes = Changes(sides, matching.a, matching.b, losses, progress)
    changes.find(fields, ours, theirs, wanted)
    lists = EpisodeLists(sides, matching)
    changed = lists.changed(changes)
    other_values = [field for name, field in exact.items() if not _has_same_episodes(name, ours, theirs)]
    report = DiffReport(
        a=Dataset(sides.paths[0], len(a.episodes), a.episodes.steps),
        b=Dataset(sides.paths[1], len(b.episodes), b.episodes.steps),
        nouns=domain_of(a).nouns,
        fields=list(field_changes(a, b, wanted)),
        metadata=metadata_changes(a, b, (matching.a, matching.b), wanted),
        unchanged=len(matching.a) - len(changed),
        added=lists.unpaired(1),
        removed=lists.unpaired(0),
        changed=changed,
        renamed=lists.renamed(),
        renumbered=lists.pairs(changes.renumbered),
        reordered=lists.reordered(),
        splits=lists.split_moves(),
        lossy=losses.report(changed),
        drift=find_drift(sides, other_values, threads, progress),
        notes=list(sides.notes),
    )
    if unlike := [name for name in a.fields if name in b.fields and name not in fields and wanted(name)]:
        report.notes.append(f"Values of another shape or kind were not compared: {listing(unlike)}.")
    in_content = report.fields or report.metadata or report.added or report.removed or report.changed
    in_place = report.renamed or report.renumbered or report.reordered or report.splits
    report.equal = not (in_content or in_place)
    return report


def _has_same_episodes(name: str, ours: Digests, theirs: Digests) -> bool:
    """Whether a field holds the same episodes on both sides, in any order."""
    return np.array_equal(np.sort(ours.fields[name]), np.sort(theirs.fields[name]))
