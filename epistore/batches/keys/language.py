"""The task of each step, as a text, a number and tokens."""

import re
import warnings
from collections.abc import Sequence
from os import PathLike, fspath
from typing import Any

import numpy as np

from epistore.converters.assembly.keys.naming import STEP_LANGUAGE_KEYS, language
from epistore.prep.episodes.labels import Labels
from epistore.schemas.errors import EpistoreWarning, UsageError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.windows import whole_number
from epistore.schemas.wording import counted
from epistore.store.reader import Store

_TEXT_ROWS = 1 << 16


class Language:
    """Looks up the tasks of a batch. They are numbered over the whole store, so all its splits agree."""

    def __init__(self, store: Store, tokenizer: Any, max_tokens: int) -> None:
        self._store = store
        self._is_by_step = False
        numbered = store.fields.get("task_index")
        self._is_numbered = numbered is not None and _has_table(numbered)
        if numbered is not None and self._is_numbered:
            self.tasks = [text or "" for text in numbered.labels]
            self._numbers = np.array([n if text else -1 for n, text in enumerate(self.tasks)] + [-1])
        else:
            labels = Labels()
            if field := _text_field(store):
                self._is_by_step, self._numbers = True, _number_steps(store, field, labels)
            else:
                self._numbers = labels.number(store.episodes.tasks)
            self.tasks = list(labels)
        texts = [*self.tasks, ""]  # the number -1 finds the last
        self._texts = np.array(texts, object)
        if isinstance(tokenizer, str | PathLike):
            from epistore.converters.formats.chat.tokenizers import load_plain

            tokenizer = load_plain(fspath(tokenizer))
        self.vocabulary_size = getattr(tokenizer, "vocab_size", None)
        self.tokens = {} if tokenizer is None else _tokenized(texts, tokenizer, max_tokens)

    def take(self, rows: Ints, episodes: Ints) -> dict[str, Any]:
        if self._is_numbered:
            stored = self._store.column("task_index").take(rows).ravel().astype(np.int64, copy=False)
            numbers = self._numbers.take(np.maximum(stored, -1))
        elif self._is_by_step:
            numbers = self._numbers.take(rows).astype(np.int64)
        else:
            numbers = self._numbers.take(episodes)
        batch = {"task": self._texts.take(numbers).tolist(), "task_index": numbers}
        for key, table in self.tokens.items():
            batch[key] = table.take(numbers, 0)
        return batch


def _has_table(field: Field) -> bool:
    return any(field.labels) and field.width == 1 and field.numpy_dtype.kind in "iu"


def _text_field(store: Store) -> str | None:
    """The field that words each step's task. Of several, one that agrees with the episodes goes first."""
    texts = [
        field.name
        for field in store.fields.values()
        if field.kind == "text" and field.width == 1 and field.role != "next_observation"
    ]
    names = [
        name for key in STEP_LANGUAGE_KEYS for name in texts if re.split("[/.]", name.lower())[-1] == key
    ]
    if len(names) < 2:
        return names[0] if names else None
    some = np.flatnonzero(store.episodes.lengths)[:100]
    tasks = [store.episodes.tasks[episode] for episode in some]

    def merit(name: str) -> tuple[int, int]:
        firsts = store.column(name).take(store.episodes.starts[some]).ravel().tolist()
        return sum(own == task for own, task in zip(firsts, tasks, strict=True)), sum(map(bool, firsts))

    return max(names, key=merit)


def _number_steps(store: Store, field: str, labels: Labels) -> Array:
    """Each step's task, in as few bytes as will do. A step with no text has its episode's."""
    blocks: list[Array] = [np.empty(0, np.int8)]
    for start in range(0, store.steps, _TEXT_ROWS):
        texts = store.column(field).slice(start, min(start + _TEXT_ROWS, store.steps)).ravel()
        episodes = store.episode_ends.searchsorted(start + np.arange(len(texts)), "right")
        changes = (texts[1:] != texts[:-1]) | (episodes[1:] != episodes[:-1])
        firsts = np.flatnonzero(np.concatenate([[True], changes]))
        tasks = (language({"task": texts[row]}) or store.episodes.tasks[episodes[row]] for row in firsts)
        numbers = labels.number(tasks).repeat(np.diff(firsts, append=len(texts)))
        blocks.append(numbers.astype(np.min_scalar_type(-1 - len(labels))))
    return np.concatenate(blocks)


def _tokenized(texts: Sequence[str], tokenizer: Any, length: int) -> dict[str, Array]:
    """A row of tokens for each text. The tokenizer cuts long ones, so that it can keep its closing token."""
    whole_number("max_task_tokens", length)
    encoded = {text: _encode(tokenizer, text) for text in dict.fromkeys(texts)}
    if long := [text for text, ids in encoded.items() if len(ids) > length]:
        longest = max(len(encoded[text]) for text in long)
        message = (
            f"max_task_tokens={length} cuts {counted(len(long), 'task')} short, such as {long[0]!r:.80}. "
            f"Pass max_task_tokens={longest} to keep all."
        )
        warnings.warn(message, EpistoreWarning, stacklevel=5)
        encoded |= {text: _encode(tokenizer, text, truncation=True, max_length=length) for text in long}
    tokens = np.full((len(texts), length), getattr(tokenizer, "pad_token_id", None) or 0, np.int64)
    mask = np.zeros(tokens.shape, bool)
    for row, text in enumerate(texts):
        ids = encoded[text][:length]
        tokens[row, : len(ids)], mask[row, : len(ids)] = ids, True
    return {"task_tokens": tokens, "task_mask": mask}


def _encode(tokenizer: Any, text: str, **options: Any) -> Ints:
    try:
        return np.array(tokenizer(text, **options)["input_ids"], np.int64).ravel()
    except (TypeError, AttributeError, LookupError, ValueError) as error:
        cause = f"the tokenizer, of type {type(tokenizer).__name__}, gives no input_ids for a text: {error}"
        raise UsageError(cause, "Pass a Hugging Face tokenizer, its name or its folder.") from error
