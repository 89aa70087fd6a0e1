"""Rendering with a tokenizer's chat template, and what that template's own marks and habits show."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from epistore.schemas.chat import Message
from epistore.schemas.errors import DataError, UsageError

Span = tuple[int, int]

MARK = "\ufdd0\ufdd1"  # noncharacters, so in no text
TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]|\u2329[^\u232a\s]+\u232a|\u3008[^\u3009\s]+\u3009")
REMEDY = "Give --chat-template one that fits, or leave the row out with --skip-bad."

_OPENS, _CLOSES = "\ufdd0\ufdd2", "\ufdd0\ufdd3"
_EDGE = re.compile(f"({_OPENS}|{_CLOSES})")
_GENERATION = re.compile(r"\{%([-+]?)\s*(end)?generation\s*([-+]?)%\}")
# What `apply_chat_template` would take for itself, and not pass on to the template.
_RESERVED = frozenset(
    {"conversation", "messages", "tools", "chat_template", "add_generation_prompt", "continue_final_message"}
    | {"tokenize", "padding", "truncation", "max_length", "return_tensors", "return_dict", "self"}
    | {"return_assistant_tokens_mask", "tokenizer_kwargs", "sanitize_control_tokens"}
)


class Rendering(NamedTuple):
    """`marked` are the characters between `{% generation %}` marks, and None if the template has none."""

    text: str
    marked: list[Span] | None


class Ending(NamedTuple):
    """How an answer ends. `is_late` if only the next message brings the tag, as GLM's `<|user|>` does."""

    tags: frozenset[str]
    is_late: bool


class Template:
    """A tokenizer's template with its variables. transformers renders it, and compiles it only once."""

    def __init__(self, tokenizer: Any, source: str | None, variables: Mapping[str, Any]) -> None:
        if taken := sorted(_RESERVED & variables.keys()):
            raise UsageError(f"'{taken[0]}' cannot be a variable of the chat template.", "Leave it out.")
        self.tokenizer, self._options = tokenizer, dict(variables)
        self._has_marks = bool(source and _GENERATION.search(source))
        if source and self._has_marks:
            self._options["chat_template"] = _GENERATION.sub(_visible, source)

    def render(self, messages: list[Message], tools: list[Any] | None, prompts: bool = False) -> Rendering:
        """`prompts` adds the generation prompt."""
        options = self._options | {"tools": tools} if tools else self._options
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=prompts, **options
            )
        except Exception as error:  # a template is a program, and may raise anything
            cause = f"the chat template refuses the conversation: {str(error)[:300]}"
            raise DataError(cause, REMEDY) from None
        return _without_edges(text) if self._has_marks else Rendering(text, None)

    def attempt(self, messages: list[Message], tools: list[Any] | None, prompts: bool = False) -> str | None:
        """The text, or None if the template refuses."""
        try:
            return self.render(messages, tools, prompts).text
        except DataError:
            return None

    @cached_property
    def ending(self) -> Ending:
        """Found by rendering a small conversation, with and without a question after the answer."""
        question, answer = {"role": "user", "content": "Hello"}, {"role": "assistant", "content": MARK}
        final, earlier = (
            TAG.search((self.attempt(messages, None) or "").partition(MARK)[2])
            for messages in ([question, answer], [question, answer, question])
        )
        return Ending(frozenset(tag[0] for tag in (final, earlier) if tag), bool(earlier and not final))


def _visible(tag: re.Match[str]) -> str:
    """The mark, made to print an edge. Its control of white space stays on its outer sides."""
    before, ends, after = tag.groups()
    if ends:
        return f"{{%{before} if true %}}{_CLOSES}{{% endif %}}{{% endgeneration {after}%}}"
    return f"{{%{before} generation %}}{{% if true %}}{_OPENS}{{% endif {after}%}}"


def _without_edges(text: str) -> Rendering:
    parts = _EDGE.split(text)
    spans, start, place = [], 0, 0
    for before, edge in zip(parts[::2], parts[1::2], strict=False):
        place += len(before)
        if edge == _OPENS:
            start = place
        elif place > start:
            spans.append((start, place))
    return Rendering("".join(parts[::2]), spans)
