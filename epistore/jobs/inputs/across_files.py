"""What holds between the files of a step log: episodes that run across them, and steps that they share."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from epistore.converters.assembly.segments import Segmented
from epistore.jobs.inputs.discover import Input
from epistore.jobs.inputs.joined import Joined
from epistore.jobs.transforms.excerpts import skip
from epistore.schemas.episodes import UNFINISHED
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Ints
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing

_LOGS = ("json", "pickle", "npz")
_PART = re.compile(r"(.*part[_ -]?)\d+(\..*)", re.IGNORECASE)


def check_no_doubles(parts: Sequence[Source], inputs: Sequence[Input]) -> None:
    """Refuses a folder that may hold the same steps twice. Files that are named or matched are as meant."""
    walked, folders = {str(entry.path) for entry in inputs if entry.walked}, dict[Path, dict[Path, str]]()
    for origin in (part.origins[0] for part in parts if isinstance(part, Segmented)):
        if origin.format in _LOGS and origin.path in walked:
            folders.setdefault(Path(origin.path).parent, {})[Path(origin.path)] = origin.format
    shards = {
        Path(p.origins[0].path)
        for p in parts
        if p.origins[0].format == "gamepad" and p.origins[0].path in walked
    }
    for path in sorted(shards):
        if (unpacked := path.with_name(path.name.partition(".")[0])) in shards - {path}:
            cause = f"it lies beside {unpacked}, which may hold the same steps."
            raise DataError(
                cause, f"Choose with a glob, such as '{path.parent}/*{''.join(path.suffixes)}'.", file=path
            )
    for folder, formats in folders.items():
        numbered = [match for path in formats if (match := _PART.fullmatch(path.name))]
        first = next(iter(formats))
        stems = {re.sub(r"\.(gz|bz2|xz)$", "", path.name).rpartition(".")[0] for path in formats}
        if len(set(formats.values())) > 1:
            what = " and ".join(sorted(set(formats.values()))) + " logs"
        elif 0 < len(numbered) < len(formats):
            what = "numbered parts and a whole"
        elif len(stems) < len(formats):
            what = "files of one name in two forms"
        else:
            continue
        names = listing(path.name for path in formats)
        pattern = f"{numbered[0][1]}*{numbered[0][2]}" if numbered else f"*{first.suffix}"
        raise DataError(
            f"the folder has both {what}, which may hold the same steps twice: {names}.",
            f"Choose the files with a glob, such as {shlex.quote(str(folder / pattern))}.",
            file=folder,
        )


def continue_episodes(source: Joined, inputs: Sequence[Input], recipe: Recipe) -> Source:
    """Applies `join_files`, and then leaves out the episodes that have a bad row."""
    episodes, account = source.episodes, source.account
    firsts = np.cumsum([0, *(len(part.episodes) for part in source.parts)])
    spoiled = {
        int(first) + n: why
        for part, first in zip(source.parts, firsts, strict=False)
        for n, why in part.spoiled.items()
    }
    is_log = np.repeat([isinstance(part, Segmented) for part in source.parts], np.diff(firsts))
    runs_on = (episodes.endings[:-1] == UNFINISHED) & is_log[:-1] & is_log[1:]
    if recipe.join_files and recipe.items != "envs":
        runs_on &= ~_after_a_gap(source, inputs)
        starts = np.flatnonzero(np.concatenate([[True], ~runs_on]))
        spoiled = {int(starts.searchsorted(n, "right")) - 1: why for n, why in spoiled.items()}
        account.notes.append(
            f"--join-files continues {counted(int(runs_on.sum()), 'unfinished episode')} in what follows."
        )
        source = _merged(source, starts)
    elif across := np.flatnonzero(runs_on & (np.diff(episodes.origins) != 0)).tolist():
        files = listing((source.origins[episodes.origins[n]].path for n in across), 2)
        remedy = "If each goes on in the next file, add --join-files."
        account.warn("unfinished", f"An episode is unfinished at the end of {files}. {remedy}")
    if is_log.any():
        _warn_of_single_steps(source)
    return skip(source, spoiled)


def _after_a_gap(source: Joined, inputs: Sequence[Input]) -> Ints:
    """For each episode but the first, whether something that was skipped lies before it."""
    skipped = {entry.file for entry in source.account.skipped}
    lost = np.cumsum([str(entry.path) in skipped for entry in inputs]).tolist()
    before = {str(entry.path): count for entry, count in zip(inputs, lost, strict=True)}
    counts = np.array([before.get(origin.path, 0) for origin in source.origins])[source.episodes.origins]
    damaged = np.array([origin.path in skipped for origin in source.origins])[source.episodes.origins]
    gaps = (np.diff(counts) != 0) | damaged[:-1] | damaged[1:]
    if gaps.any():
        message = "Episodes are not joined across what was skipped, so the one after it may lack its start."
        source.account.warn("unfinished", message)
    return np.asarray(gaps)


def _merged(source: Joined, firsts: Ints) -> Joined:
    table = source.episodes
    lasts = np.append(firsts[1:], len(table)) - 1
    episodes = table.take(firsts).replace(
        lengths=np.add.reduceat(table.lengths, firsts),
        endings=table.endings[lasts],
        finals={name: present[lasts] for name, present in table.finals.items()},
        numbers=table.numbers[firsts] - firsts + np.arange(len(firsts)),  # keeps only the gaps of the skipped
        numbered=table.numbered - len(table) + len(firsts),
    )
    merged = Segmented(source, episodes, firsts, lasts)
    return Joined([merged], dict(source.fields), dict(source.episode_fields), source.account)


def _warn_of_single_steps(source: Joined) -> None:
    single, count = int((source.episodes.lengths == 1).sum()), len(source.episodes)
    if single >= max(3, count / 5):
        source.account.warn(
            "single_steps",
            f"{single:,} of {count:,} episodes have one step. If the flag marks a goal and not an end, "
            "add --split-on timeout, or --split-on none.",
        )
