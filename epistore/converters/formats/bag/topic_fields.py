"""Which topics of a bag become which fields: those that `--map` names, or else those that look the part."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from epistore.converters.assembly.keys.naming import mapped
from epistore.converters.formats.bag.messages import kind_of
from epistore.converters.formats.bag.recording import Recording, Topic
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account
from epistore.schemas.wording import choices, listing

_COMMAND_WORDS = {"cmd", "cmds", "command", "commands", "commanded", "action", "actions"}
_TARGET_WORDS = {"target", "desired", "equilibrium", "setpoint", "leader", "master", "trajectory"}
_STATE_WORDS = {"state", "states", "pose", "position", "odom", "odometry", "obs", "observation", "qpos"}
_BOOKKEEPING = re.compile(r"/_action/|/_service_event$|/(status|feedback|result|cancel|parameter_\w+)$")
_CLICKS = re.compile(r"/(initialpose|goal_pose|move_base_simple/goal|clicked_point)$")  # made in RViz
HOW_TO_MAP = "Name the topics to take, as in --map /joint_states=obs/joints --map /arm/command=action."


class Choice(NamedTuple):
    """A topic, or a path in its messages, and the field that it becomes.

    Attributes:
        topic: Where the messages are.
        path: Such as `pose.position`, or empty for all. None lets the type say which parts are fields.
        field: The field's name.
        is_guess: Whether only its name speaks for the topic, so that it is left out if it cannot be read.
    """

    topic: Topic
    path: str | None
    field: str
    is_guess: bool = False

    @property
    def source_name(self) -> str:
        return f"{self.topic.name}.{self.path}" if self.path else self.topic.name


def choose(recording: Recording, recipe: Recipe, account: Account) -> list[Choice]:
    """No message is decoded for this."""
    found = _named(recording, recipe.mapping, account) if recipe.map else _usual(recording, recipe, account)
    chosen = {choice.topic.name for choice in found}
    unused = [name for name, topic in recording.topics.items() if len(topic) and name not in chosen]
    account.left_out |= dict.fromkeys(unused)
    return found


def find_topic(recording: Recording, name: str) -> tuple[Topic, str] | None:
    """The topic of `/topic` or `/topic.path`, and the path. The first slash may be left out."""
    name = name.strip("/")
    for topic in sorted(recording.topics.values(), key=lambda topic: -len(topic.name)):
        own = topic.name.strip("/")
        if name == own or name.startswith(f"{own}."):
            return topic, name[len(own) + 1 :]
    return None


def no_such_topic(recording: Recording, option: str, name: str) -> DataError:
    name = f"/{name.lstrip('/')}"
    guess = choices(name, list(recording.topics)).partition("Known:")[0].strip()
    return DataError(f"{option} names {name}, and the bag has no such topic.", guess or "Name one of these.")


def words_of(name: str) -> list[str]:
    """`/arm/cmdVel_2` gives arm, cmd and vel."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _named(recording: Recording, mapping: Mapping[str, str], account: Account) -> list[Choice]:
    """Bags may spell a topic in different ways, so it is enough that each field has one of its names."""
    found, absent = [], {}
    for name, target in mapping.items():
        field = mapped(name, {name: target}) or target
        if place := find_topic(recording, name):
            found.append(Choice(*place, field))
            account.understood.add(name)
        else:
            absent[field] = name
    for field, name in absent.items():
        if not any(choice.field == field for choice in found):
            raise no_such_topic(recording, "--map", name)
    return found


def _usual(recording: Recording, recipe: Recipe, account: Account) -> list[Choice]:
    topics = [topic for topic in recording.topics.values() if len(topic)]
    cutters = [find_topic(recording, name) for name in (recipe.split_topic, recipe.task_topic) if name]
    topics = [topic for topic in topics if not any(place and place[0] is topic for place in cutters)]
    commands = [topic for topic in topics if _is_command(topic)]
    named = _action_parts(recording, commands, recipe)
    taken = {*commands, *(choice.topic for choice in named)}
    observations = _observations([topic for topic in topics if topic not in taken], account)
    if recipe.action_keys:
        return observations + named
    commands = [topic for topic in commands if recipe.keeps("action", topic.name)]
    if len(commands) > 1:
        raise _several_commands(commands)
    if not (commands or observations):
        raise DataError("no topic is a camera, a state or a command, so it makes no episode.", HOW_TO_MAP)
    if not commands:
        likely = max(topics, key=_likeness_to_command)
        example = likely.name if any(_likeness_to_command(likely)) else "/topic"
        account.warn(
            "ambiguous",
            "No topic's name says command or action, so there is no action. "
            f"Name one with --action-keys {example}, or every topic to take with --map.",
        )
    return observations + [Choice(topic, "", "action") for topic in commands]


def _action_parts(recording: Recording, commands: Sequence[Topic], recipe: Recipe) -> list[Choice]:
    """What `--action-keys` names: any topic or path in one, or commands by a glob. Other keys are fields."""
    if recipe.action_from_next:  # whose keys are observations, and stay so
        return []
    places = [place for key in recipe.action_keys if (place := find_topic(recording, key))]
    places += [(topic, "") for topic in commands if recipe.is_action_key(topic.name)]
    return [
        Choice(topic, path, f"action/{_flat_name(f'{topic.name}.{path}')}")
        for topic, path in dict.fromkeys(places)
    ]


def _likeness_to_command(topic: Topic) -> tuple[bool, bool]:
    """Whether its name suggests one, and whether its type does."""
    is_numbers = kind_of(topic.type) in ("state", "command")
    is_target = is_numbers and not _TARGET_WORDS.isdisjoint(words_of(topic.name))
    return is_target, kind_of(topic.type) == "command"


def _is_command(topic: Topic) -> bool:
    if kind_of(topic.type) in ("camera", "text", "transforms") or _BOOKKEEPING.search(topic.name):
        return False
    return not _COMMAND_WORDS.isdisjoint(words_of(topic.name))


def _observations(topics: Sequence[Topic], account: Account) -> list[Choice]:
    found = []
    for topic in topics:
        kind = kind_of(topic.type)
        is_guess = kind == "other" and not _STATE_WORDS.isdisjoint(words_of(topic.name)[-1:])
        if (is_guess or kind in ("camera", "state")) and not _CLICKS.search(topic.name):
            found.append(Choice(topic, None, f"obs/{_flat_name(topic.name)}", is_guess))
    lone = [choice.topic.name for choice in found if len(choice.topic) == 1]
    if 0 < len(lone) < len(found):
        account.note(
            f"A topic with one message would end the episode there, and is left out: {listing(lone)}."
        )
        return [choice for choice in found if len(choice.topic) > 1]
    return found


def _flat_name(name: str) -> str:
    """One topic may begin with the name of another, and a field cannot lie inside a field."""
    return re.sub(r"\W+", "_", name).strip("_") or "topic"


def _several_commands(commands: Sequence[Topic]) -> DataError:
    """Two arms and their grippers are all offered. /cmd_vel_nav beside /cmd_vel is a stage of one command."""
    repeated = [topic for topic in commands if len(topic) > 1] or commands
    robots = _numbered_robots(repeated)
    others = tuple(robots[1:])
    offered = [
        topic.name
        for topic in repeated
        if not any(other.type == topic.type and topic.name.startswith(f"{other.name}_") for other in repeated)
        and not topic.name.startswith(others)
    ]
    remedy = "Name those that make up the action with --action-keys, or every topic to take with --map."
    flags = ["--action-keys", ",".join(offered)]
    if others:
        remedy += f" They seem to drive {len(robots)} robots. The flags below take only {robots[0]}*."
        flags += ["--drop", ",".join(f"{other}*" for other in others)]
    return DataError(
        f"several topics may be the action: {listing((topic.name for topic in commands), 20)}.",
        remedy,
        flags=flags,
    )


def _numbered_robots(commands: Sequence[Topic]) -> list[str]:
    """Namespaces that differ only in a number and each have a `cmd_vel`, the busiest first.

    A robot may have two arms, but it has one base.
    """
    bases = sorted((topic for topic in commands if topic.name.endswith("/cmd_vel")), key=len, reverse=True)
    namespaces = [topic.name.removesuffix("cmd_vel") for topic in bases]
    without_numbers = {re.sub(r"\d+", "", namespace) for namespace in namespaces}
    return namespaces if len(without_numbers) == 1 else []
