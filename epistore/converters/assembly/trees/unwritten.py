"""Findings for rows that an HDF5 file declares but does not hold, as when a recorder stopped early."""

from collections.abc import Iterable, Mapping, Sequence

from epistore.converters.containers.arrays.hdf5_nodes import Node
from epistore.converters.containers.arrays.hdf5_storage import Rows
from epistore.schemas.episodes import Episodes, pieces
from epistore.schemas.findings import Finding, capped
from epistore.schemas.source import Source
from epistore.schemas.wording import listing

Absent = Mapping[str, Sequence[Rows]]  # by the array's path


def absent_rows(nodes: Iterable[Node]) -> Absent:
    return {node.path: node.absent for node in nodes if node.absent}


def by_episode(absent: Absent, episodes: Episodes) -> dict[int, Absent]:
    """Rows that are counted over all episodes, as the steps of each."""
    found: dict[int, dict[str, list[Rows]]] = {}
    for path, runs in absent.items():
        for start, stop in runs:
            for episode, first, end in pieces(episodes.ends, start, min(stop, episodes.steps)):
                found.setdefault(episode, {}).setdefault(path, []).append((first, end))
    return dict(sorted(found.items()))


def warn_of_unwritten(source: Source, absent: Mapping[int, Absent]) -> None:
    """Adds a finding for each episode, by its position, of which a field lacks rows."""
    fields = [*source.fields.values(), *source.episode_fields.values()]
    names = {field.source_name or field.name: field.name for field in fields}
    findings = []
    for episode, arrays in absent.items():
        firsts = {path: runs[0][0] for path, runs in arrays.items() if path in names}
        if not firsts:
            continue
        path = min(firsts, key=firsts.__getitem__)
        name, count = source.episodes.names[episode], sum(stop - start for start, stop in arrays[path])
        message = (
            f"{name} of {source.label} has rows of {listing(firsts, 3)} that were never written "
            f"({count:,} from step {firsts[path]:,}), which HDF5 reads as zeros or another fill value. "
            "If the recording stopped early, leave the episode out with --episodes."
        )
        number = int(source.episodes.numbers[episode])
        findings.append(Finding("absent_chunks", "warning", message, names[path], number, name, firsts[path]))
    source.account.findings += capped(findings, len(findings))
