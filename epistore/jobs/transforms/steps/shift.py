"""Moving fields against each other in time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from epistore.jobs.transforms.excerpts import select
from epistore.jobs.transforms.steps.base import require_time
from epistore.jobs.transforms.steps.cut import Cut
from epistore.schemas.errors import DataError, UsageError, unknown_name
from epistore.schemas.fields import next_name, short_name
from epistore.schemas.recipe import matches
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing

_WHAT_GOES = {
    "reward": "A reward that comes only at the end is lost, from the returns too.",
    "done": "A flag that marks the end is lost.",
}


@dataclass(frozen=True)
class Shift:
    """`--shift`: step t gets a field's value of step t + N. The steps that have none are cut."""

    shifts: Mapping[str, int]

    def __call__(self, source: Source) -> Source:
        require_time(source, "--shift")
        offsets = self._offsets(source)
        head, tail = max(0, -min(offsets.values())), max(0, *offsets.values())
        source = _without_short(source, head + tail)
        lengths = source.episodes.lengths
        result = Cut(
            source,
            np.minimum(head, lengths),
            np.maximum(lengths - tail, 0),
            offsets=offsets,
            keeps_endings=offsets.get("done") == tail,  # the last flag is still there
        )
        given = ",".join(f"{name}={steps}" for name, steps in self.shifts.items())
        result.account.note(f"--shift {given} {result.outcome}.")
        for name in ("reward", "done"):
            if name in source.fields and (lost := tail - offsets.get(name, 0)) > 0:
                result.account.note(
                    f"--shift cuts off each episode's last {counted(lost, 'value')} of {name}. "
                    f"{_WHAT_GOES[name]}"
                )
        return result

    def _offsets(self, source: Source) -> dict[str, int]:
        """By field. A next observation moves with its observation, unless it is named itself."""
        offsets: dict[str, int] = {}
        for pattern, steps in self.shifts.items():
            names = [name for name in source.fields if matches(pattern, name)] or [
                name
                for name, field in source.fields.items()
                if matches(pattern, short_name(name), field.source_name)
            ]
            if not names:
                raise unknown_name("field for --shift", pattern, list(source.fields))
            for name in names:
                if offsets.setdefault(name, steps) != steps:
                    raise UsageError(
                        f"--shift moves {name} by {offsets[name]} and by {steps}.", "Name it once."
                    )
        nexts = {next_name(name): steps for name, steps in offsets.items() if name.startswith("obs/")}
        return {name: steps for name, steps in nexts.items() if name in source.fields} | offsets


def _without_short(source: Source, cut: int) -> Source:
    """Leaves out the episodes that would lose all their steps."""
    episodes = source.episodes
    if episodes.lengths.max() <= cut:
        longest = counted(int(episodes.lengths.max()), "step")
        raise DataError(
            f"--shift leaves nothing: the longest episode has {longest}.",
            "Shift by less.",
            leaves_nothing=True,
        )
    is_short = (episodes.lengths > 0) & (episodes.lengths <= cut)
    if not is_short.any():
        return source
    result = select(source, np.flatnonzero(~is_short))
    titles = [episodes.title(episode) for episode in np.flatnonzero(is_short).tolist()]
    result.account.note(
        f"--shift leaves out {counted(len(titles), 'episode')} with no step left: {listing(titles)}."
    )
    return result
