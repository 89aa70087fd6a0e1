"""Finding NaN and infinity, with their places."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.findings import REMEDIES, Finding, most_places
from epistore.schemas.wording import counted, listing, plural


class Stretch(NamedTuple):
    """Neighbouring steps that are not finite, and `what` the first of them holds."""

    episode: int
    first: int
    stop: int
    what: str


@dataclass
class NonFinite:
    """Per field: the first stretches of steps that hold such values, and the number of all such steps."""

    places: dict[str, list[Stretch]] = field(default_factory=dict)
    steps: dict[str, int] = field(default_factory=dict)

    def check(self, of: Field, values: Array, start: int, episodes: Episodes) -> None:
        """`values` are the rows from `start` on."""
        if (bad := _bad_rows(values)) is not None:
            owners = episodes.ends.searchsorted(bad + start, "right")
            self._add(of, values, bad, owners, bad + start - episodes.starts[owners])

    def check_final(self, of: Field, values: Array, owners: Ints, episodes: Episodes) -> None:
        """`values` are the rows after the last step of the episodes `owners`."""
        if (bad := _bad_rows(values)) is not None:
            self._add(of, values, bad, owners[bad], episodes.lengths[owners[bad]])

    def _add(self, of: Field, values: Array, bad: Ints, owners: Ints, steps: Ints) -> None:
        firsts = np.flatnonzero((np.diff(steps, prepend=-2) != 1) | (np.diff(owners, prepend=-1) != 0))
        sizes = np.diff(firsts, append=len(bad))
        places = [
            Stretch(int(owners[i]), int(steps[i]), int(steps[i] + size), _describe(values[bad[i]], of))
            for i, size in zip(firsts[: most_places() + 1], sizes, strict=False)
        ]
        self.merge(NonFinite({of.name: places}, {of.name: len(bad)}))

    def merge(self, other: "NonFinite") -> None:
        for name, places in other.places.items():
            joined: list[Stretch] = []
            for place in sorted(self.places.get(name, []) + places):
                if joined and (joined[-1].episode, joined[-1].stop) == (place.episode, place.first):
                    joined[-1] = joined[-1]._replace(stop=place.stop)
                else:
                    joined.append(place)
            self.places[name] = joined[: most_places() + 1]
            self.steps[name] = self.steps.get(name, 0) + other.steps[name]

    def count_from(self, first_episode: int) -> None:
        """Places that were found in a part of a source become those in all of it."""
        for name, places in self.places.items():
            self.places[name] = [place._replace(episode=place.episode + first_episode) for place in places]

    def findings(self, episodes: Episodes) -> list[Finding]:
        found, remedy = [], REMEDIES["non_finite"]
        for name, places in sorted(self.places.items()):
            for episode, first, stop, what in places[: most_places()]:
                number, label = int(episodes.numbers[episode]), episodes.names[episode]
                step, last = episodes.source_step(episode, first), episodes.source_step(episode, stop - 1)
                steps = f"step {step}" if last == step else f"steps {step} to {last}"
                message = f"{name} has {what} in episode {episodes.title(episode)}, {steps}."
                found.append(Finding("non_finite", "error", message, name, number, label, step, remedy))
            if len(places) > most_places():
                total = counted(self.steps[name], "step")
                message = (
                    f"{name} has NaN or infinity in {total}; the first {most_places()} places are listed."
                )
                found.append(Finding("non_finite", "error", message, name))
        return found


def _bad_rows(values: Array) -> Ints | None:
    if values.dtype.kind != "f" or (finite := np.isfinite(values)).all():
        return None
    return np.flatnonzero(~finite.reshape(len(values), -1).all(1))


def _describe(row: Array, of: Field) -> str:
    flat = np.ravel(row)
    kinds = [word for word, test in (("NaN", np.isnan), ("infinity", np.isinf)) if test(flat).any()]
    where = np.flatnonzero(~np.isfinite(flat))
    if np.ndim(row) != 1:
        return " and ".join(kinds)
    labels = [f"{n}: {of.columns[n]}" if of.columns else str(n) for n in where.tolist()]
    return f"{' and '.join(kinds)} ({plural(len(where), 'dimension')} {listing(labels, 4)})"
