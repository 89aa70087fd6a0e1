"""Cutting a conversation's rendered text into one piece for each message, and tokenizing those."""

import re
from os.path import commonprefix
from typing import Any

import numpy as np

from epistore.schemas.chat import Message, TaskSpec
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Ints

REWRITES = (
    "The chat template rewrites earlier turns, so messages are cut from its text for the whole conversation"
)
HIDES = "The chat template does not show {}, so the tokens lack them (give --chat-template one that does)"
_MARK = "\ue000\ue001"  # private use, so in no text
_OPEN_TAG = re.compile(r"[<\[][^<>\[\]\s]*$")
_REMEDY = "Give --chat-template one that fits, or leave the row out with --skip-bad."


class Renderer:
    """For one row. The sides of a pair share the work on their prompt."""

    def __init__(self, tokenizer: Any, spec: TaskSpec, tools: list[Any] | None) -> None:
        self._tokenizer, self._spec = tokenizer, spec
        self._tools = {"tools": tools} if tools else {}
        self._tokens: dict[str, Ints] = {}
        self._earlier: tuple[list[Message], list[str | None]] = [], []
        self.notes: set[str] = set()

    def log(self, messages: list[Message], generation_prompt: bool = False) -> list[Message]:
        """The messages, with their pieces as `content`, and `token_ids`."""
        whole = self._render(messages, generation_prompt)
        self._note_hidden(messages, whole)
        cuts = [0]
        for count, text in enumerate(self._prefixes(messages), 1):
            if text is not None and whole.startswith(text) and len(text) >= cuts[-1]:
                cuts.append(len(text))
            else:
                cuts.append(self._locate(messages, count, whole, cuts[-1], generation_prompt))
        pieces = [whole[start:stop] for start, stop in zip(cuts, [*cuts[1:], None], strict=True)]
        bos, eos = (getattr(self._tokenizer, name, None) or "" for name in ("bos_token", "eos_token"))
        if self._spec.add_bos is not False and not whole.startswith(bos):
            pieces[0] = bos + pieces[0]
        if self._spec.add_eos is not False and eos and not generation_prompt:
            pieces[-1] = pieces[-1].rstrip("\n")
            if not pieces[-1].rstrip().endswith(eos):
                pieces[-1] += eos
        if new := [piece for piece in pieces if piece not in self._tokens]:
            self._tokens |= zip(new, _encode(self._tokenizer, new), strict=True)
        return [
            message | {"content": piece, "token_ids": self._tokens[piece].copy()}
            for message, piece in zip(messages, pieces, strict=True)
        ]

    def _render(self, messages: list[Message], generation_prompt: bool = False) -> str:
        try:
            text: str = self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=generation_prompt, **self._tools
            )
        except Exception as error:  # a template is a program, and may raise anything
            cause = f"the chat template refuses the conversation: {str(error)[:300]}"
            raise DataError(cause, _REMEDY) from None
        return text

    def _attempt(self, messages: list[Message], generation_prompt: bool = False) -> str | None:
        try:
            return self._render(messages, generation_prompt)
        except DataError:
            return None

    def _prefixes(self, messages: list[Message]) -> list[str | None]:
        """The rendering of the first 1, 2, ... messages, short of all."""
        earlier, texts = self._earlier
        differing = (n for n, (a, b) in enumerate(zip(earlier, messages, strict=False)) if a != b)
        shared = next(differing, len(earlier))
        texts = texts[: min(shared, len(messages) - 1)]
        texts += [self._attempt(messages[:count]) for count in range(len(texts) + 1, len(messages))]
        self._earlier = messages, texts
        return texts

    def _locate(self, messages: list[Message], count: int, whole: str, least: int, prompts: bool) -> int:
        """Where the first `count` messages end in a text that does not start with their own rendering.

        A mark after the last one's content shows where that ends, and what closes it.
        """
        self.notes.add(REWRITES)
        last = messages[count - 1]
        marked = [*messages[: count - 1], last | {"content": last["content"] + _MARK}]
        _, found, rest = (self._attempt(marked + messages[count:], prompts) or "").partition(_MARK)
        _, closed, closing = (self._attempt(marked) or "").partition(_MARK)
        if found and closed:
            if not whole.endswith(rest):  # a template may put a line break after content that is not empty
                rest, closing = rest.lstrip(), closing.lstrip()
            shared = commonprefix([rest, closing])  # noqa: RUF071 (by character, as meant)
            cut = len(whole) - len(rest) + len(shared if shared == closing else _OPEN_TAG.sub("", shared))
            if whole.endswith(rest) and cut >= least:
                return cut
        if "assistant" not in (last["role"], messages[count]["role"]):
            return least  # it joins the next message, and neither is trained on
        cause = f"the chat template rewrites message {count - 1}, and its end cannot be found."
        raise DataError(cause, _REMEDY)

    def _note_hidden(self, messages: list[Message], whole: str) -> None:
        calls = [call for message in messages for call in message.get("tool_calls", ())]
        for what, entries in (("tool calls", calls), ("tools", self._tools.get("tools", ()))):
            functions = (entry.get("function", entry) for entry in entries if isinstance(entry, dict))
            if any(isinstance(f, dict) and str(f.get("name", "")) not in whole for f in functions):
                self.notes.add(HIDES.format(what))


def _encode(tokenizer: Any, texts: list[str]) -> list[Ints]:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    try:
        # Straight to the Rust tokenizer, which then computes no offsets, unless it is set to cut or pad.
        if backend and hasattr(backend, "encode_batch_fast") and not (backend.truncation or backend.padding):
            found = [encoding.ids for encoding in backend.encode_batch_fast(texts, add_special_tokens=False)]
        else:
            found = [tokenizer(text, add_special_tokens=False)["input_ids"] for text in texts]
    except (TypeError, UnicodeError):
        if not any(re.search("[\ud800-\udfff]", text) for text in texts):
            raise
        raise DataError("the text has half of a surrogate pair.", "Mend it, or add --skip-bad.") from None
    return [np.array(ids, np.int64).ravel() for ids in found]
