"""Conversations: task specs, and the fields in which a store holds them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from itertools import accumulate
from typing import Any

import numpy as np

from epistore.schemas.fields import TEXT, Array, Field
from epistore.schemas.options.chat import Tokenize, TrainOn

Message = dict[str, Any]
Item = dict[str, Any]

ROLES = ("system", "user", "assistant", "tool", "other")
SINGLE, CHOSEN, REJECTED = range(3)  # a pair is two episodes, the rejected one right after the chosen
SIDES = ("_chosen", "_rejected")
NO_LIMIT = 1 << 62
SPANS = "loss_spans"  # a message's trained [start, stop) tokens, where its role does not tell them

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
        train_on: "assistant", "last" (the last answer) or "all". Unset, it is a row's completion if it has
            one, and otherwise the assistant's messages.
        tokenize: "pieces" tokenizes each message's text alone. Unset, it is "whole".
        template_kwargs: Variables for the chat template. A row's `chat_template_kwargs` win over them.

    Example:
        >>> spec = TaskSpec("math", prompt_template="Solve step by step: {prompt}")
    """

    name: str | None = None
    prompt_template: str | None = None
    system_prompt: str | None = None
    add_bos: bool | None = None
    add_eos: bool | None = None
    train_on: TrainOn | None = None
    tokenize: Tokenize | None = None
    template_kwargs: Mapping[str, Any] | None = None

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
    """The messages in the loss: as `loss_spans` say, or else the assistant's whose `weight` is not 0."""
    if only_final:
        return [place == len(messages) for place in range(1, len(messages) + 1)]
    return [
        bool(m[SPANS]) if SPANS in m else m["role"].lower() == "assistant" and m.get("weight") != 0
        for m in messages
    ]


def trained_tokens(messages: list[Message], only_final: bool = False) -> Array:
    """The loss mask, as bool [tokens]."""
    return covered_tokens(messages, trained(messages, only_final))


def covered_tokens(messages: list[Message], flags: list[bool]) -> Array:
    """Marks the flagged messages' tokens, or their `loss_spans`. Every mask and label comes from here."""
    sizes = [len(message["token_ids"]) for message in messages]
    mask = np.array(flags, bool).repeat(sizes)
    for message, is_flagged, size, stop in zip(messages, flags, sizes, accumulate(sizes), strict=True):
        if is_flagged and (spans := message.get(SPANS)):
            own = mask[stop - size : stop]  # which may be shorter than the spans, if the message was cut
            own[:] = False
            for first, last in spans:
                own[first:last] = True
    return mask
