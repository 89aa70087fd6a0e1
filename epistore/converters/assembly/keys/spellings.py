"""Keys that only resemble the usual ones, such as `expert_actions`, `Next State` and `s2`."""

import re
from collections.abc import Collection

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# Words that say whose values they are or how they are held. `gripper` or `prev` would change the meaning.
_QUALIFIERS = frozenset(
    {"expert", "demo", "demos", "demonstration", "human", "teacher", "agent", "player", "env", "recorded"}
    | {"all", "train", "training", "traj", "trajectory", "rollout", "step", "current", "curr", "cur", "t"}
    | {"list", "array", "arr", "vec", "vector", "batch", "buf", "buffer", "memory", "data", "seq", "flag"}
    | {"history", "hist", "log", "taken", "chosen", "selected", "is", "np"}
)
_OBSERVATIONS = ("obs", "observation", "observations", "ob", "obses", "observ", "state", "states")
_NEXT_FORMS = ("next_{}", "next{}", "{}_next", "new_{}", "{}_new", "{}_prime", "{}_tp_1", "{}_after")
_EARLIER_FORMS = ("old_{}", "{}_old", "prev_{}", "previous_{}", "{}_before")
_EARLIER = tuple(form.format(word) for word in _OBSERVATIONS for form in _EARLIER_FORMS)
# For each name, the words that may stand for it, the likeliest first.
_WORDS = {
    "obs": (*_OBSERVATIONS, *_EARLIER),
    "next_obs": tuple(form.format(word) for word in _OBSERVATIONS for form in _NEXT_FORMS),
    "action": ("action", "actions", "act", "acts", "ac", "acs"),
    "reward": ("reward", "rewards", "rew", "rews", "rwd", "next_reward"),
    "done": ("done", "dones", "next_done", "terminal", "terminals", "terminated", "terminateds", "game_over"),
    "truncated": ("truncated", "truncateds", "truncation", "truncations", "trunc", "timeout", "timeouts"),
}
_LETTERS = {
    "obs": ("s", "o", "s0", "s1", "s_t", "o_t"),
    "next_obs": ("s2", "o2", "s_", "s'", "sp", "ns", "s1", "s_next", "next_s", "s_prime", "s_t1", "s_tp1"),
    "action": ("a", "a_t"),
    "reward": ("r", "r_t"),
    "done": ("d", "d_t"),
}
_BUTTONS = ({"w", "a", "s", "d"}, {"a", "b"})  # beside which the letters are keys, or coefficients


def words_in(key: str) -> list[str]:
    """`leftArm/joint_cmd2` gives left, arm, joint, cmd and 2."""
    return [word.lower() for word in _WORD.findall(key)]


def in_words(key: str) -> str:
    """`Next State`, `nextState` and `next-state` all give `next_state`."""
    return "_".join(words_in(key)) if key.isascii() else key.lower()


def resembling(name: str, keys: Collection[str]) -> str | None:
    """The one key that resembles a name. Of two that are as likely, neither is chosen."""
    cores = {key: _without_qualifiers(key) for key in keys}
    for word in _WORDS[name]:
        if found := [key for key, core in cores.items() if core == word]:
            return found[0] if len(found) == 1 else None
    return None


def is_earlier(key: str) -> bool:
    """Whether a key such as `prev_state` names the observation from before something."""
    return in_words(key) in _EARLIER


def is_before_or_after(key: str) -> bool:
    """Whether a key such as `state_old` or `obs_next` names a whole observation, and not a part of one."""
    return is_earlier(key) or in_words(key) in _WORDS["next_obs"]


def lettered(keys: Collection[str]) -> dict[str, str]:
    """The keys by name, if they are the letters of the textbooks. An `a` by itself could be anything."""
    unused = {key.lower(): key for key in keys}
    if any(buttons <= unused.keys() for buttons in _BUTTONS):
        return {}
    found = {}
    for name, letters in _LETTERS.items():
        if letter := next((letter for letter in letters if letter in unused), None):
            found[name] = unused.pop(letter)
    return found if "action" in found and ("obs" in found or "reward" in found) else {}


def _without_qualifiers(key: str) -> str:
    return "_".join(word for word in in_words(key).split("_") if word not in _QUALIFIERS)
