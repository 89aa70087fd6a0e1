"""What holds between the files of a step log: episodes that run across them, and steps that they share."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from epistore.converters.assembly.ends.segments import Segmented
from epistore.jobs.inputs.discover import Input
from epistore.jobs.inputs.joining.episode_ids import chains_by_id
from epistore.jobs.inputs.joining.joined import Joined
from epistore.jobs.transforms.excerpts import Excerpts, skip
from epistore.schemas.episodes import UNFINISHED
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Ints
from epistore.schemas.findings import Skipped
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing

_LOGS = ("json", "pickle", "npz")
_PART = re.compile(r"(.*part[_ -]?)\d+(\..*)", re.IGNORECASE)


def check_no_doubles(parts: Sequence[Source], inputs: Sequence[Input]) -> None:
    """Refuses a folder that may hold the same steps twice. Files that are named or matched are as meant."""
    walked = {str(entry.path) for entry in inputs if entry.walked}
    shards = set()
    folders: dict[Path, dict[Path, str]] = {}  # the format of each log
    for part in parts:
        origin = part.origins[0]
        path = Path(origin.path)
        if origin.path in walked and origin.format == "gamepad":
            shards.add(path)
        elif origin.path in walked and origin.format in _LOGS and isinstance(part, Segmented):
            folders.setdefault(path.parent, {})[path] = origin.format
    for path in sorted(shards):
        unpacked = path.with_name(path.name.partition(".")[0])
        if unpacked != path and unpacked in shards:
            cause = f"it lies beside {unpacked}, which may hold the same steps."
            pattern = f"{path.parent}/*{''.join(path.suffixes)}"
            raise DataError(cause, f"Choose with a glob, such as '{pattern}'.", file=path)
    for folder, formats in folders.items():
        _check_logs(folder, formats)


def _check_logs(folder: Path, formats: dict[Path, str]) -> None:
    names = [path.name for path in formats]
    numbered = [match for name in names if (match := _PART.fullmatch(name))]
    stems = {re.sub(r"\.(gz|bz2|xz)$", "", name).rpartition(".")[0] for name in names}
    if len(set(formats.values())) > 1:
        what = " and ".join(sorted(set(formats.values()))) + " logs"
    elif 0 < len(numbered) < len(names):
        what = "numbered parts and a whole"
    elif len(stems) < len(names):
        what = "files of one name in two forms"
    else:
        return
    pattern = numbered[0].expand(r"\1*\2") if numbered else f"*{Path(names[0]).suffix}"
    raise DataError(
        f"the folder has both {what}, which may hold the same steps twice: {listing(names)}.",
        f"Choose the files with a glob, such as {shlex.quote(str(folder / pattern))}.",
        file=folder,
    )


def continue_episodes(source: Joined, inputs: Sequence[Input], recipe: Recipe) -> Source:
    """Applies `join_files`, and then leaves out the episodes that have a bad row."""
    episodes, account = source.episodes, source.account
    firsts = np.cumsum([0, *(len(part.episodes) for part in source.parts)])
    spoiled = {}
    for part, first in zip(source.parts, firsts.tolist(), strict=False):
        spoiled.update({first + episode: why for episode, why in part.spoiled.items()})
    is_log = np.repeat([isinstance(part, Segmented) for part in source.parts], np.diff(firsts))
    if not recipe.join_files and (chains := chains_by_id(source)) is not None:
        return _joined_by_id(source, chains, spoiled)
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


def _joined_by_id(source: Joined, chains: Ints, spoiled: dict[int, Skipped]) -> Source:
    """`chains` has, for each episode, the first of those with which it is one."""
    order = np.argsort(chains, kind="stable")
    firsts = np.flatnonzero(np.diff(chains[order], prepend=-1))
    across = len(np.unique(chains[chains != np.arange(len(chains))]))
    source.account.note(f"Files are joined by their ids, in {counted(across, 'episode')}.")
    in_order = Excerpts(source, order, np.zeros(len(order), np.int64), source.episodes.lengths[order])
    in_order.episodes = in_order.episodes.replace(numbers=source.episodes.numbers)
    places = {int(order[firsts].searchsorted(chains[episode])): why for episode, why in spoiled.items()}
    return skip(_merged(in_order, firsts), places)


def _after_a_gap(source: Joined, inputs: Sequence[Input]) -> Ints:
    """For each episode but the first, whether something that was skipped lies before it."""
    skipped = {entry.file for entry in source.account.skipped}
    lost = np.cumsum([str(entry.path) in skipped for entry in inputs]).tolist()
    lost_before = {str(entry.path): count for entry, count in zip(inputs, lost, strict=True)}
    files = source.episodes.origins
    follows_lost_file = np.diff(np.array([lost_before.get(o.path, 0) for o in source.origins])[files]) != 0
    is_damaged = np.array([origin.path in skipped for origin in source.origins])[files]
    gaps = follows_lost_file | is_damaged[:-1] | is_damaged[1:]
    if gaps.any():
        message = "Episodes are not joined across what was skipped, so the one after it may lack its start."
        source.account.warn("unfinished", message)
    return np.asarray(gaps)


def _merged(source: Source, firsts: Ints) -> Joined:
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
            "add --split-on timeout, or --split-on none. If it marks going on, add --map KEY=not_done.",
        )
