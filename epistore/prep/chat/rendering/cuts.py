"""Where each message ends in the text of the whole conversation."""

import re
from os.path import commonprefix
from typing import Any

from epistore.prep.chat.rendering.templates import MARK, REMEDY, TAG, Rendering, Span, Template
from epistore.schemas.chat import Message
from epistore.schemas.errors import DataError

REWRITES = (
    "The chat template rewrites earlier turns, so messages are cut from its text for the whole conversation"
)
_OPEN_TAG = re.compile(r"[<\[][^<>\[\]\s]*$")
_NEXT_TAG = re.compile(rf"\s*({TAG.pattern})")


class Cutter:
    """For one conversation. A message's text is what it adds to the rendering of those before it."""

    def __init__(
        self, template: Template, messages: list[Message], tools: list[Any] | None, prompts: bool
    ) -> None:
        self._template, self._messages, self._tools, self._prompts = template, messages, tools, prompts
        self.notes: set[str] = set()

    def cuts(self, whole: Rendering) -> list[int]:
        """Where each message starts. The tag that ends an answer is the answer's."""
        cuts = [0]
        for count in range(1, len(self._messages)):
            alone = self._template.attempt(self._messages[:count], self._tools)
            if alone is not None and whole.text.startswith(alone):
                cut = max(len(alone), cuts[-1])
            else:
                self.notes.add(REWRITES)
                cut = self._located(count, whole.text, alone or "", cuts[-1])
            cuts.append(self._mended(count, whole, cuts[-1], cut))
        return cuts

    def _mended(self, count: int, whole: Rendering, least: int, cut: int) -> int:
        """Moves a cut so that an answer has all that is marked, and the tag that ends it."""
        before, after = (message["role"] == "assistant" for message in self._messages[count - 1 : count + 1])
        if before == after:
            return cut
        start, stop = next(((a, b) for a, b in whole.marked or () if a < cut < b), (cut, cut))
        if after:
            return max(start, least)
        ending, own = self._template.ending, whole.text[least:stop].rstrip()
        if (tag := _NEXT_TAG.match(whole.text, stop)) and not own.endswith(tuple(ending.tags)):
            return tag.end() if ending.is_late or tag[1] in ending.tags else stop
        return stop

    def _located(self, count: int, whole: str, alone: str, least: int) -> int:
        """Where the first `count` messages end in a text that does not start with their own rendering."""
        for cut in (self._after_content(count, whole), self._before_next(count, whole, alone, least)):
            if cut is not None and cut >= least:
                return cut
        if "assistant" not in (self._messages[count - 1]["role"], self._messages[count]["role"]):
            return least  # it joins the next message, and neither is trained on
        marked = self._template.attempt(with_mark(self._messages, count - 1), self._tools, self._prompts)
        if marked == whole and self._messages[count - 1]["role"] != "assistant":
            return least  # the template leaves it out, which has a warning of its own
        cause = f"the chat template rewrites message {count - 1}, and its end cannot be found."
        raise DataError(cause, REMEDY)

    def _after_content(self, count: int, whole: str) -> int | None:
        """A mark after the last message's content shows where that ends, and what closes it."""
        marked = with_mark(self._messages, count - 1)
        _, found, rest = (self._template.attempt(marked, self._tools, self._prompts) or "").partition(MARK)
        _, closed, closing = (self._template.attempt(marked[:count], self._tools) or "").partition(MARK)
        if not whole.endswith(rest):  # a template may put a line break after content that is not empty
            rest, closing = rest.lstrip(), closing.lstrip()
        if not (found and closed and whole.endswith(rest)):
            return None
        shared = commonprefix([rest, closing])  # noqa: RUF071 (by character, as meant)
        return len(whole) - len(rest) + len(shared if shared == closing else _OPEN_TAG.sub("", shared))

    def _before_next(self, count: int, whole: str, alone: str, least: int) -> int | None:
        """The tag that ends the messages when they are alone, where it last comes before the next content."""
        following = self._messages[count]
        marked = [*self._messages[:count], following | {"content": MARK}, *self._messages[count + 1 :]]
        head, found, _ = (self._template.attempt(marked, self._tools, self._prompts) or "").partition(MARK)
        if not (found and whole.startswith(head) and (tags := list(TAG.finditer(alone)))):
            return None
        closing = alone[tags[-1].start() :]
        place = whole.rfind(closing, least, len(head))
        return None if place < 0 else place + len(closing)


def with_mark(messages: list[Message], place: int) -> list[Message]:
    """The messages, with `MARK` after the content of one."""
    return [m | {"content": m["content"] + MARK} if n == place else m for n, m in enumerate(messages)]


def marked_in(template: Template, whole: Rendering, start: int, stop: int) -> list[Span]:
    """The marked characters of an answer, and its ending tag if the marks leave that out."""
    spans = [(max(a, start), min(b, stop)) for a, b in whole.marked or () if a < stop and b > start]
    if spans:
        (first, last), tags = spans[-1], template.ending.tags
        tag = _NEXT_TAG.match(whole.text, last, stop)
        is_ended = whole.text[first:last].rstrip().endswith(tuple(tags))
        if tag and not is_ended and (tag[1] in tags or template.ending.is_late):
            spans[-1] = first, tag.end()
    return spans
