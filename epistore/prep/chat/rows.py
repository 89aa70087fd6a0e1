"""What a row holds: a conversation, a preference pair or a prompt."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from epistore.prep.chat.messages import MEND, from_transcript, given, is_transcript, to_messages
from epistore.schemas.chat import Message
from epistore.schemas.errors import DataError
from epistore.schemas.wording import listing

TURNS = ("messages", "conversations", "conversation")
PROMPTS = ("prompt", "instruction", "problem", "question", "query")
ANSWERS = ("completion", "output", "response")
SIDE_KEYS = (("chosen", "chosen_response"), ("rejected", "rejected_response"))
_SOLUTIONS = ("answer", "solution")  # an environment's business, unless a row is asked for a conversation


def kind_of(row: Mapping[Any, Any]) -> str | None:
    """The processor that a row's keys call for."""
    keys = given(row).keys()
    if keys & {*SIDE_KEYS[0], *SIDE_KEYS[1]}:
        return "preference"
    if keys & {*TURNS} or (keys & {*PROMPTS, "input"} and keys & {*ANSWERS}):
        return "conversation"
    return "prompt" if keys & {*PROMPTS} else None


class Row:
    """Each method takes the columns that it uses. `rest` has the others, under their own names."""

    def __init__(self, row: Mapping[Any, Any]) -> None:
        self._row, self._left = row, given(row)
        self._left.pop("task_name", None)

    @property
    def rest(self) -> dict[str, Any]:
        return {key: value for key, value in self._row.items() if str(key).strip().lower() in self._left}

    def take(self, *keys: str) -> tuple[str, Any]:
        return next(((key, self._left.pop(key)) for key in keys if key in self._left), (keys[0], None))

    def tools(self) -> list[Any] | None:
        tools = self.take("tools", "functions")[1]
        with contextlib.suppress(TypeError, ValueError):
            tools = json.loads(tools)
        if tools and not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
            raise DataError("expected a list of JSON schemas.", MEND, field="tools")
        return tools or None

    def conversation(self) -> list[Message]:
        is_whole = self._left.keys() & {*TURNS}
        messages = self._prompt(TURNS if is_whole else (*PROMPTS, "input"))
        awaits_answer = bool(messages) and messages[-1]["role"] != "assistant"
        if not is_whole or (awaits_answer and self._left.keys() & {*ANSWERS}):
            key, answer = self.take(*ANSWERS, *_SOLUTIONS)
            if answer is None or not messages:
                raise self._lacks("completion" if messages else "messages or prompt")
            messages += to_messages(answer, "assistant", key)
        return self._complete(messages, "the conversation")

    def prompt(self) -> list[Message]:
        if not self._left.keys() & {*PROMPTS, *TURNS, "input"}:
            raise self._lacks("prompt")
        return self._complete(self._prompt((*PROMPTS, *TURNS, "input")), "the prompt")

    def pair(self) -> list[list[Message]]:
        sides = []
        for keys in SIDE_KEYS:
            key, value = self.take(*keys)
            if value is None or not (side := _said(value, "assistant", key)) or not _has_content(side):
                raise DataError(f"the pair has no {keys[0]} side.", MEND)
            sides.append(side)
        prompt = self._prompt((*PROMPTS, *TURNS, "context", "input"))
        asked = [message["content"].strip() for message in prompt if message["role"] == "user"]
        for side in sides:
            # Many datasets have a prompt column, and have it in both sides as well.
            if not (asked and asked[0] in (m["content"].strip() for m in side if m["role"] == "user")):
                side[:0] = map(dict, prompt)
            if len(side) < 2:
                raise self._lacks("prompt")
        system = self._system()
        return [side if side[0]["role"] == "system" else [*map(dict, system), *side] for side in sides]

    def _prompt(self, keys: tuple[str, ...]) -> list[Message]:
        key, value = self.take(*keys)
        if value is None:
            return []
        if key == "instruction" and isinstance(value, str):
            value = "\n\n".join(str(part) for part in (value, self.take("input", "context")[1]) if part)
        if key in TURNS and isinstance(value, str) and not is_transcript(value):
            try:
                value = json.loads(value)
            except ValueError:
                raise DataError("expected a list of messages, but found text.", MEND, field=key) from None
        messages = _said(value, "user", key)
        if is_transcript(value):
            last = messages[-1]
            if last["role"] == "assistant" and not last["content"].strip():
                messages.pop()  # the cue for an answer
        return self._history() + messages

    def _history(self) -> list[Message]:
        turns = self.take("history")[1] or []
        if not (isinstance(turns, list) and all(isinstance(turn, list) and len(turn) == 2 for turn in turns)):
            return to_messages(turns, "user", "history")
        messages = []
        for question, answer in turns:
            messages += to_messages(question, "user", "history") + to_messages(answer, "assistant", "history")
        return messages

    def _system(self) -> list[Message]:
        key, system = self.take("system", "system_prompt")
        return to_messages(system, "system", key) if system else []

    def _complete(self, messages: list[Message], what: str) -> list[Message]:
        if not _has_content(messages):
            raise DataError(f"{what} is empty.", MEND)
        return messages if messages[0]["role"] == "system" else self._system() + messages

    def _lacks(self, what: str) -> DataError:
        return DataError(f"the row has no {what}: its keys are {listing(given(self._row))}.", MEND)


def _said(value: Any, role: str, key: str) -> list[Message]:
    return from_transcript(value) if is_transcript(value) else to_messages(value, role, key)


def _has_content(messages: list[Message]) -> bool:
    return any(message["content"].strip() or "tool_calls" in message for message in messages)
