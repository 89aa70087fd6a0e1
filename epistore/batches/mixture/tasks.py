"""One numbering for the tasks of all parts of a mixture."""

from collections.abc import Sequence

import numpy as np

from epistore.batches.mixture.parts import Part
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Ints


class SharedTasks:
    """The same text has the same number, whichever part it comes from."""

    def __init__(self, parts: Sequence[Part]) -> None:
        _check_tokens(parts)
        self.texts = list(dict.fromkeys(text for part in parts for text in part.data.tasks if text))
        numbers = {text: number for number, text in enumerate(self.texts)} | {"": -1}
        tables = [[numbers[text] for text in ("", *part.data.tasks)] for part in parts]
        self._numbers = np.concatenate(tables).astype(np.int64)
        self._starts = np.cumsum([1, *map(len, tables[:-1])])  # where each part has its task 0

    def renumbered(self, own_numbers: Ints, parts: Ints) -> Ints:
        numbers: Ints = self._numbers.take(self._starts.take(parts) + own_numbers)
        return numbers


def _check_tokens(parts: Sequence[Part]) -> None:
    """Tokenizers differ if their vocabularies do in size, or if they disagree on any text."""
    seen: dict[str | None, tuple[str, object]] = {}
    for part in parts:
        if (language := part.data._language) is None or not language.tokens:
            continue
        marks: dict[str | None, object] = {None: language.vocabulary_size}
        marks |= zip((*language.tasks, ""), map(bytes, language.tokens["task_tokens"]), strict=True)
        for text, mark in marks.items():
            other, expected = seen.setdefault(text, (part.name, mark))
            if mark != expected:
                cause = f"the parts '{other}' and '{part.name}' tokenize their tasks differently."
                raise UsageError(cause, "Give all parts the same tokenizer and max_task_tokens.")
