"""What a dict is, going by its keys and the shapes of its values."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from epistore.converters.assembly.ends.cutting import is_not_done
from epistore.converters.assembly.keys.naming import head_of, store_names
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import deep_outline, folded, outline, text_of
from epistore.schemas.recipe import Recipe

Shape = tuple[int, ...]
_DESCRIPTIONS = {"mean", "std", "min", "max", "low", "high", "shape", "dtype", "dim"}


def roles(table: Mapping[Any, Any], recipe: Recipe) -> dict[str, Any]:
    """The values of a dict that are its `obs`, `action`, `reward` or `done`."""
    entries = {text_of(key).strip(): value for key, value in table.items()}
    for source in (*recipe.mapping, *recipe.action_keys):  # these may lie deeper
        value: Any = entries
        for level in source.split("/"):
            inner = plain(value)
            items = inner.items() if isinstance(inner, Mapping) else ()
            value = next((item for key, item in items if folded(key) == level.lower()), None)
        if "/" in source and value is not None:
            entries[source] = value
    found: dict[str, Any] = {}
    for key, name in store_names(entries, recipe.mapping).items():
        role = "action" if recipe.is_action_key(key) else head_of(name)
        if is_not_done(name):
            role = "done"
        value = plain(entries[key])
        describes = isinstance(value, Mapping) and not _DESCRIPTIONS.isdisjoint(map(folded, value))
        if role in ("obs", "action", "reward", "done") and not describes:
            found.setdefault(role, value)
    return found


def holds_steps(found: Mapping[str, Any]) -> bool:
    """An action alone, or one that is text, is more likely part of a configuration."""
    return "action" in found and len(found) > 1 and not isinstance(found["action"], str)


def is_step_with_word(found: Mapping[str, Any]) -> bool:
    """Whether a dict from a list has an action in words, and beside it the numbers of a step."""
    if not isinstance(found.get("action"), str) or "obs" not in found:
        return False
    shape, leaf = deep_outline(found["obs"])
    is_more_than_a_number = bool(shape) or isinstance(found["obs"], Mapping) or "reward" in found
    return is_more_than_a_number and not isinstance(leaf, str | bytes | None)


class Verdict(NamedTuple):
    is_step: bool
    certain: bool


def step_or_episode(samples: Sequence[Mapping[str, Any]]) -> Verdict:
    """Whether dicts, given by their `roles`, are each one step or each a run of steps."""
    shapes = [{role: deep_outline(value).shape for role, value in found.items()} for found in samples]
    votes = Counter(_vote(shape) for shape in shapes)
    steps, episodes = (votes[Verdict(is_step, True)] for is_step in (True, False))
    if steps or episodes:
        return Verdict(steps >= episodes, True)
    lengths = Counter(shape["action"][:1] for shape in shapes)
    fitting = all(_fits(shape) for shape in shapes)
    if fitting and len(lengths) > 1:  # steps would all be alike
        return Verdict(False, True)
    return votes.most_common(1)[0][0]


def has_one_picture(table: Mapping[Any, Any], length: Shape) -> bool:
    """Whether a dict has a single frame. An episode of `length` steps would have a row of them."""
    shapes = (outline(value).shape for value in table.values())
    return any(len(shape) == 3 and shape[2] in (1, 3, 4) and shape[:1] != length for shape in shapes)


def _fits(shapes: Mapping[str, Shape]) -> bool:
    """Whether there are as many observations as actions, or one more."""
    action = shapes["action"]
    return bool(action) and shapes.get("obs", action)[:1] in (action[:1], (action[0] + 1,))


def _vote(shapes: Mapping[str, Shape]) -> Verdict:
    action, obs, scalar = shapes["action"], shapes.get("obs", ()), shapes.get("reward", shapes.get("done"))
    if not action or ("obs" in shapes and not obs):
        return Verdict(True, True)
    if scalar and scalar[0] != 1:
        agrees = scalar[0] == action[0] and _fits(shapes) and shapes.get("done") != ()
        return Verdict(not (agrees or len(action) > 1 or len(obs) > 1), True)
    if not _fits(shapes):
        return Verdict(scalar is not None or len(action) < 2 or len(obs) < 2, True)
    if action[0] == 1:  # one step, or an episode of one step: the other dicts decide
        return Verdict(True, not scalar and "reward" in shapes)
    if "reward" in shapes:  # one reward: a step's, or a whole episode's
        return Verdict(len(action) < 2, len(action) < 2)
    if len(action) > 1 or len(obs) > 1:
        return Verdict(False, len(action) > 1 or len(obs) != 3)
    return Verdict(True, scalar is not None)
