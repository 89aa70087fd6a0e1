"""Contexts from a store, or from any dataset that `convert` reads."""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from epistore.batches.base import StoreArgument, as_store
from epistore.batches.contexts.source import ContextSource, Held
from epistore.prep.labels import Labels
from epistore.schemas.contexts import LANGUAGE
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.options.keywords import Keywords
from epistore.store import reader
from epistore.store.arrays.columns import ArrayColumn, Column
from epistore.store.reader import Store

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
        """Opens a store. Anything else is converted into a temporary one, whose images are lossless.

        Args:
            store: An open store, or the path or URL of a store or of any dataset.
            split: A split's name, such as "train". None is all episodes.
            budget: The most contexts that each episode gives. None is no limit.
            verify: Checks each file's checksum when it is first used, as in `epistore.open`.
            **options: Keywords of `epistore.convert`. With any of them, a store is converted too.
        """
        super().__init__(budget)
        self._remove: Any = None
        if options or not (isinstance(store, Store) or reader.is_store(store)):
            from epistore.jobs.convert.run import convert

            folder = tempfile.mkdtemp(prefix="epistore-")
            self._remove = weakref.finalize(self, _remove, folder, os.getpid())
            defaults = Keywords(images="lossless", windows=False)
            convert(store, Path(folder) / "contexts.zarr", **(defaults | options))
            store = Path(folder) / "contexts.zarr"
        self.store = as_store(store, verify)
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

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_remove": None}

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
        if self._remove:
            self._remove()


class _EpisodeColumn(Column):
    def __init__(self, values: Array, ends: Ints) -> None:
        self._values, self._ends = values, ends

    def take(self, rows: Ints) -> Array:
        return self._values.take(self._ends.searchsorted(rows, "right"))


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
