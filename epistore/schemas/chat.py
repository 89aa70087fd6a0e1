"""Conversations: task specs, and the fields in which a store holds them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from epistore.schemas.fields import TEXT, Field

Message = dict[str, Any]
Item = dict[str, Any]

ROLES = ("system", "user", "assistant", "tool", "other")
SINGLE, CHOSEN, REJECTED = range(3)  # a pair is two episodes, the rejected one right after the chosen
SIDES = ("_chosen", "_rejected")
NO_LIMIT = 1 << 62

TOKENS = Field("token_ids", "int32", (), "token", "array")
ROLE = Field("role", "int8", (), "token", "array", labels=ROLES)
MESSAGES = Field.of("messages", TEXT, ())
SIDE = Field.of("side", "uint8", ())
MULTIPLIER = Field.of("loss_multiplier", "float64", ())


@dataclass(frozen=True)
class TaskSpec:
    """How the rows of one task become conversations. What is None is inherited from a default spec.

    Args:
        name: Becomes each item's `task_name`.
        prompt_template: Wraps the user's message. It has `{prompt}`, columns' names in braces, or one `{}`.
        system_prompt: For the rows that have none of their own.
        add_bos: False keeps a missing BOS token from being added at the start.
        add_eos: False keeps a missing EOS token from being added at the end.

    Example:
        >>> spec = TaskSpec("math", prompt_template="Solve step by step: {prompt}")
    """

    name: str | None = None
    prompt_template: str | None = None
    system_prompt: str | None = None
    add_bos: bool | None = None
    add_eos: bool | None = None

    def over(self, default: "TaskSpec") -> "TaskSpec":
        """Fills in what this spec leaves unset.

        Args:
            default: The spec to inherit from.

        Returns:
            A new spec.
        """
        pairs = ((getattr(self, f.name), getattr(default, f.name)) for f in fields(self))
        return TaskSpec(*(inherited if own is None else own for own, inherited in pairs))


Processor = Callable[[Mapping[str, Any], TaskSpec, Any, int, int], Item]  # row, spec, tokenizer, max, index


def is_chat(source_fields: Mapping[str, Field]) -> bool:
    return TOKENS.name in source_fields and source_fields[TOKENS.name].role == "token"


def sides_of(item: Mapping[str, Any]) -> tuple[str, ...]:
    """The suffixes of an item's `message_log` and `length` keys."""
    return SIDES if "message_log_chosen" in item else ("",)


def trained(messages: list[Message], only_final: bool = False) -> list[bool]:
    """Which messages the loss covers: the assistant's, unless their `weight` is 0, or only the final one."""
    if only_final:
        return [place == len(messages) for place in range(1, len(messages) + 1)]
    return [message["role"].lower() == "assistant" and message.get("weight") != 0 for message in messages]
