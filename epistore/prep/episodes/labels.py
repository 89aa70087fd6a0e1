"""Numbering texts."""

from collections.abc import Iterable

import numpy as np

from epistore.schemas.fields import Ints


class Labels(dict[str, int]):
    """Texts, numbered in the order in which they are first seen."""

    def number(self, texts: Iterable[str | None]) -> Ints:
        """No text is -1."""
        return np.array([self.setdefault(text, len(self)) if text else -1 for text in texts], np.int64)
