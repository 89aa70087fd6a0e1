"""Episodes that are far shorter or longer than the others of their task."""

from collections import defaultdict

import numpy as np

from epistore.converters import registry
from epistore.jobs.inspect.checks.passes import Places
from epistore.schemas.episodes import UNFINISHED, Episodes
from epistore.schemas.fields import Array
from epistore.schemas.findings import Finding
from epistore.schemas.source import Source
from epistore.schemas.wording import counted

_FEWEST_PEERS = 5
_FEWEST_STEPS = 10  # of the median episode
_RATIO = 1.8  # between a length and the median, at the least
_DEVIATIONS = 2.5  # of the logarithms of the lengths
_WIDEST_DEVIATION = 0.6  # past it, no length is usual
_SAMPLED_REWARDS = 10_000


def odd_lengths(source: Source) -> list[Finding]:
    """The hints `aborted` and `slow_episode`."""
    if _is_rl_log(source):
        return []
    episodes = source.episodes
    medians, limits = np.ones(len(episodes)), np.full(len(episodes), np.inf)
    logs = np.log(np.maximum(episodes.lengths, 1))
    for peers in _peer_groups(episodes):
        median, deviation = np.median(episodes.lengths[peers]), _deviation(logs[peers])
        if median >= _FEWEST_STEPS and deviation <= _WIDEST_DEVIATION:
            medians[peers], limits[peers] = median, max(np.log(_RATIO), _DEVIATIONS * deviation)

    aborted, slow = Places("aborted", episodes, "hint"), Places("slow_episode", episodes, "hint")
    for episode in np.flatnonzero(np.abs(logs - np.log(medians)) > limits).tolist():
        length, median = int(episodes.lengths[episode]), medians[episode]
        what = f"has {counted(length, 'step')}, where {median:,.0f} are usual"
        if length < median:
            aborted.add(episode, f"{what}: it may have been aborted.")
        else:
            slow.add(episode, f"{what}: it may hold retries, or have run on.")
    return aborted.findings() + slow.findings()


def _deviation(values: Array) -> float:
    """A robust standard deviation, without the farthest value, which would hide itself among a few."""
    rest = np.delete(values, np.abs(values - np.median(values)).argmax())
    return float(1.4826 * np.median(np.abs(rest - np.median(rest))))


def _peer_groups(episodes: Episodes) -> list[list[int]]:
    """The finished episodes of each task. Those of the rare tasks make one group together."""
    by_task = defaultdict(list)
    for episode in np.flatnonzero(episodes.endings != UNFINISHED).tolist():
        by_task[episodes.tasks[episode]].append(episode)
    rare = [episode for own in by_task.values() if len(own) < _FEWEST_PEERS for episode in own]
    return [own for own in (*by_task.values(), rare) if len(own) >= _FEWEST_PEERS]


def _is_rl_log(source: Source) -> bool:
    """There an episode lasts as long as the policy survives, and the short ones belong to the data."""
    action, reward = source.fields.get("action"), source.fields.get("reward")
    if action is not None and action.width == 1 and action.dtype.startswith(("int", "uint")):
        return True
    if any(source.episodes.tasks):  # demonstrations, whose reward may be shaped too
        return False
    format = registry.formats().get(source.origins[0].format)
    if reward is None or reward.kind != "array" or format is None or format.dataset != "ReturnDataset":
        return False
    rewards = source.read(["reward"], 0, min(source.episodes.steps, _SAMPLED_REWARDS))["reward"]
    return bool(np.count_nonzero(rewards) > rewards.size / 2)
