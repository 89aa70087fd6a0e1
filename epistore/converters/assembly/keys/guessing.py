"""The best guess at what unknown names stand for, and the error that offers it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from epistore.converters.assembly.keys import action_hints
from epistore.converters.assembly.keys.naming import head_of, store_names
from epistore.converters.assembly.keys.spellings import words_in
from epistore.schemas.errors import DataError, UnrelatedFile
from epistore.schemas.recipe import Recipe
from epistore.schemas.wording import listing


def _tiers(*lines: str) -> list[frozenset[str]]:
    return [frozenset(line.split()) for line in lines]


# The words of a name that hint at a role, the surest first. A word of one letter must be the whole name.
_HINTS = {
    "action": _tiers(
        "action actions act acts ac acs",
        "cmd cmds command commands commanded ctrl control controls u a",
        "steering steer throttle brake gas accelerator aileron elevator rudder pwm duty joy joystick stick",
        "leader master teleop desired setpoint setpoints",
        "target targets torque torques tau move moves choice decision button buttons key keys pressed mouse",
        "motor motors servo servos thrust valve",
        "label labels",
        "direction dir turn jump flap shoot fire",
        "linear angular twist v omega",
    ),
    "reward": _tiers("reward rewards rew rews rwd r"),
    "done": _tiers("done dones terminal terminals terminated d", "finished ended end over last"),
    "truncated": _tiers("truncated truncation trunc timeout timeouts"),
    "obs": _tiers("obs ob observation observations o s", "state states features inputs"),
}
_NEXT = frozenset({"next", "new", "nxt", "tp", "prime"})
_DERIVED, _COUNTERS, _SENSED = _tiers(
    "prev previous mean std min max low high space mask prob probs logp logits dim total cumulative sum not",
    "time times timestamp timestamps stamp ts t dt step steps index idx id ids frame episode ep seed score "
    "seq tick ticks milli millis",
    "measured actual feedback sensor encoder temp temperature imu acceleration",
)
_FROM_NEXT = "action, a step later,"  # a role of its own, as its flags differ
_EACH_OBSERVED = "observations"  # several, each of which keeps its name
_SURE_TIERS = 3
_MOST_LINES = 24


class Held(NamedTuple):
    """An array or a column of a file. `shape` starts with the steps, and `dtype` is NumPy's or "text"."""

    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def is_numeric(self) -> bool:
        return self.dtype.startswith(("float", "int", "uint", "bool"))

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])


def undecided(
    contents: Iterable[Held],
    recipe: Recipe,
    cause: str = "no field is known to be the action.",
    *,
    needs_observation: bool = False,
    may_be_unrelated: bool = False,
) -> DataError:
    """The error for a file whose names do not tell its roles: what it holds, and the likeliest flags.

    Args:
        contents: The arrays of one episode, or of the whole file, named as `--map` would name them.
        recipe: The roles that it gives already are not guessed.
        cause: What could not be decided.
        needs_observation: Whether the format is read only if a field is known as the observation.
        may_be_unrelated: Whether a folder's scan should pass over the file if no name hints at an action.
    """
    contents = list(contents)
    guess = guess_roles(contents, recipe, needs_observation)
    kind = DataError
    if may_be_unrelated and not hints_at_action(contents):
        kind = UnrelatedFile
    remedy = "Name the action with --map NAME=action, or its parts with --action-keys A,B."
    offered = []
    if guess:
        readings = "; ".join(f"{role} from {listing(names)}" for role, names in guess.items())
        remedy = f"{remedy} The best guess, which you should check: {readings}."
        if _is_blind(guess, contents):
            remedy += " That is a blind guess from the shapes, and there may be no action at all."
        offered = _flags(guess)
    error = kind(cause, remedy, details=content_lines(contents), flags=offered)
    error.lists_contents = True
    return error


def hints_at_action(contents: Sequence[Held], surely: bool = False) -> bool:
    """Whether any name does. With `surely`, words such as `target` and `label` do not count."""
    hinted = _by_words("action", _per_step(contents))
    sure_words = frozenset().union(*_HINTS["action"][:_SURE_TIERS])
    return any(not surely or _words(entry.name) & sure_words for entry in hinted)


def _is_blind(guess: Mapping[str, Sequence[str]], contents: Sequence[Held]) -> bool:
    return "action" in guess and not _action_by_name(_per_step(contents), contents)


def content_lines(contents: Sequence[Held]) -> list[str]:
    """A small table of names, dtypes and shapes."""
    shown = contents[:_MOST_LINES]
    width = min(40, max((len(entry.name) for entry in shown), default=0))
    lines = [f"{entry.name[:200]:{width}}  {entry.dtype:7}  {list(entry.shape)}" for entry in shown]
    if len(contents) > len(shown):
        lines.append(f"And {listing((entry.name[:200] for entry in contents[len(shown) :]), 40)}.")
    return lines


def guess_roles(contents: Sequence[Held], recipe: Recipe, needs_observation: bool) -> dict[str, list[str]]:
    """For each role that no name has yet, the names that most likely have it. Empty if no action is found."""
    names = store_names((entry.name for entry in contents), recipe.mapping)
    roles = {path: head_of(name) for path, name in names.items()}
    roles |= dict.fromkeys(recipe.action_keys, "action")
    taken = {*roles.values()} & {*_HINTS, "next_obs"}
    # A flag's value cannot spell a name with a comma or an equals sign.
    unnamed = [e for e in contents if roles[e.name] not in taken and not re.search("[,=]", e.name)]
    free = [entry for entry in _per_step(contents) if entry in unnamed]

    guess: dict[str, list[str]] = {}
    if "action" not in taken and (action := _action_by_name(free, unnamed)):
        guess["action"] = action
        free = [entry for entry in free if entry.name not in action]
    for role in ("reward", "done", "truncated", "next_obs", "obs"):
        found = [] if role in taken else _by_words(role, free)
        if len(found) == 1:
            guess[role] = [found[0].name]
            free.remove(found[0])

    values = [entry for entry in free if not _words(entry.name) & (_COUNTERS | _DERIVED | _NEXT)]
    known = taken | guess.keys()
    if "action" not in known:
        words = {entry.name: _words(entry.name) for entry in values if len(entry.shape) <= 2}
        positions = action_hints.positions(words)
        if positions and not needs_observation and not known & {"obs", "reward"}:
            return {_FROM_NEXT: positions} | guess
        narrowest = _action_by_shape(values, "obs" in known or any(len(e.shape) > 2 for e in values))
        if narrowest is None or (narrowest.width == 1 and "/" in narrowest.name):  # one of many details
            return {}
        action = action_hints.with_other_side(narrowest.name, words)
        guess = {"action": action} | guess
        values = [entry for entry in values if entry.name not in action]
    if needs_observation and "obs" not in known and values:
        widest = max(values, key=lambda entry: (len(entry.shape) <= 2, entry.width))
        numbers = [entry.name for entry in values if entry.width == 1]
        if hinted := _by_words("obs", values):  # several, as one would have been taken above
            guess[_EACH_OBSERVED] = [entry.name for entry in hinted]
        elif widest.width == 1 and len(numbers) > 1:
            guess[_EACH_OBSERVED] = numbers
        else:
            guess["obs"] = [widest.name]
    return guess


def _flags(guess: Mapping[str, Sequence[str]]) -> list[str]:
    words = []
    for role, names in guess.items():
        if role == _FROM_NEXT:
            words += ["--action-keys", ",".join(names), "--action-from-next"]
        elif role == _EACH_OBSERVED:
            words += ["--map", ",".join(f"{name}=obs/{name}" for name in names)]
        elif len(names) > 1:
            words += ["--action-keys", ",".join(names)]
        else:
            words += ["--map", f"{names[0]}={role}"]
    return words


def _words(name: str) -> set[str]:
    """The words that may hint at a role. `s_t` is the one word s, and `s2` is s and next."""
    words = [word for word in words_in(name) if not word.isdigit()]
    if len(words) == 2 and words[1] == "t":
        words.pop()
    if re.fullmatch(r"(s|o|obs|state)(_?2|_?p|'|_)", name.lower()):
        words.append("next")
    if len(words) == 1 or _NEXT.intersection(words):
        return set(words)
    return {word for word in words if len(word) > 1}


def _per_step(contents: Sequence[Held]) -> list[Held]:
    """The numeric arrays that have the usual number of rows, or one more or less."""
    arrays = [entry for entry in contents if entry.is_numeric and entry.shape]
    counts = Counter(entry.shape[0] for entry in arrays)
    steps = max(counts, key=lambda rows: (counts[rows], rows), default=0)
    return [entry for entry in arrays if abs(entry.shape[0] - steps) <= 1]


def _by_words(role: str, arrays: Sequence[Held]) -> list[Held]:
    """The arrays whose names have the surest hint at a role that any has."""
    candidates = []
    for entry in arrays:
        words = _words(entry.name)
        if words & _DERIVED or bool(words & _NEXT) != (role == "next_obs"):
            continue
        if role == "action" and (len(entry.shape) > 3 or words & (_COUNTERS | _SENSED | {"last"})):
            continue
        if role in ("reward", "done", "truncated") and entry.width != 1:
            continue
        if role in ("done", "truncated") and words & (_COUNTERS - {"episode", "ep"}):
            continue
        candidates.append((entry, words))
    for hints in _HINTS[role.removeprefix("next_")]:
        if found := [entry for entry, words in candidates if words & hints]:
            return found
    return []


def _action_by_name(numbers: Sequence[Held], contents: Sequence[Held]) -> list[str]:
    """The numbers whose names hint at the action, or else a row of keys, or else one column of words."""
    whole = [entry for entry in numbers if entry.width == 1 and not entry.dtype.startswith("float")]
    keys = action_hints.pressed_keys({entry.name: _words(entry.name) for entry in whole})
    hinted = _by_words("action", [entry for entry in numbers if entry.name not in keys])
    if len(hinted) == 1 and hinted[0] in whole and _words(hinted[0].name) == {"command"}:
        # Beside steering and throttle, this is the turn that a route asks for.
        others = [entry for entry in numbers if entry not in hinted]
        hinted = _by_words("action", others) if hints_at_action(others, surely=True) else hinted
    if hinted or keys:
        return [entry.name for entry in _without_repeats(hinted)] or keys
    if not numbers or sum(entry.width > 1 for entry in numbers) > 1:  # a second vector is likelier
        return []
    texts = [entry for entry in contents if entry.dtype == "text" and entry.shape == numbers[0].shape[:1]]
    return [entry.name for entry in _by_words("action", texts)[:1]]


def _without_repeats(parts: Sequence[Held]) -> Sequence[Held]:
    """A recorder may save an action both whole and in parts."""
    total = sum(part.width for part in parts)
    wholes = [p for p in parts if 2 * p.width == total and _words(p.name) & {"vector", "full", "all"}]
    return wholes[:1] or parts


def _action_by_shape(arrays: Sequence[Held], has_observation: bool) -> Held | None:
    """An action is narrower than what is observed: the narrowest vector, or else a column of integers."""
    flat = [entry for entry in arrays if len(entry.shape) <= 2 and entry.dtype != "bool"]
    spare = 0 if has_observation else 1  # one array must be left to be the observation
    if len(flat) <= spare:
        return None
    last_first = flat[::-1]  # of equals, the action is usually saved last
    vectors = [entry for entry in last_first if entry.width > 1]
    if len(vectors) > spare:
        return min(vectors, key=lambda entry: entry.width)
    scalars = [entry for entry in last_first if entry.width == 1]
    return min(scalars, key=lambda entry: entry.dtype.startswith("float"), default=None)
