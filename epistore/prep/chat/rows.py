"""What a row holds: a conversation, a preference pair, a prompt or plain text."""

import json
from collections.abc import Mapping
from typing import Any

from epistore.prep.chat import rankings
from epistore.prep.chat.calls import parsed, wrapped
from epistore.prep.chat.messages import MEND, from_transcript, given, is_transcript, to_messages
from epistore.schemas.chat import Message
from epistore.schemas.errors import DataError
from epistore.schemas.wording import listing

TURNS = ("messages", "conversations", "conversation")
PROMPTS = ("prompt", "instruction", "problem", "question", "query")
ANSWERS = ("completion", "output", "response")
SIDE_KEYS = (
    ("chosen", "chosen_response", "response_j", "preferred_output"),
    ("rejected", "rejected_response", "response_k", "non_preferred_output"),
)
_VERDICTS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
_SOLUTIONS = ("answer", "solution")  # an environment's business, unless a row is asked for a conversation


def kind_of(row: Mapping[Any, Any]) -> str | None:
    """The processor that a row's keys call for."""
    columns = given(row)
    keys = columns.keys()
    if keys & {*SIDE_KEYS[0], *SIDE_KEYS[1]}:
        return "preference"
    if keys & {*TURNS} or (keys & {*PROMPTS, "input"} and keys & {*ANSWERS}):
        return "conversation"
    if rankings.compares_answers(columns):
        return "preference"
    if keys & {*PROMPTS}:
        return "prompt"
    return "text" if "text" in keys else None


class Row:
    """Each method takes the columns that it uses. `rest` has the others, under their own names.

    Attributes:
        completion: How many final messages are the row's completion, if they alone are to be trained on.
        item_keys: What the item gets beside its messages: `label`, or `rank_chosen` and `rank_rejected`.
        notes: What is odd about the row.
    """

    def __init__(self, row: Mapping[Any, Any]) -> None:
        self._row, self._left = row, given(row)
        self._left.pop("task_name", None)
        self.completion: int | None = None
        self.item_keys: dict[str, Any] = {}
        self.notes: set[str] = set()
        if isinstance(request := self._left.get("input"), Mapping) and "messages" in request:
            del self._left["input"]  # OpenAI's preference files have their messages and tools in it
            self._left |= given(request)

    @property
    def rest(self) -> dict[str, Any]:
        return {key: value for key, value in self._row.items() if str(key).strip().lower() in self._left}

    def take(self, *keys: str) -> tuple[str, Any]:
        return next(((key, self._left.pop(key)) for key in keys if key in self._left), (keys[0], None))

    def tools(self) -> list[Any] | None:
        key, value = self.take("tools", "functions")
        tools = list(map(parsed, value)) if isinstance(value, list) else parsed(value)
        if tools and not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
            raise DataError("expected a list of JSON schemas.", MEND, field="tools")
        if not tools:
            return None
        is_bare = key == "functions" or isinstance(value, str) or "conversations" in self._left
        return [wrapped(tool) if is_bare or "input_schema" in tool else tool for tool in tools]

    def conversation(self) -> list[Message]:
        is_whole = self._left.keys() & {*TURNS}
        has_history = bool(self._left.get("history"))  # whose answers Alpaca's trainers learn too
        messages = self._prompt(TURNS if is_whole else (*PROMPTS, "input"))
        awaits_answer = bool(messages) and messages[-1]["role"] != "assistant"
        if not is_whole or (awaits_answer and self._left.keys() & {*ANSWERS}):
            key, answer = self.take(*ANSWERS, *_SOLUTIONS)
            if answer is None or not messages:
                raise self._lacks("completion" if messages else "messages or prompt")
            completion = to_messages(answer, "assistant", key)
            self.completion = None if has_history else len(completion)
            messages += completion
        return self._judged(self._complete(messages, "the conversation"))

    def text(self) -> list[Message]:
        """Plain text is trained on whole, so it is one message of the assistant's."""
        if (text := self.take("text")[1]) is None:
            raise self._lacks("text")
        if not isinstance(text, str):
            raise DataError(f"expected text, but found {type(text).__name__}.", MEND, field="text")
        if "role" in self._left:
            self.notes.add(
                "A row has a role but is read as plain text, so every speaker is trained on (for SFT, "
                "gather each conversation's rows in a list called messages)"
            )
        if not text.strip():
            raise DataError("the text is empty.", MEND, flags=["--skip-bad"])
        return [{"role": "assistant", "content": text}]

    def prompt(self) -> list[Message]:
        if not self._left.keys() & {*PROMPTS, *TURNS, "input"}:
            raise self._lacks("prompt")
        return self._complete(self._prompt((*PROMPTS, *TURNS, "input")), "the prompt")

    def pair(self) -> list[list[Message]]:
        sides = []
        for keys, (key, value) in zip(SIDE_KEYS, self._sides(), strict=True):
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

    def _sides(self) -> list[tuple[str, Any]]:
        """The column and the value of the better answer, and of the worse."""
        if self._left.keys().isdisjoint((*SIDE_KEYS[0], *SIDE_KEYS[1])):
            if columns := rankings.voted(self._left):
                return [self.take(key) for key in columns]
            if ranked := rankings.ranked(self._left):
                self.item_keys |= {"rank_chosen": 0, "rank_rejected": ranked.ranks[-1]}
                if len(ranked.answers) == 2:
                    self.take(ranked.key)
                else:
                    self.notes.add("Of more than two ranked answers, the best and the worst make the pair")
                return [(ranked.key, ranked.answers[0]), (ranked.key, ranked.answers[-1])]
        return [self.take(*keys) for keys in SIDE_KEYS]

    def _judged(self, messages: list[Message]) -> list[Message]:
        """A `label` that is neither true nor false is some other column."""
        key = "kto_tag" if "kto_tag" in self._left else "label"
        if key not in self._left:
            return messages
        if (label := _VERDICTS.get(str(self._left[key]).strip().lower())) is None:
            if key == "kto_tag":
                raise DataError(
                    f"expected true or false, but found {self._left[key]!r:.60}.", MEND, field=key
                )
            self.notes.add("The label is neither true nor false, so the answer is trained on like any other")
            return messages
        self.take(key)
        self.item_keys["label"] = label
        if label:
            return messages
        self.notes.add(
            "The label is false, so the answer is kept for unpaired preferences and masked for SFT"
        )
        return [message | {"weight": 0} for message in messages]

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
        remedy = f"If a column has it, add --map COLUMN={what.split()[0]}. {MEND}"
        return DataError(f"the row has no {what}: its keys are {listing(given(self._row))}.", remedy)


def _said(value: Any, role: str, key: str) -> list[Message]:
    return from_transcript(value) if is_transcript(value) else to_messages(value, role, key)


def _has_content(messages: list[Message]) -> bool:
    return any(message["content"].strip() or "tool_calls" in message for message in messages)
