"""Drawing and gathering one batch of contexts from the episodes that a source holds."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from epistore.batches.contexts.layout import Key, Layout
from epistore.batches.contexts.source import ContextSource, Held
from epistore.batches.vectors.gather import padded
from epistore.prep.sampling.contexts import Anchors, usable_runs
from epistore.schemas.contexts import ContextSpec
from epistore.schemas.errors import BudgetExhausted, DataError, EpistoreError
from epistore.schemas.fields import Array, Field, Ints


class Drawn(NamedTuple):
    arrays: dict[Key, Array]
    episodes: Ints


class Sampler:
    def __init__(
        self, source: ContextSource, spec: ContextSpec, layout: Layout, history_images: bool
    ) -> None:
        self._source, self._spec, self.layout, self._history_images = source, spec, layout, history_images
        self._offsets = np.arange(spec.window.length)
        ramp = np.repeat([False, True], spec.window.length)
        self._from = sliding_window_view(ramp, spec.window.length)[::-1]  # row n is true from slot n on
        self._held: Held | None = None
        self._runs = np.empty((0, 3), np.int64)  # by episode number
        self._judged = -1  # the last episode whose runs were found

    def follow(self, held: Held) -> None:
        """Only episodes that are new are read."""
        if held is self._held:
            return
        new = held.numbers > self._judged
        steering = {role: self._source.column(name).take for role, name in self.layout.steering.items()}
        runs = usable_runs(held.starts[new], held.lengths[new], steering, self._spec)
        runs[:, 0] = held.numbers[new][runs[:, 0]]
        self._runs = np.concatenate([self._runs[np.isin(self._runs[:, 0], held.numbers)], runs])
        self._anchors = Anchors(self._runs, self._spec)
        self._judged = held.numbers.max(initial=self._judged)
        place = held.numbers.searchsorted(self._anchors.owners)
        # For each run, what turns a row into its (source, episode, step).
        self._ids = np.stack([held.origins[place], self._anchors.owners, -held.starts[place]], 1)
        self._held, self._stop = held, int(self._runs[:, 2].max(initial=0))

    def obstacle(self, count: int) -> EpistoreError | None:
        """Why a batch cannot be drawn now, if it cannot."""
        if not len(self._anchors.episodes):
            names = ", ".join(self.layout.steering.values()) or "split"
            return DataError("no episode has a usable step.", f"Check the spec against the data's {names}.")
        ledger = self._source.ledger
        if ledger and (left := int(ledger.left(self._anchors.episodes).sum())) < count:
            cause = f"a batch needs {count:,} contexts, but the episodes' budgets have {left:,} left."
            return BudgetExhausted(cause, "Raise the budget, or add episodes.")
        return None

    def draw(self, rng: np.random.Generator, count: int) -> Drawn:
        anchors, ledger = self._anchors, self._source.ledger
        picks = anchors.draw(rng, count, ledger.left(anchors.episodes) if ledger else None)
        origin, first, last, runs = anchors.index.locate(picks)
        # Rows run on past the run's edges, so that each context is one copy. Padding then covers them.
        rows, slots = origin[:, None] + self._offsets, len(self._offsets)
        if int(origin.view(np.uint64).max()) + slots > self._stop:  # negative ones too
            rows = rows.clip(0, self._stop - 1)
        valid = self._from[np.maximum(first - origin, 0)] & ~self._from[np.minimum(last + 1 - origin, slots)]
        padding, ids = np.flatnonzero(~valid), self._ids.take(runs, 0)
        frame_ids = ids.repeat(slots, 0).reshape(count, slots, 3)
        frame_ids[..., 2] += rows
        found: dict[Key, Array] = {("frame_ids",): padded(frame_ids, padding, -1), ("valid",): valid}
        found[("loss_mask",)] = valid & self._from[self._spec.history_length - 1]
        for key, field in self.layout.fields.items():
            if field.kind == "image":
                found[key] = self._frames(field, rows, valid)
                continue
            values = self._source.column(field.name).take_windows(rows)
            is_id = key in self.layout.ids
            values = values.astype(np.int64) if is_id and values.dtype.kind == "u" else values
            found[key] = padded(values, padding, -1 if is_id else 0)
        return Drawn(found, ids[:, 1])

    def _frames(self, field: Field, rows: Ints, valid: Array) -> Array:
        """Padding is not decoded."""
        if self._history_images:
            rows, valid = rows[:, : self._spec.history_length], valid[:, : self._spec.history_length]
        if valid.all():
            return self._source.column(field.name).take(rows)
        frames = np.zeros(rows.shape + field.shape, field.dtype)
        frames[valid] = self._source.column(field.name).take(rows[valid])
        return frames
