"""The episodes of several sources, as one."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from epistore.converters.assembly import agreement
from epistore.jobs.inputs.joining.aligning import aligned
from epistore.jobs.inputs.joining.merge_advice import with_ways_to_merge
from epistore.prep.casting import widen
from epistore.schemas.episodes import Episodes, pieces
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.packets import CodedFrame
from epistore.schemas.parts import narrowed, part_of
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Source


def join(parts: Sequence[Source], recipe: Recipe, account: Account) -> "Joined":
    """All episodes of `parts`, which must agree on the fields that the recipe needs."""
    per_step, per_episode = [], []
    views = aligned(parts, recipe, account)
    for part in views:
        per_step.append(_needed(part.fields.values(), recipe, account))
        per_episode.append(_needed(part.episode_fields.values(), recipe, account))
    _share_column_names(per_step)
    signatures = [
        agreement.signature(fields.values(), episode_fields.values())
        for fields, episode_fields in zip(per_step, per_episode, strict=True)
    ]
    groups: dict[agreement.Signature, list[str]] = {}
    for part, signature in zip(parts, signatures, strict=True):
        groups.setdefault(signature, []).append(part.label)
    if len(groups) > 1 and not recipe.skip_bad:
        names = [name for signature in groups for name, _ in signature]
        problems = agreement.differences(groups)
        cause = "the files do not all have the same fields."
        error = agreement.disagreement(cause, problems, names, "files", recipe)
        raise with_ways_to_merge(error, parts, per_step, recipe)
    expected = agreement.usual(groups)
    for part, signature in zip(parts, signatures, strict=True):
        if signature != expected:
            reason = agreement.how_it_differs(signature, expected)
            account.skip_or_raise(DataError(reason, file=part.label), recipe)
    kept = [index for index, signature in enumerate(signatures) if signature == expected]
    fields = _merged([per_step[index] for index in kept], account)
    episode_fields = _merged([per_episode[index] for index in kept], account)
    _renumber_findings(parts, set(kept), account)
    return Joined([parts[i] for i in kept], fields, episode_fields, account, [views[i] for i in kept])


def _renumber_findings(parts: Sequence[Source], kept: set[int], account: Account) -> None:
    """A part's findings count episodes from its own first. Those of a part that was skipped go with it."""
    offsets: dict[int, int | None] = {}  # by the identity of a finding, since two parts may have equal ones
    offset = 0
    for index, part in enumerate(parts):
        offsets |= {id(finding): offset if index in kept else None for finding in part.account.findings}
        if index in kept:
            offset += part.episodes.numbered
    findings = []
    for finding in account.findings:
        shift = offsets.get(id(finding), 0)
        if finding.episode is None:
            findings.append(finding)
        elif shift is not None:
            findings.append(replace(finding, episode=finding.episode + shift))
    account.findings = findings


def _share_column_names(tables: list[dict[str, Field]]) -> None:
    """Columns that one source leaves unnamed take the names that the first to name them gives."""
    named = {(f.name, f.shape): f.columns for table in reversed(tables) for f in table.values() if f.columns}
    for table in tables:
        for name, field in table.items():
            if not field.columns:
                table[name] = field.replace(columns=named.get((name, field.shape)))


def _merged(tables: list[dict[str, Field]], account: Account) -> dict[str, Field]:
    return {name: agreement.merged([table[name] for table in tables], account) for name in tables[0]}


def _needed(fields: Iterable[Field], recipe: Recipe, account: Account) -> dict[str, Field]:
    needed = {}
    for field in fields:
        if recipe.needs(field.name, field.source_name):
            needed[field.name] = field
        else:
            account.left_out[field.name] = field.source_name
    return needed


class Joined(Source):
    """Widens each part's rows to the common dtype. Only the part last read keeps its files open.

    With `views`, each part is read through its entry there, which has the common names and columns.
    """

    def __init__(
        self,
        parts: Sequence[Source],
        fields: dict[str, Field],
        episode_fields: dict[str, Field],
        account: Account,
        views: Sequence[Source] = (),
    ) -> None:
        self.parts, self.fields, self.episode_fields, self.account = parts, fields, episode_fields, account
        self._views = views = views or parts
        self.origins = [origin for view in views for origin in view.origins]
        self.reads_together = any(part.reads_together for part in parts)
        self._open: Source | None = None
        tables = [view.episodes for view in views]
        self._part = np.repeat(np.arange(len(parts)), [len(table) for table in tables])  # of each episode
        self._local = np.concatenate([np.arange(len(table)) for table in tables])  # its place in that part
        self._part_ends = np.cumsum([table.steps for table in tables])
        episodes = Episodes.concat(tables)
        first_origin = np.cumsum([0, *(len(part.origins) for part in parts)])
        finals = {name: present for name, present in episodes.finals.items() if name in fields}
        self.episodes = episodes.replace(origins=episodes.origins + first_origin[self._part], finals=finals)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        blocks: dict[str, list[Array]] = {name: [] for name in names}
        for index, first, end in pieces(self._part_ends, start, stop):
            part = self._use(index)
            for name, values in part.read(names, first, end).items():
                blocks[name].append(self._widened(part, values, self.fields[name]))
        return {name: self.fields[name].concatenate(blocks[name]) for name in names}

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        frames = []
        for index, first, end in pieces(self._part_ends, start, stop):
            frames += self._use(index).read_jpeg(name, first, end)
        return frames

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        frames = []
        for index, first, end in pieces(self._part_ends, start, stop):
            frames += self._use(index).read_packets(name, first, end)
        return frames

    def members(self) -> Sequence[Source]:
        return self.parts

    def read_final(self, name: str, episodes: Ints) -> Array:
        return self._by_episode(self.fields[name], episodes, lambda part, own: part.read_final(name, own))

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        field = self.episode_fields[name]
        return self._by_episode(field, episodes, lambda part, own: part.read_episode_field(name, own))

    def attributes(self, episode: int) -> dict[str, Any]:
        return self._use(self._part[episode]).attributes(int(self._local[episode]))

    def close(self) -> None:
        if self._open is not None:
            self._open.close()
        self._open = None

    def take_episodes(self, chosen: Ints) -> Self:
        """A source whose episodes are all chosen stays as it is."""
        part = narrowed(self, chosen)
        used, firsts, counts = np.unique(self._part[chosen], return_index=True, return_counts=True)
        own_places = np.split(self._local[chosen], firsts[1:])
        views = [part_of(self._views[index], own) for index, own in zip(used, own_places, strict=True)]
        part.parts = part._views = views
        part._open = None
        part._part = np.repeat(np.arange(len(used)), counts)
        part._local = np.arange(len(chosen)) - firsts[part._part]
        part._part_ends = part.episodes.ends[firsts + counts - 1]
        return part

    def _use(self, index: int) -> Source:
        if self._open is not self._views[index]:
            self.close()
            self._open = self._views[index]
        return self._views[index]

    def _by_episode(self, field: Field, episodes: Ints, read: Callable[[Source, Ints], Array]) -> Array:
        result, owners = field.empty(len(episodes)), self._part[episodes]
        for index in np.unique(owners):
            part, own = self._use(index), owners == index
            result[own] = self._widened(part, read(part, self._local[episodes[own]]), field)
        return result

    @staticmethod
    def _widened(part: Source, values: Array, field: Field) -> Array:
        if field.labels and (own := part.fields[field.name].labels) != field.labels:
            values = _renumbered(values, own, field.labels)
        try:
            return widen(values, field.dtype, field.name)
        except DataError as error:
            raise error.at(file=part.label) from None


def _renumbered(values: Array, own: tuple[str | None, ...], labels: tuple[str | None, ...]) -> Array:
    """A value with no text becomes -1, as it must not gain one."""
    numbers = {label: number for number, label in enumerate(labels)}
    table = np.array([*(numbers.get(label, -1) for label in own), -1])
    return table[np.where((values < 0) | (values >= len(own)), -1, values)]
