"""The options of conversations."""

import json
from typing import Any, Literal

import msgspec

from epistore.schemas.errors import UsageError
from epistore.schemas.options.base import Options, option

TrainOn = Literal["assistant", "last", "all"]
Tokenize = Literal["whole", "pieces"]


class TaskRecipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One task of a store of conversations. What is None comes from the recipe."""

    files: tuple[str, ...] = ()
    processor: str | None = None
    prompt_template: str | None = None
    system_prompt: str | None = None


def _tokenizer_name(value: Any) -> str:
    if not isinstance(value, str):
        raise UsageError("tokenizer must be a name or a folder.", "Save yours with save_pretrained(folder).")
    return value


def _json_object(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


class ChatOptions(Options):
    title = "Conversations"

    tokenizer: str | None = option(
        None,
        "A Hugging Face model's name or folder, or 'bytes'.",
        "NAME",
        parse=_tokenizer_name,
        is_path=True,
        beside_recipe=True,
    )
    chat_template: str | None = option(
        None, "A Jinja template, instead of the tokenizer's.", "FILE", is_path=True, beside_recipe=True
    )
    max_length: int | None = option(
        None,
        "Give no weight to items of more tokens, and read them as stubs. Default: no limit.",
        "N",
        must=(lambda length: length > 0, "1 or more"),
        for_any_source=True,
    )
    processor: str = option(
        "auto", "auto (default), conversation, preference, prompt or text.", "KIND", takes_function=True
    )
    prompt_template: str | None = option(None, "Put each prompt in this text, at {prompt}.", "TEXT")
    system_prompt: str | None = option(None, "The system prompt of rows that have none.", "TEXT")
    add_bos: bool = option(True, "Add a BOS where absent.")
    add_eos: bool = option(True, "Add an EOS where absent.")
    train_on: TrainOn | None = option(
        None, "assistant, last or all. Default: a row's completion, or else the assistant's turns.", "WHAT"
    )
    tokenize: Tokenize = option("whole", "whole (default), or pieces for each message's text alone.", "HOW")
    template_kwargs: dict[str, Any] | None = option(
        None, "Variables for the chat template, as a JSON object.", "JSON", parse=_json_object
    )
    tasks: dict[str, TaskRecipe] = option(
        {}, "Each task's files, processor and prompts, by its name.", lists_sources=True, for_any_source=True
    )
