"""Arrays whose names hold the number of their episode: `actions_0`, `actions/0` or `ep0_actions`."""

import re
from collections import defaultdict

from epistore.converters.assembly.trees.runs import Part, Reading, Run

_WORD = r"(?:(?:ep|episode|traj|trajectory|demo|run|trial|rollout)[_-]?)?"
_SPELLINGS = (
    # d3rlpy writes the members of a tuple as `observations_0_1`.
    re.compile(
        rf"(?P<key>.*?[^\d_/-])[_/-]?{_WORD}(?P<number>\d{{1,18}})(?:_(?P<member>\d+))?", re.IGNORECASE
    ),
    re.compile(rf"{_WORD}(?P<number>\d{{1,18}})[_-](?P<key>.+)", re.IGNORECASE),
)
_D3RLPY = {"columns", "num_episodes", "version"}


def by_numbers(run: Run) -> Reading | None:
    """The episodes of a run whose series are all numbered, unless the numbers are those of columns."""
    for spelling in _SPELLINGS:
        episodes: dict[int, list[Part]] = defaultdict(list)
        others = []
        for part in run.parts:
            if found := spelling.fullmatch(part.key):
                key = "/".join(filter(None, (found["key"], found.groupdict().get("member"))))
                episodes[int(found["number"])].append(part._replace(key=key))
            else:
                others.append(part)
        if _are_episodes(list(episodes.values()), others):
            stem = f"{run.name}/episode_" if run.name else "episode_"
            runs = [Run(f"{stem}{number}", run.home, episodes[number]) for number in sorted(episodes)]
            example = runs[0].parts[0].path
            return Reading(runs, f"The number in a name such as {example} is read as that of its episode.")
    return None


def is_episode_number(key: str) -> bool:
    return bool(re.fullmatch(rf"{_WORD}\d+", key, re.IGNORECASE))


def _are_episodes(episodes: list[list[Part]], others: list[Part]) -> bool:
    if episodes and {part.key for part in others} >= _D3RLPY:
        return True
    series = [part for parts in episodes for part in parts if part.is_series]
    lengths = {part.shape[0] for part in series}
    if len({part.key for part in series}) < 2:
        return False
    if any(part.is_series and part.shape[0] in lengths for part in others):  # as `reward` beside `camera_0`
        return False
    return len(lengths) > 1 or any(len(part.shape) > 1 for part in series)
