"""Rows of text whose columns have names that no format knows."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from epistore.converters.formats.chat import files
from epistore.prep.chat.calls import parsed
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account

_LOOKED_AT = 8  # rows


def first_rows(path: Path, recipe: Recipe) -> list[Mapping[str, Any]]:
    """A CSV file's cells are all text, so each is parsed to tell the numbers."""
    try:
        numbered = list(islice(files.read(path, Account(), recipe.encoding), _LOOKED_AT))
    except DataError:
        return []
    rows = [row for row, _ in numbered if isinstance(row, Mapping)]
    return [{key: parsed(value) for key, value in row.items()} for row in rows]


def are_named_by_map(rows: list[Mapping[str, Any]], recipe: Recipe) -> bool:
    for row in rows:
        named = {recipe.mapping[key]: value for key, value in row.items() if key in recipe.mapping}
        if named and files.is_chat({**row, **named}) and not files.is_chat(row):
            return True
    return False


def advise(error: DataError, rows: list[Mapping[str, Any]], recipe: Recipe) -> None:
    """Changes the remedy of another format's error, if the rows are likelier to be conversations."""
    if not rows or (guess := _guess(rows)) is None:
        return
    if recipe.tokenizer is None and (error.flags or len(rows) < 2 or not files.is_mostly_text(rows[0])):
        return
    error.remedy = (
        f"If these are conversations, name their columns, as in --map {guess} (a guess, which you should "
        "check). A pair has a prompt, chosen and rejected. If they are steps, add --map NAME=action."
    )
    error.flags = ["--map", guess]


def _guess(rows: list[Mapping[str, Any]]) -> str | None:
    """A list of messages, or else the two longest texts in the order of their columns."""
    for key, value in rows[0].items():
        if isinstance(value, list) and value and isinstance(value[0], Mapping) and "role" in value[0]:
            return f"{key}=messages"
    texts = [key for key, value in rows[0].items() if isinstance(value, str)]
    longest = sorted(texts, key=lambda key: -sum(len(str(row.get(key, ""))) for row in rows))[:2]
    match [key for key in texts if key in longest]:
        case [prompt, completion]:
            return f"{prompt}=prompt,{completion}=completion"
        case [text] if files.is_mostly_text(rows[0]):
            return f"{text}=text"
    return None
