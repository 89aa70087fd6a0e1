"""Actions that are words, such as "left" and "jump", which are stored as numbers with labels."""

import re

import numpy as np

from epistore.converters.containers.budget import PastLimit
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.limits import MAX_ACTION_WORDS

_NUMBERS = re.compile(r"[\s\[(]*([-+.\d]|nan\b|$)", re.IGNORECASE)  # saved as text, which is an error


class Words:
    """Collects the words of one file's actions."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._has_numbers = False

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted(self._seen))

    def take(self, actions: Array) -> bool:
        """Whether some actions are words, which are then among the labels."""
        is_text = actions.dtype == object and actions.ndim == 1
        words = set(actions.tolist()) if is_text else set()
        if not all(isinstance(word, str) and not _NUMBERS.match(word) for word in words):
            return False
        if (words and self._has_numbers) or (self._seen and not words and len(actions)):
            raise DataError(
                "some actions are words, and others numbers.", "Save them in one way.", field="action"
            )
        self._has_numbers |= not words and len(actions) > 0
        self._seen |= words
        if len(self._seen) > MAX_ACTION_WORDS:
            cause = f"the actions are more than {MAX_ACTION_WORDS:,} different words, which is the limit."
            raise PastLimit(cause, "Name another action with --map KEY=action.")
        return bool(words)


def numbered(words: Array, labels: tuple[str | None, ...]) -> Array:
    numbers = {label: number for number, label in enumerate(labels)}
    return np.array([numbers[word] for word in words.tolist()], np.int64)
