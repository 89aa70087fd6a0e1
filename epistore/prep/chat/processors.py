"""Processors, which turn (row, task spec, tokenizer, max length, index) into an item."""

import math
import re
from collections.abc import Mapping
from typing import Any

from epistore.prep.chat import texts
from epistore.prep.chat.calls import parsed
from epistore.prep.chat.messages import MEND
from epistore.prep.chat.pieces import Renderer
from epistore.prep.chat.rows import Row, kind_of
from epistore.prep.chat.targets import targets
from epistore.schemas.chat import Item, Message, Processor, TaskSpec, sides_of, trained
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.wording import listing

_KEPT_TOKENS = 4
_COLUMN = re.compile(r"(?<![\w{}^])\{([a-zA-Z_]\w+)\}")  # and not LaTeX
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w*)\}")


def conversation_processor(
    row: Mapping[str, Any], spec: TaskSpec, tokenizer: Any, max_length: int | None, index: int
) -> Item:
    """Tokenizes a conversation for supervised fine-tuning.

    Args:
        row: OpenAI's messages, ShareGPT, Alpaca, or a prompt and its completion.
        spec: The task's name, prompts and special tokens.
        tokenizer: A Hugging Face tokenizer with a chat template.
        max_length: An item with more tokens comes as a short stub whose `loss_multiplier` is 0.
        index: Becomes the item's `idx`.

    Returns:
        An item with `message_log`, `length`, `extra_env_info`, `loss_multiplier`, `idx` and `task_name`.
    """
    own = Row(row)
    renderer = _renderer(own, spec, tokenizer)
    messages = _for_task(own.conversation(), spec, row, renderer.notes)
    logs = {"message_log": renderer.log(messages, chosen=targets(messages, spec.train_on, own.completion))}
    if not any(trained(logs["message_log"])) and own.item_keys.get("label", True):
        renderer.notes.add(
            "No message is the assistant's, so nothing is trained on (--processor prompt is for RL)"
        )
    return _item(logs, own, renderer, spec, max_length, index)


def preference_processor(
    row: Mapping[str, Any], spec: TaskSpec, tokenizer: Any, max_length: int | None, index: int
) -> Item:
    """Tokenizes a preference pair.

    Args:
        row: Has `chosen` and `rejected`, and may have a prompt that goes before both.
        spec: The task's name, prompts and special tokens.
        tokenizer: A Hugging Face tokenizer with a chat template.
        max_length: An item with more tokens comes as a short stub whose `loss_multiplier` is 0.
        index: Becomes the item's `idx`.

    Returns:
        An item with `message_log_chosen`, `message_log_rejected`, `length_chosen` and `length_rejected`, and
        the other keys of a conversation's item.
    """
    own = Row(row)
    renderer = _renderer(own, spec, tokenizer)
    chosen, rejected = (_for_task(side, spec, row, renderer.notes) for side in own.pair())
    if chosen == rejected:
        renderer.notes.add("The two sides are the same")
    if chosen[:-1] != rejected[:-1]:
        renderer.notes.add("The two sides differ before their final message, which alone is trained on")
    if chosen[-1]["role"] != "assistant" or rejected[-1]["role"] != "assistant":
        renderer.notes.add("A side does not end with the assistant")
    if spec.train_on in ("assistant", "all"):
        renderer.notes.add(f"--train-on {spec.train_on} does not apply to pairs, which train on one message")
    logs = {"message_log_chosen": renderer.log(chosen), "message_log_rejected": renderer.log(rejected)}
    return _item(logs, own, renderer, spec, max_length, index)


def prompt_processor(
    row: Mapping[str, Any], spec: TaskSpec, tokenizer: Any, max_length: int | None, index: int
) -> Item:
    """Tokenizes a prompt for RL, so that it ends with the template's generation prompt.

    Args:
        row: Has `prompt`, `instruction`, `problem`, `question`, `query` or messages.
        spec: The task's name, prompts and special tokens.
        tokenizer: A Hugging Face tokenizer with a chat template.
        max_length: An item with more tokens comes as a short stub whose `loss_multiplier` is 0.
        index: Becomes the item's `idx`.

    Returns:
        An item like a conversation's, with the row's other columns in `extra_env_info`.
    """
    own = Row(row)
    renderer = _renderer(own, spec, tokenizer)
    log = renderer.log(_for_task(own.prompt(), spec, row, renderer.notes, -1), generation_prompt=True)
    item = _item({"message_log": log}, own, renderer, spec, max_length, index)
    info = item["extra_env_info"]
    rest = item.pop("columns", {})
    if info:
        rest |= info if isinstance(info, dict) else {"extra_env_info": info}
    return item | {"extra_env_info": rest}


def text_processor(
    row: Mapping[str, Any], spec: TaskSpec, tokenizer: Any, max_length: int | None, index: int
) -> Item:
    """Tokenizes plain text with no chat template, so that all of it is trained on.

    Args:
        row: Has `text`.
        spec: The task's name and special tokens. Its prompts are not used.
        tokenizer: A Hugging Face tokenizer.
        max_length: An item with more tokens comes as a short stub whose `loss_multiplier` is 0.
        index: Becomes the item's `idx`.

    Returns:
        An item like a conversation's, whose one message is the assistant's.
    """
    own = Row(row)
    logs = {"message_log": [texts.tokenized(message, tokenizer, spec) for message in own.text()]}
    return _item(logs, own, Renderer(tokenizer, spec, None), spec, max_length, index)


def auto_processor(
    row: Mapping[str, Any], spec: TaskSpec, tokenizer: Any, max_length: int | None, index: int
) -> Item:
    """Tokenizes a row as whatever its keys show it to be.

    Args:
        row: A conversation, a preference pair or a prompt.
        spec: The task's name, prompts and special tokens.
        tokenizer: A Hugging Face tokenizer with a chat template.
        max_length: An item with more tokens comes as a short stub whose `loss_multiplier` is 0.
        index: Becomes the item's `idx`.

    Returns:
        The item of `conversation_processor`, `preference_processor` or `prompt_processor`.
    """
    if (kind := kind_of(row)) is None:
        remedy = f"Name its columns, as in --map COLUMN=prompt,OTHER=completion. {MEND}"
        raise DataError(f"the row is no conversation, pair or prompt: its keys are {listing(row)}.", remedy)
    return PROCESSORS[kind](row, spec, tokenizer, max_length, index)  # type: ignore[arg-type]


PROCESSORS: dict[str, Processor] = {
    "auto": auto_processor,
    "conversation": conversation_processor,
    "preference": preference_processor,
    "prompt": prompt_processor,
    "text": text_processor,
}


def limited(item: Item, max_length: int | None) -> Item:
    """The item with its lengths. One that is too long stays, as a stub that has no weight in the loss."""
    logs = {side: item[f"message_log{side}"] for side in sides_of(item)}
    lengths = {f"length{side}": sum(len(m["token_ids"]) for m in log) for side, log in logs.items()}
    if max_length is None or max(lengths.values()) <= max_length:
        return item | lengths
    stub = item | {"loss_multiplier": 0.0}
    for side, log in logs.items():
        kept = max(1, min(_KEPT_TOKENS, max_length // len(log)))
        stub[f"message_log{side}"] = [message | {"token_ids": message["token_ids"][:kept]} for message in log]
    return limited(stub, None)


def _renderer(row: Row, spec: TaskSpec, tokenizer: Any) -> Renderer:
    return Renderer(tokenizer, spec, row.tools(), parsed(row.take("chat_template_kwargs")[1]))


def _item(
    logs: Item, row: Row, renderer: Renderer, spec: TaskSpec, max_length: int | None, index: int
) -> Item:
    """Beside an item's keys there may be `columns`, those that were not used, and `notes`."""
    multiplier, stops = row.take("loss_multiplier")[1], row.take("stop_strings")[1]
    if not (multiplier is None or (isinstance(multiplier, int | float) and math.isfinite(multiplier))):
        raise DataError(f"expected a number, but found {multiplier!r:.60}.", MEND, field="loss_multiplier")
    item = logs | {"extra_env_info": row.take("extra_env_info")[1], "idx": index, "task_name": spec.name}
    item["loss_multiplier"] = 1.0 if multiplier is None else float(multiplier)
    optional = {
        "stop_strings": [stops] if isinstance(stops, str) else stops,
        "columns": row.rest,
        "notes": renderer.notes | row.notes,
    }
    item |= row.item_keys
    return limited(item | {key: value for key, value in optional.items() if value}, max_length)


def _for_task(
    messages: list[Message], spec: TaskSpec, row: Mapping[str, Any], notes: set[str], which: int = 0
) -> list[Message]:
    """A row's own system prompt wins over the task's."""
    if spec.prompt_template and (asking := [message for message in messages if message["role"] == "user"]):
        asking[which]["content"] = _filled(spec.prompt_template, asking[which]["content"], row)
        for name in set(_COLUMN.findall(spec.prompt_template)) - {"prompt", *row}:
            notes.add(f"The prompt template's {{{name}}} names no column, and stays as text")
    if spec.system_prompt and messages[0]["role"] != "system":
        return [{"role": "system", "content": spec.system_prompt}, *messages]
    return messages


def _filled(template: str, prompt: str, row: Mapping[str, Any]) -> str:
    """Not by `str.format`, which would trip over LaTeX and JSON, and can reach into objects."""
    values = {key: str(value) for key, value in row.items() if isinstance(value, str | int | float)}
    values |= {"prompt": prompt}
    names = [match[1] for match in _PLACEHOLDER.finditer(template)]
    if not values.keys() & set(names):
        if names.count("") != 1:
            remedy = "Write {prompt}, or a column's name in braces, where it belongs."
            cause = f"the prompt template {template[:60]!r} has no one place for the prompt."
            raise UsageError(cause, remedy)
        values[""] = prompt
    parts = {"{{": "{", "}}": "}"} | {f"{{{name}}}": value for name, value in values.items()}
    return _PLACEHOLDER.sub(lambda match: parts.get(match[0], match[0]), template)
