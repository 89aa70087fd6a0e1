"""The table by which episodes are compared and chosen, with a row for each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from epistore.jobs.transforms.episodes.filters import successes
from epistore.prep.returns import episode_returns
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Ints
from epistore.schemas.findings import Finding
from epistore.schemas.source import Source
from epistore.schemas.stats import json_numbers

_PERCENTILES = (0, 5, 25, 50, 75, 95, 100)


@dataclass(frozen=True, eq=False)
class Scores:
    """Columns in the order of the source's episodes. A float is NaN where it does not apply.

    Attributes:
        episode: The number by which users know the episode.
        name: Its name.
        length: Its steps.
        returns: The sum of its rewards.
        success: Whether it succeeded, or None if nothing tells.
        task: Its instruction, or None.
        split: The names of the splits that it is in, with commas between them, or None.
        idle_share: The share of its steps in which nothing moves.
        smoothness: From 0 for a motion that turns back at every step, to 1 for one at a steady speed.
        lag: The steps by which the state follows the action.
        findings: All its findings and hints that are not ignored.
    """

    episode: Ints
    name: Sequence[str]
    length: Ints
    returns: Array
    success: Sequence[bool | None]
    task: Sequence[str | None]
    split: Sequence[str | None]
    idle_share: Array
    smoothness: Array
    lag: Array
    findings: Sequence[Sequence[Finding]]

    @classmethod
    def of(
        cls, source: Source, returns: Array, measures: Mapping[str, Array], findings: Iterable[Finding]
    ) -> "Scores":
        """The scores of a source, from what the checks measured and found."""
        episodes = source.episodes
        verdicts = successes(source)
        return cls(
            episode=episodes.numbers,
            name=episodes.names,
            length=episodes.lengths,
            returns=returns,
            success=np.where(np.isnan(verdicts), np.array(None), verdicts > 0.5).tolist(),
            task=episodes.tasks,
            split=_splits(episodes),
            idle_share=measures["idle_share"],
            smoothness=measures["smoothness"],
            lag=measures["lag"],
            findings=_by_episode(episodes, findings),
        )

    def __len__(self) -> int:
        return len(self.episode)

    def columns(self) -> dict[str, list[Any]]:
        """The table as JSON values, with None for NaN. `findings` has each episode's kinds, once each."""
        return {
            "episode": self.episode.tolist(),
            "name": list(self.name),
            "length": self.length.tolist(),
            "return": json_numbers(self.returns),
            "success": list(self.success),
            "task": list(self.task),
            "split": list(self.split),
            "idle_share": json_numbers(self.idle_share),
            "smoothness": json_numbers(self.smoothness),
            "lag": json_numbers(self.lag),
            "findings": [list(dict.fromkeys(found.kind for found in own)) for own in self.findings],
        }


def read_returns(source: Source) -> Array:
    """Each episode's sum of rewards. All are NaN unless there is a reward of one number a step."""
    reward = source.fields.get("reward")
    if reward is None or reward.kind != "array" or reward.width != 1:
        return np.full(len(source.episodes), np.nan)
    with np.errstate(invalid="ignore", over="ignore"):
        return episode_returns(
            lambda start, stop: source.read(["reward"], start, stop)["reward"].ravel(), source.episodes.ends
        )


def percentiles(returns: Array) -> dict[str, float]:
    """From `p0` to `p100`, of the returns that are finite."""
    finite = returns[np.isfinite(returns)]
    if not len(finite):
        return {}
    values = np.percentile(finite, _PERCENTILES).tolist()
    return {f"p{share}": value for share, value in zip(_PERCENTILES, values, strict=True)}


def _splits(episodes: Episodes) -> list[str | None]:
    texts: list[str | None] = [None] * len(episodes)
    for name, members in sorted(episodes.splits.items()):
        for position in members.tolist():
            earlier = texts[position]
            texts[position] = name if earlier is None else f"{earlier},{name}"
    return texts


def _by_episode(episodes: Episodes, findings: Iterable[Finding]) -> list[Sequence[Finding]]:
    by_number: dict[int | None, list[Finding]] = {}
    for finding in findings:
        by_number.setdefault(finding.episode, []).append(finding)
    return [by_number.get(number, ()) for number in episodes.numbers.tolist()]
