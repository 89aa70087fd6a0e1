"""The usual spellings of keys, and the one name that each gets in a store."""

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Mapping, Set
from typing import Any

from epistore.converters.assembly.keys import spellings

_COUNTER = re.compile(r"[/_.](index|indices|idx|frame_?id|step|(time_?)?stamps?|times?)$", re.IGNORECASE)
_LEROBOT = re.compile(r"observation\..+|next\.(reward|done)")
# For each name, its spellings in tiers. Only the first tier that a source uses is renamed, so a
# source with both `done` and `terminated` keeps the two apart.
TERMINALS = frozenset({"terminal", "terminals", "terminated", "terminateds", "terminations", "is_terminal"})
_SPELLINGS: dict[str, list[Set[str]]] = {
    "obs": [{"obs", "observation", "observations"}, {"state", "states"}],
    "next_obs": [{"next_obs", "next_observation", "next_observations"}, {"next_state", "next_states"}],
    "action": [{"action", "actions", "act", "acts"}],
    "reward": [{"reward", "rewards", "rew", "rews"}],
    "done": [{"done", "dones"}, TERMINALS],
    "truncated": [{"truncated", "truncateds", "truncations", "timeout", "timeouts"}],
}
_DOTTED_OBSERVATION = re.compile(r"obs(?:ervations?)?\.(?:images?\.)?(?=.)", re.IGNORECASE)
_PREFIXED_OBSERVATION = re.compile(r"obs(?:ervations?)?_(?=[a-z]{2})", re.IGNORECASE)
SUCCESS_KEYS = ("success", "is_success", "successful", "is_episode_successful", "episode_success")
LANGUAGE_KEYS = ("lang", "language_instruction", "language", "language_raw", "instruction", "task")
STEP_LANGUAGE_KEYS = (*LANGUAGE_KEYS, "natural_language_instruction", "task_description", "prompt")
JSON_WITH_LANGUAGE = ("ep_meta", "problem_info", "env_args")  # RoboCasa, LIBERO, robomimic


def head_of(path: str) -> str:
    """The first level of a path or of a field's name."""
    return path.partition("/")[0]


def is_in_action(name: str) -> bool:
    """Whether a field is `action`, or a part of it such as `action/gripper`."""
    return head_of(name) == "action"


def usual_name(key: str) -> str | None:
    """The name that one key stands for, if it is a usual one."""
    return next((name for name, tiers in _SPELLINGS.items() if any(key.lower() in t for t in tiers)), None)


def store_names(paths: Iterable[str], given: Mapping[str, str] | None = None) -> dict[str, str]:
    """Field names for a source's `paths`, whose first level is matched in any letter case.

    `given` are the user's own choices, which come first.
    """
    paths = list(paths)
    chosen = {path: name for path in paths if (name := mapped(path, given or {}))}
    heads = {head_of(path).lower() for path in paths if path not in chosen}
    renamed: dict[str, str] = {}
    for name, tiers in _SPELLINGS.items():
        taken = rename("", name) in chosen.values()
        used = next((found for tier in tiers if (found := heads.intersection(tier))), set())
        if not taken:
            renamed |= dict.fromkeys(used, name)
    names = {path: chosen.get(path) or rename(path, renamed.get(head_of(path).lower())) for path in paths}
    unknown = [path for path in paths if path not in chosen and not usual_name(head_of(path))]
    known = frozenset(head_of(name) for name in names.values()).intersection(_SPELLINGS)
    return names | _by_resemblance(tuple(unknown), known)


@functools.lru_cache(maxsize=64)  # every episode of a file asks the same
def _by_resemblance(paths: tuple[str, ...], known: frozenset[str]) -> dict[str, str]:
    """Names for paths of no usual spelling, where a source lacks them.

    A source with an observation and an action spells its keys as usual, so it can gain only `next_obs`.
    """
    heads = list(dict.fromkeys(head_of(path) for path in paths))
    is_usual = {"obs", "action"} <= known
    letters = spellings.lettered(heads)
    renamed = {}
    for name in ("next_obs",) if is_usual else _SPELLINGS:
        if name not in known and (head := spellings.resembling(name, heads) or letters.get(name)):
            renamed[head] = name
    names = {path: rename(path, renamed[head]) for path in paths if (head := head_of(path)) in renamed}
    if "obs" not in known and "obs" not in renamed.values():
        names |= {p: f"obs/{p[start.end() :]}" for p in paths if (start := _DOTTED_OBSERVATION.match(p))}
        if known == {"action"}:  # which alone would be no steps
            names |= prefixed_observations([path for path in paths if path not in names])
    return names


def prefixed_observations(paths: Iterable[str]) -> dict[str, str]:
    """`obs/state` for `obs_state`, and the like."""
    return {p: f"obs/{p[start.end() :]}" for p in paths if (start := _PREFIXED_OBSERVATION.match(p))}


def guessed(names: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Of field names by source path, those that a key got only by resembling a usual one."""
    usual = store_names(names, given)
    return {
        path: name
        for path, name in names.items()
        if usual[path] == name != path and not mapped(path, given) and not _is_conventional(path)
    }


def _is_conventional(path: str) -> bool:
    return bool(usual_name(head_of(path)) or _LEROBOT.fullmatch(path))


def mapped(path: str, given: Mapping[str, str]) -> str | None:
    """What `--map` calls a path, or a group that it is in."""
    for source, target in given.items():
        if f"{path}/".lower().startswith(f"{source}/".lower()):
            name = target + path[len(source) :]
            head = head_of(name)
            return rename(name, None if head in ("state", "states") else usual_name(head))
    return None


def rename(path: str, head: str | None) -> str:
    """`path` with another first level. An observation without a name of its own is called `state`."""
    if not head:
        return path
    rest = path.partition("/")[2]
    if head in ("obs", "next_obs"):
        return f"{head}/{rest or 'state'}"
    return f"{head}/{rest}" if rest else head


def names_counter(name: str) -> bool:
    """Whether a name such as `action/joint/index` may be that of a counter or clock of the steps."""
    return bool(_COUNTER.search(name))


def is_success(name: str) -> bool:
    """Whether a field or an attribute tells if its episode succeeded."""
    return re.split(r"[/.]", name.lower())[-1] in SUCCESS_KEYS


def language(attributes: Mapping[str, Any]) -> str | None:
    """The task that the attributes of an episode or a file put in words."""
    tables = [attributes]
    for key in JSON_WITH_LANGUAGE:
        with contextlib.suppress(KeyError, TypeError, ValueError, RecursionError):
            tables.append(dict(json.loads(attributes[key])))
    for table in tables:
        for key in LANGUAGE_KEYS:
            text = table.get(key)
            if isinstance(text, list) and all(isinstance(part, str) for part in text):
                text = " ".join(text)
            if isinstance(text, str) and text and text != "dummy":
                return text
    return None
