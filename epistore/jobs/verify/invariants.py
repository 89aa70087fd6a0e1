"""What must hold between a store's arrays, computed again from its rows."""

from collections.abc import Iterator

import numpy as np

from epistore.jobs.domains import domain_of
from epistore.jobs.stats.action_chunks import fit_chunks
from epistore.jobs.stats.fitting import fit_stats
from epistore.prep.blocks import blocks
from epistore.prep.sampling.windows import WindowIndex
from epistore.schemas.episodes import ENDINGS
from epistore.schemas.errors import EpistoreError
from epistore.schemas.findings import Finding
from epistore.schemas.progress import Progress
from epistore.schemas.stats import MEASURES
from epistore.store.paths import WINDOWS
from epistore.store.reader import Store


def broken_invariants(store: Store, threads: int, progress: Progress) -> Iterator[Finding]:
    try:
        if problems := list(_episodes(store)):
            yield from (Finding("episodes", "error", problem) for problem in problems)
            return
        yield from _windows(store)
        yield from _returns(store)
        for name in store.stats_names:
            yield from _statistics(store, name, threads, progress)
    except EpistoreError as error:
        yield Finding("damaged", "error", error.cause)


def _episodes(store: Store) -> Iterator[str]:
    episodes, manifest = store.episodes, store.manifest
    if (len(episodes), episodes.steps) != (manifest.episodes, manifest.steps) or (episodes.lengths < 0).any():
        yield f"meta/episode_ends does not rise to {manifest.steps:,} in {manifest.episodes:,} episodes."
        return
    if episodes.endings.max() >= len(ENDINGS) or episodes.origins.max() >= len(manifest.sources):
        yield "meta/ending or meta/source has a number that stands for nothing."
    for name, members in episodes.splits.items():
        is_rising = (np.diff(members, prepend=-1, append=len(episodes)) > 0).all()
        if len(members) != manifest.splits[name] or not is_rising:
            yield f"The split '{name}' is not {manifest.splits[name]:,} sorted episodes of the store."
    for name, field in store.fields.items():
        row = store.read([name], store.steps - 1)[name]
        if (row.dtype, row.shape[1:]) != (field.numpy_dtype, field.shape):
            yield f"{name} is {row.dtype} {row.shape[1:]}, but the manifest says {field.dtype} {field.shape}."
    domain_of(store).groups(store)  # raises if a group has lost a member


def _windows(store: Store) -> Iterator[Finding]:
    if store.manifest.windows is None:
        return
    index = WindowIndex(store.episode_ends, store.manifest.windows)
    stored = store.tree.column(WINDOWS, len(index))
    for start, stop in blocks(0, len(index), 32):
        wrong = np.flatnonzero((stored.slice(start, stop) != index.table(start, stop)).any(1))
        if len(wrong):
            yield Finding("windows", "error", f"Row {start + wrong[0]:,} of {WINDOWS} is not that window's.")
            return


def _returns(store: Store) -> Iterator[Finding]:
    """Each row against the next, which needs no second sum."""
    if not {"rtg", "reward"} <= store.fields.keys() or store.fields["reward"].shape:
        return
    gamma, ends = store.manifest.recipe.gamma, store.episode_ends
    for start, stop in blocks(0, store.steps, 16):
        rtg, reward = store.read(["rtg", "reward"], start, min(stop + 1, store.steps)).values()
        count = stop - start
        later = np.append(rtg[1:], 0)[:count] if gamma else np.zeros(count)
        first, last = ends.searchsorted([start, stop], "right")
        later[ends[first:last] - 1 - start] = 0  # nothing follows an episode's last step
        with np.errstate(all="ignore"):
            expected = reward[:count].astype(float) + gamma * later
            wrong = np.flatnonzero(~np.isclose(rtg[:count], expected, rtol=1e-12, atol=1e-12, equal_nan=True))
        if len(wrong):
            episode, step = store.episodes.locate(start + int(wrong[0]))
            what = f"has an rtg at step {step} that is not its reward plus the next one."
            yield Finding.at("returns", store.episodes, episode, what, "rtg", step, "error")
            return


def _statistics(store: Store, name: str, threads: int, progress: Progress) -> Iterator[Finding]:
    stats = store.stats(name)
    members = store.split(stats.split)
    counts = [len(store), *(append.first_episode for append in store.manifest.appends or ())]
    if not any(np.array_equal(stats.episodes, members[members < count]) for count in counts):
        yield Finding("statistics", "error", f"stats/{name} lists other episodes than its split has.")
        return
    groups = [[store.fields[field]] for field in stats.fields]
    episodes = store.episodes.replace(splits={"fitted": stats.episodes})  # an append may have added others
    found = dict(fit_stats(store.read, groups, episodes, "fitted", threads, progress).fields)
    if stats.chunking is not None:
        found["action"] = fit_chunks(store, stats.episodes, stats.chunking, False, threads, progress)
    for field, own in stats.fields.items():
        slack = 1e-9 * np.nan_to_num(own.std, posinf=0)
        for measure in MEASURES:
            stored, fitted = getattr(own, measure), getattr(found[field], measure)
            if not np.allclose(stored, fitted, rtol=1e-9, atol=slack, equal_nan=True):
                message = f"stats/{name} has another {measure} of {field} than its rows."
                yield Finding("statistics", "error", message, field)
                break
