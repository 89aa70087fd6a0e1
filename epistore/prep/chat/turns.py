"""Entries of a conversation that hold more than one message, as separate ones."""

from collections.abc import Mapping
from typing import Any

_EXCHANGES = (("input", "output"), ("human", "assistant"), ("user", "assistant"), ("prompt", "response"))


def separated(entry: Any) -> list[Any]:
    """A question with its answer is two messages, and each of Anthropic's `tool_result` parts is one."""
    if not isinstance(entry, Mapping):
        return [entry]
    if "role" not in entry and "from" not in entry:
        for asked, answered in _EXCHANGES:
            if entry.keys() == {asked, answered}:
                question = {"role": "user", "content": entry[asked]}
                return [question, {"role": "assistant", "content": entry[answered]}]
    parts = entry.get("content")
    if not isinstance(parts, list) or not any(map(_is_result, parts)):
        return [entry]
    return [_result(part) if _is_result(part) else {**entry, "content": part} for part in parts]


def _is_result(part: Any) -> bool:
    return isinstance(part, Mapping) and part.get("type") == "tool_result" and "tool_use_id" in part


def _result(part: Mapping[str, Any]) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": part["tool_use_id"], "content": part.get("content") or ""}
