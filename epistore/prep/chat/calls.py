"""Tool calls and tool definitions, in the shape that chat templates take."""

import contextlib
import json
import re
from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

from epistore.schemas.chat import Message

_TOOL_KEYS = ("tools", "functions", "tool_calls", "function_call")
_TAGGED = re.compile(r"\s*<tool_call>(.*?)</tool_call>\s*", re.DOTALL)
_THOUGHT = re.compile(r"\s*<think>(.*?)</think>", re.DOTALL)


def parsed(value: Any) -> Any:
    """What a text holds as JSON, or else the value itself."""
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return json.loads(value)
    return value


def wrapped(function: Mapping[str, Any]) -> dict[str, Any]:
    """A definition or a call, inside OpenAI's envelope."""
    if "input_schema" in function:  # Anthropic's spelling
        function = {"parameters" if key == "input_schema" else key: v for key, v in function.items()}
    is_bare = "name" in function and function.keys().isdisjoint(("type", "function"))
    return {"type": "function", "function": function} if is_bare else dict(function)


def with_parsed_arguments(call: Any) -> Any:
    """Chat templates take arguments as a dict, and would quote OpenAI's JSON text a second time."""
    if not isinstance(call, Mapping):
        return call
    if "function" in call:
        return {**call, "function": with_parsed_arguments(call["function"])}
    arguments = call.get("arguments")
    return {**call, "arguments": {} if arguments in (None, "") else parsed(arguments)}


def written_calls(value: Any) -> Message | None:
    """The keys of a message whose calls are written as JSON. None if they cannot be read.

    That is one call, a list of parallel ones, or several in `<tool_call>` tags, maybe after a thought.
    """
    keys: Message = {}
    if isinstance(value, str) and isinstance(value := parsed(value), str):
        if thought := _THOUGHT.match(value):
            keys["reasoning_content"], value = thought[1].strip(), value[thought.end() :]
        if tagged := _TAGGED.findall(value):
            keys["content"] = _TAGGED.sub("", value)
        value = list(map(parsed, tagged)) or parsed(value)
    calls = value if isinstance(value, list) else [value]
    if not calls or not all(
        isinstance(call, Mapping) and call.keys() & {"name", "function"} for call in calls
    ):
        return None
    return keys | {"tool_calls": [wrapped(_with_arguments(call)) for call in calls]}


def _with_arguments(call: Mapping[str, Any]) -> dict[str, Any]:
    """Llama's spelling of `arguments` is `parameters`."""
    spelled = "arguments" if "arguments" in call else "parameters"
    return {"arguments" if key == spelled else key: value for key, value in call.items()}


def link_results(messages: list[Message]) -> None:
    """Gives calls ids, and each result that of its call. Mistral's templates demand nine characters."""
    numbers = count(1)
    for place, message in enumerate(messages):
        if not (calls := [call for call in message.get("tool_calls", ()) if isinstance(call, dict)]):
            continue
        for call in calls:
            call.setdefault("id", f"call{next(numbers):05}")
        results = list(takewhile(lambda later: later["role"] == "tool", messages[place + 1 :]))
        if len(results) == len(calls):
            for call, result in zip(calls, results, strict=True):
                result.setdefault("tool_call_id", call["id"])


def without_absent_keys(value: Any, is_of_tools: bool = False) -> Any:
    """A table's row without the nulls that its calls and tools have for the keys of other rows."""
    if isinstance(value, list):
        return [without_absent_keys(entry, is_of_tools) for entry in value]
    if not isinstance(value, dict):
        return value
    return {
        key: without_absent_keys(
            entry, is_of_tools or key.lower() in _TOOL_KEYS or value.get("type") == "tool_use"
        )
        for key, entry in value.items()
        if entry is not None or not is_of_tools
    }


def is_table(rows: Any) -> bool:
    """Whether rows come from Arrow columns, as those of a Hugging Face dataset do."""
    return hasattr(rows, "column_names")
