"""The usual spellings of keys, and the one name that each gets in a store."""

from collections.abc import Iterable

# For each name, its spellings in tiers. Only the first tier that a source uses is renamed, so a
# source with both `done` and `terminated` keeps the two apart.
_SPELLINGS = {
    "obs": ["obs observation observations"],
    "next_obs": ["next_obs next_observation next_observations"],
    "action": ["action actions act acts"],
    "reward": ["reward rewards rew rews"],
    "done": ["done dones", "terminal terminals terminated terminations"],
    "truncated": ["truncated truncations timeout timeouts"],
}


def store_names(paths: Iterable[str]) -> dict[str, str]:
    """Field names for a source's `paths`, whose first level is matched in any letter case."""
    paths = list(paths)
    heads = {path.partition("/")[0].lower() for path in paths}
    renamed: dict[str, str] = {}
    for name, tiers in _SPELLINGS.items():
        used = next((found for tier in tiers if (found := heads.intersection(tier.split()))), set())
        renamed |= dict.fromkeys(used, name)
    return {path: rename(path, renamed.get(path.partition("/")[0].lower())) for path in paths}


def rename(path: str, head: str | None) -> str:
    """`path` with another first level. An observation without a name of its own is called `state`."""
    first, _, rest = path.partition("/")
    if head in ("obs", "next_obs"):
        return f"{head}/{rest or 'state'}"
    return "/".join(filter(None, [head or first, rest])) if head else path
