"""Warnings of what a rendering lacks, and of trained text that is not the answer."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from epistore.prep.chat.messages import REASONING_KEYS
from epistore.prep.chat.rendering.cuts import with_mark
from epistore.prep.chat.rendering.templates import MARK, TAG, Template
from epistore.schemas.chat import Message

HIDES = "The chat template does not show {}, so the tokens lack {} (give --chat-template one that does)"
WRONG = "The chat template {}, so the trained tokens are not right (give --chat-template another)"
UNMARKED = (
    "The chat template shows the reasoning outside its generation marks, so it is not trained on "
    """(--template-kwargs '{"enable_thinking": true}' changes that on many)"""
)
_CONTENTS = {
    "system": "the system prompt",
    "developer": "the developer's prompt",
    "user": "a user's message",
    "assistant": "an answer",
    "tool": "a tool's result",
}


def hidden(
    template: Template, messages: list[Message], tools: list[Any] | None, pieces: list[str], prompts: bool
) -> Iterator[str]:
    """A warning for each kind of thing that the messages have and their text lacks."""
    whole = "".join(pieces)
    if tools:
        is_named = all(_shows(whole, str(function_of(tool).get("name", ""))) for tool in tools)
        if not is_named or template.attempt(messages, None, prompts) == whole:  # a call has the name too
            yield HIDES.format("tools", "them")
    for place, (message, piece) in enumerate(zip(messages, pieces, strict=True)):
        said, reasoning = _said(message), _reasoning(message)
        if not _shows(piece, said):  # it may have been moved, or be in the text only by chance
            marked = template.attempt(with_mark(messages, place), tools, prompts) or ""
            if not (_shows(whole, said) and _shows(marked, MARK)):
                yield HIDES.format(_CONTENTS.get(message["role"], "a message"), "it")
        if not all(_shows(piece, text) for text in reasoning):
            is_last = place == len(messages) - 1
            yield HIDES.format(f"the reasoning of {'the last answer' if is_last else 'earlier turns'}", "it")
        if calls := message.get("tool_calls"):
            for text in filter(None, (*reasoning, said)):
                piece = piece.replace(text, "", 1)
            if not _shows_calls(piece, calls):
                yield HIDES.format("tool calls, or not all of them", "some")


def mistrained(
    template: Template, messages: list[Message], pieces: list[str], trained: list[str]
) -> Iterator[str]:
    """`trained` is the part of each piece that the loss would cover, were it an answer."""
    whole, ending = "".join(pieces), template.ending
    for place, (message, text) in enumerate(zip(messages, trained, strict=True)):
        said = _said(message)
        if message["role"] != "assistant":
            near = [n for n in (place - 1, place + 1) if 0 <= n < len(messages)]
            answers = [trained[n] for n in near if messages[n]["role"] == "assistant"]
            others = (piece for piece, own in zip(pieces, messages, strict=True) if not _is_answer(own))
            is_outside_answers = any(_shows(piece, said) for piece in others)
            if not is_outside_answers and any(_shows(answer, said) for answer in answers):
                yield WRONG.format("puts another's message inside an answer")
        elif not _shows(text, said) and _shows(whole, said):
            yield WRONG.format("shows an answer outside its turn or its generation marks")
        elif any(_shows(pieces[place], own) and not _shows(text, own) for own in _reasoning(message)):
            yield UNMARKED
        elif place + 1 < len(messages) and messages[place + 1]["role"] == "user":
            is_ended = any(tag in text for tag in ending.tags) or TAG.search(text.rstrip()[-40:])
            if ending.tags and not is_ended:
                yield WRONG.format("has no token that ends an earlier answer")


def _is_answer(message: Message) -> bool:
    return bool(message["role"] == "assistant")


def _said(message: Message) -> str:
    """The content, without an answer's reasoning."""
    content: str = message["content"]
    if _is_answer(message):
        content = content.rpartition("</think>")[2]
    return content.strip()


def _reasoning(message: Message) -> list[str]:
    if not _is_answer(message):
        return []
    inline = message["content"].rpartition("</think>")[0].replace("</think>", "<think>").split("<think>")
    texts = (*inline, *(message.get(key) for key in REASONING_KEYS))
    return [text.strip() for text in texts if isinstance(text, str) and text.strip()]


def _shows(rendered: str, text: str) -> bool:
    """Templates may quote a text as JSON or as Python, and change its white space."""
    if text in rendered:
        return True
    quoted = (json.dumps(text, ensure_ascii=False), json.dumps(text), repr(text))
    dense = "".join(rendered.split())
    return any("".join(form.split()) in dense for form in (text, *(own[1:-1] for own in quoted)))


def _shows_calls(piece: str, calls: list[Any]) -> bool:
    functions = [function_of(call) for call in calls]
    names = Counter(str(function.get("name", "")) for function in functions)
    arguments = [function.get("arguments") for function in functions]
    values = [value for own in arguments if isinstance(own, dict) for value in own.values()]
    return all(piece.count(name) >= count for name, count in names.items()) and all(
        _shows(piece, str(value)) for value in values if type(value) in (str, int)
    )


def function_of(entry: Any) -> dict[str, Any]:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    return function if isinstance(function, dict) else {}
