"""A conversation's text, with each message's part of it and the part that an answer trains on."""

import copy
import json
import re
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from epistore.prep.chat.rendering import checks
from epistore.prep.chat.rendering.cuts import Cutter, marked_in
from epistore.prep.chat.rendering.templates import Rendering, Span, Template
from epistore.schemas.chat import Message
from epistore.schemas.errors import DataError

_BLANK = "\ufdd4{}\ufdd5"  # in place of the content of the message with that number
_BLANKS = re.compile(_BLANK.format(r"(\d+)"))
_PLAIN_KEYS = {"role", "content", "weight"}


class Layout(NamedTuple):
    """`cuts` are the messages' starts in `text`. `marked` has each answer's spans, if it has marks."""

    text: str
    cuts: list[int]
    marked: list[list[Span]]
    notes: frozenset[str]


def lay_out(template: Template, messages: list[Message], tools: list[Any] | None, prompts: bool) -> Layout:
    """Renders once, if the text is that of any conversation with these roles but for the contents."""
    try:
        whole = template.render(messages, tools, prompts)
    except DataError:
        quoted = [_with_quoted_arguments(message) for message in messages]
        if quoted == messages or template.attempt(quoted, tools, prompts) is None:
            raise
        messages, whole = quoted, template.render(quoted, tools, prompts)
    if not tools and all(map(_is_plain, messages)):
        form = _form(template, tuple(message["role"] for message in messages), prompts)
        if form and (cuts := _filled_cuts(form, messages, whole.text)):
            return Layout(whole.text, cuts, _marked(template, messages, whole, cuts), form.notes)
    return _worked_out(template, messages, tools, prompts, whole)


def _is_plain(message: Message) -> bool:
    return message.keys() <= _PLAIN_KEYS and "</think>" not in message["content"]


def _with_quoted_arguments(message: Message) -> Message:
    """Some templates, such as DeepSeek-V3's, take a call's arguments only as JSON text."""
    if "tool_calls" not in message:
        return message
    calls = copy.deepcopy(message["tool_calls"])
    for function in map(checks.function_of, calls):
        if isinstance(function.get("arguments"), dict):
            function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False, default=str)
    return message | {"tool_calls": calls}


def _marked(
    template: Template, messages: list[Message], whole: Rendering, cuts: list[int]
) -> list[list[Span]]:
    return [
        marked_in(template, whole, start, stop) if message["role"] == "assistant" else []
        for message, (start, stop) in zip(messages, pairwise([*cuts, len(whole.text)]), strict=True)
    ]


def _worked_out(
    template: Template, messages: list[Message], tools: list[Any] | None, prompts: bool, whole: Rendering
) -> Layout:
    cutter = Cutter(template, messages, tools, prompts)
    cuts = cutter.cuts(whole)
    marked = _marked(template, messages, whole, cuts)
    pieces = [whole.text[start:stop] for start, stop in pairwise([*cuts, len(whole.text)])]
    trained = [
        "".join(whole.text[start:stop] for start, stop in spans) or piece
        for spans, piece in zip(marked, pieces, strict=True)
    ]
    notes = {*cutter.notes, *checks.hidden(template, messages, tools, pieces, prompts)}
    if not prompts:
        notes.update(checks.mistrained(template, messages, pieces, trained))
    return Layout(whole.text, cuts, marked, frozenset(notes))


@lru_cache(512)
def _form(template: Template, roles: tuple[str, ...], prompts: bool) -> Layout | None:
    """The layout of a conversation whose contents are blanks, or None if the template drops one."""
    messages = [{"role": role, "content": _BLANK.format(n)} for n, role in enumerate(roles)]
    try:
        form = _worked_out(template, messages, None, prompts, template.render(messages, None, prompts))
    except DataError:
        return None
    return form if all(message["content"] in form.text for message in messages) else None


def _filled_cuts(form: Layout, messages: list[Message], text: str) -> list[int] | None:
    """None unless `text` is the form with the contents, maybe trimmed, in its blanks."""
    parts = _BLANKS.split(form.text)
    if not text.startswith(parts[0]):
        return None
    old = new = len(parts[0])
    shifts = [(0, 0)]  # from each place in the form on, how much later its text comes
    for number, fixed in zip(parts[1::2], parts[2::2], strict=True):
        content = messages[int(number)]["content"]
        shown = next((own for own in (content, content.strip()) if text.startswith(own + fixed, new)), None)
        if not shown:
            return None
        old, new = old + len(_BLANK.format(number)), new + len(shown)
        shifts.append((old, new - old))
        old, new = old + len(fixed), new + len(fixed)
    if new != len(text):
        return None
    return [cut + next(shift for start, shift in reversed(shifts) if start <= cut) for cut in form.cuts]
