"""Messages, however a dataset spells them."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from epistore.schemas.chat import Message
from epistore.schemas.errors import DataError

_SPELLINGS = {
    "system": ("system",),
    "developer": ("developer",),
    "user": ("user", "human", "prompter"),
    "assistant": ("assistant", "gpt", "chatgpt", "bard", "bing", "bot", "model", "function_call"),
    "tool": ("tool", "function", "ipython", "observation", "function_response"),
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}
_PLAIN_ROLES = tuple(_SPELLINGS)
_ROLE_KEYS, _TEXT_KEYS = ("role", "from"), ("content", "value", "text")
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
    try:
        return [_message(entry, number) for number, entry in enumerate(listed)]
    except DataError as error:
        raise error.at(field=key) from None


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
    if "function_call" in own:
        own.setdefault("tool_calls", [{"type": "function", "function": own.pop("function_call")}])
    if calls := own.pop("tool_calls", None):
        own["tool_calls"] = [_call(call) for call in (calls if isinstance(calls, list) else [calls])]
    elif content is None:
        raise DataError(f"message {number} has no content.", MEND)
    return {"role": role, "content": _text(content, number), **own}


def _text(content: Any, number: int) -> str:
    if isinstance(content, list):
        return "".join(_text(part, number) for part in content)
    if isinstance(content, Mapping):
        if isinstance(text := content.get("text"), str):
            return text
        cause = f"message {number} has a part of type '{content.get('type')}', which is not text."
        raise DataError(cause, MEND)
    return "" if content is None else str(content)


def _call(call: Any) -> Any:
    """Chat templates take arguments as a dict, and would quote OpenAI's JSON text a second time."""
    with contextlib.suppress(TypeError, KeyError, ValueError):
        function = call["function"]
        return {**call, "function": {**function, "arguments": json.loads(function["arguments"])}}
    return call
