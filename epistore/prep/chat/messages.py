"""Messages, however a dataset spells them."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from epistore.prep.chat.calls import link_results, parsed, with_parsed_arguments, wrapped, written_calls
from epistore.prep.chat.turns import separated
from epistore.schemas.chat import Message
from epistore.schemas.errors import DataError

_CALL_ROLES = ("function_call", "tool_call")
_SPELLINGS = {
    "system": ("system",),
    "developer": ("developer",),
    "user": ("user", "human", "prompter"),
    "assistant": ("assistant", "gpt", "chatgpt", "bard", "bing", "bot", "model", *_CALL_ROLES),
    "tool": ("tool", "function", "ipython", "observation", "function_response", "tool_response"),
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}
_PLAIN_ROLES = tuple(_SPELLINGS)
_ROLE_KEYS, _TEXT_KEYS = ("role", "from"), ("content", "value", "text")
_THOUGHT_KEYS = ("reasoning_content", "thinking")  # each template reads one of them
REASONING_KEYS = (*_THOUGHT_KEYS, "reasoning")
_PART_TYPES = ("text", "input_text", "output_text", "image", "image_url")
_TURN = re.compile(r"(?:^\s*|\r?\n\r?\n)(Human|Assistant): ?")
MEND = "Mend the row, or leave it out with --skip-bad."


def given(row: Mapping[Any, Any]) -> dict[str, Any]:
    """Keys in lower case, and without the nulls that a table has for keys that a row lacks."""
    return {str(key).strip().lower(): value for key, value in row.items() if value is not None}


def is_transcript(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("Human:")


def to_messages(value: Any, role: str, key: str) -> list[Message]:
    """`value` is a list of messages, one message, or a text that `role` says."""
    if isinstance(value, str | int | float):
        return [{"role": role, "content": str(value)}]
    if isinstance(value, Mapping):
        value = [value]
    listed = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(listed, list | tuple):
        raise DataError(f"expected text or messages, but found {type(value).__name__}.", MEND, field=key)
    numbered = [(own, number) for number, entry in enumerate(listed) for own in separated(entry)]
    try:
        messages = [_message(entry, number) for entry, number in numbered]
    except DataError as error:
        raise error.at(field=key) from None
    if any("tool_calls" in message for message in messages):
        return _with_calls_joined([entry for entry, _ in numbered], messages)
    return messages


def from_transcript(text: str) -> list[Message]:
    parts = _TURN.split(text)[1:]
    return [
        {"role": _ROLES[who.lower()], "content": said}
        for who, said in zip(parts[::2], parts[1::2], strict=True)
    ]


def _message(entry: Any, number: int) -> Message:
    if not isinstance(entry, Mapping):
        raise DataError(f"message {number} is a {type(entry).__name__}, not a role with content.", MEND)
    if len(entry) == 2 and entry.get("role") in _PLAIN_ROLES and type(entry.get("content")) is str:
        return dict(entry)
    own = given(entry)
    spelled = next((own.pop(key) for key in _ROLE_KEYS if key in own), None)
    if (role := _ROLES.get(str(spelled).strip().lower())) is None:
        what = "no role" if spelled is None else f"the unknown role '{str(spelled)[:60]}'"
        raise DataError(f"message {number} has {what}.", f"Known: {', '.join(_ROLES)}. {MEND}")
    content = next((own.pop(key) for key in _TEXT_KEYS if key in own), None)
    if calls := parsed(own.pop("tool_calls", None) or own.pop("function_call", None)):
        listed = calls if isinstance(calls, list) else [calls]
        is_legacy = "function_call" in given(entry) and isinstance(calls, Mapping)
        own["tool_calls"] = [wrapped(calls)] if is_legacy else list(listed)
    elif content is None:
        raise DataError(f"message {number} has no content.", MEND)
    message = {"role": role, "content": "", **own}
    if _is_call_turn(entry) and not calls:
        _add_calls(message, content, number)
    elif role == "tool" and not _is_parts(content):
        message["content"] = content if isinstance(content, str) else _as_json(content)
    else:
        _add_part(message, content, number)
    if "tool_calls" in message:
        message["tool_calls"] = list(map(with_parsed_arguments, message["tool_calls"]))
    thoughts = (message[key] for key in REASONING_KEYS if message.get(key))
    if isinstance(thought := next(thoughts, None), str):
        message |= {key: thought for key in _THOUGHT_KEYS if not message.get(key)}
    return message


def _is_call_turn(entry: Mapping[Any, Any]) -> bool:
    own = given(entry)
    return any(str(own.get(key)).strip().lower() in _CALL_ROLES for key in _ROLE_KEYS)


def _is_parts(content: Any) -> bool:
    """A tool's result may also be any JSON."""
    parts = content if isinstance(content, list) else [content]
    return bool(parts) and all(
        isinstance(part, str)
        or (isinstance(part, Mapping) and (part.get("type") in _PART_TYPES or given(part).keys() == {"text"}))
        for part in parts
    )


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _add_part(message: Message, part: Any, number: int) -> None:
    """Adds text, reasoning or calls to the message."""
    if isinstance(part, list):
        for each in part:
            _add_part(message, each, number)
    elif isinstance(part, Mapping):
        kind, own = part.get("type"), given(part)
        value = next((own[key] for key in ("text", "value", "content", str(kind)) if key in own), None)
        if kind in ("tool_call", "function_call"):
            _add_calls(message, value, number)
        elif kind == "tool_use" and "name" in own:
            call = wrapped({"name": own["name"], "arguments": own.get("input")})
            _extend(message, {"tool_calls": [call | ({"id": own["id"]} if "id" in own else {})]})
        elif kind in ("reasoning", "thinking") and isinstance(value, str):
            message["reasoning_content"] = message.get("reasoning_content", "") + value
        elif isinstance(value, str) and (kind in (None, "text") or "text" in own):
            message["content"] += value
        else:
            raise DataError(f"message {number} has a part of type '{kind}', which is not text.", MEND)
    elif part is not None:
        message["content"] += str(part)


def _add_calls(message: Message, value: Any, number: int) -> None:
    if (keys := written_calls(value)) is None:
        raise DataError(f"message {number} has a tool call that is not JSON with a name and arguments.", MEND)
    _extend(message, keys)


def _extend(message: Message, more: Message) -> None:
    for key, value in more.items():
        is_joined = key in message and key in ("content", "tool_calls", *_THOUGHT_KEYS)
        message[key] = message[key] + value if is_joined else value


def _with_calls_joined(entries: Sequence[Any], messages: list[Message]) -> list[Message]:
    """ShareGPT gives calls turns of their own, which are part of the assistant's turn before them."""
    joined: list[Message] = []
    for entry, message in zip(entries, messages, strict=True):
        if joined and joined[-1]["role"] == "assistant" and _is_call_turn(entry):
            _extend(joined[-1], message)
        else:
            joined.append(message)
    if not any("tool_calls" in given(entry) for entry in entries):
        link_results(joined)
    return joined
