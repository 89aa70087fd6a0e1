"""Contexts from a store, or from any dataset that `convert` reads."""

import contextlib
from collections.abc import Mapping
from typing import Unpack

import numpy as np

from epistore.batches.contexts.source import ContextSource, Held
from epistore.batches.sources import StoreArgument, as_store
from epistore.prep.episodes.labels import Labels
from epistore.schemas.contexts import LANGUAGE
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.options.keywords import Keywords
from epistore.store.arrays.columns import ArrayColumn, Column

_TEXT_ROWS = 1 << 16


class StoreSource(ContextSource):
    """Contexts from a store, or from any dataset that `epistore.convert` reads.

    Example:
        >>> with StoreSource("reach.zarr", split="train", budget=100) as source:
        ...     batch = next(iter(ContextDataset(source, batch_size=32)))
    """

    def __init__(
        self,
        store: StoreArgument,
        split: str | None = None,
        budget: int | None = None,
        *,
        verify: bool = False,
        **options: Unpack[Keywords],
    ) -> None:
        """Opens a store. Anything else is converted once into the cache folder, with lossless images.

        Args:
            store: An open store, the path or URL of a store or of any dataset, or a list or glob of them.
            split: A split's name, such as "train". None is all episodes.
            budget: The most contexts that each episode gives. None is no limit.
            verify: Checks each file's checksum when it is first used, as in `epistore.open`.
            **options: Keywords of `epistore.convert`. With any of them, a store is converted too.
        """
        super().__init__(budget)
        self.store = as_store(store, verify, options)
        episodes, chosen = self.store.episodes, self.store.split(split)
        self._held = Held(chosen, episodes.starts[chosen], episodes.lengths[chosen], episodes.origins[chosen])
        self._fields = {name: field for name, field in self.store.fields.items() if field.kind != "text"}
        self._numbered: dict[str, Column] = {}
        for text, name in LANGUAGE.items():
            if name not in self._fields:
                self._number(text, name)

    def _number(self, text: str, name: str) -> None:
        """Gives ids to language that the store has as text, for each step or for each episode."""
        store, labels = self.store, Labels()
        if text in store.fields and store.fields[text].kind == "text":
            spans = [(row, min(row + _TEXT_ROWS, store.steps)) for row in range(0, store.steps, _TEXT_ROWS)]
            ids = [labels.number(store.read([text], *span)[text]) for span in spans]
            self._numbered[name] = ArrayColumn(np.concatenate(ids))
        elif text == "task" and any(store.episodes.tasks):
            self._numbered[name] = _EpisodeColumn(labels.number(store.episodes.tasks), store.episode_ends)
        if name in self._numbered:
            self._fields[name] = Field.of(name, "int64", ()).replace(labels=tuple(labels))

    @property
    def fields(self) -> Mapping[str, Field]:
        return self._fields

    def hold(self) -> contextlib.AbstractContextManager[Held]:
        self.store.files.check()
        return contextlib.nullcontext(self._held)

    def column(self, name: str) -> Column:
        return self._numbered.get(name) or self.store.column(name)

    def close(self) -> None:
        self.store.close()


class _EpisodeColumn(Column):
    def __init__(self, values: Array, ends: Ints) -> None:
        self._values, self._ends = values, ends

    def take(self, rows: Ints) -> Array:
        return self._values.take(self._ends.searchsorted(rows, "right"))
