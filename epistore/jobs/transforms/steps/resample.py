"""Lowering the number of steps in a second."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np

from epistore.jobs.inspect.checks.order import clocks
from epistore.jobs.transforms.steps.base import Restepped, end_flags, fold_rows, require_time, take_field
from epistore.prep.actions.gamepad import Packing
from epistore.schemas.chunking import dimensions, spell
from epistore.schemas.episodes import strided
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.robot import stated_rate, with_rate
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing


@dataclass(frozen=True)
class Resample:
    """`--resample`: step k shows step floor(k * fps / hz), and covers those up to the next one shown.

    `fps` is the rate of the episodes that state none, and `sum_actions` the dimensions that are relative.
    """

    hz: float
    fps: float | None
    sum_actions: tuple[str, ...]

    def __call__(self, source: Source) -> Source:
        require_time(source, "--resample")
        rates = np.array([self._rate(source, episode) for episode in range(len(source.episodes))])
        source.close()
        summed = self._summed_dimensions(source)
        longest = source.episodes.lengths.max()  # a wider stride shows the same steps, and may overflow
        result = _Resampled(source, self.hz, np.clip(rates / self.hz, 1, longest), summed)
        before = listing((f"{rate:g}" for rate in np.unique(rates)), 3)
        result.account.note(
            f"--resample takes {counted(len(rates), 'episode')} from {before} to {self.hz:g} Hz, "
            f"and keeps {result.episodes.steps:,} of {counted(source.episodes.steps, 'step')}."
        )
        if self.fps and self.fps not in rates:
            result.account.note(f"--fps {self.fps:g} is not used: the recording states its own rate.")
        if summed:
            result.account.note(f"Actions are summed in dimensions {spell(summed)}, and taken in any others.")
        elif Packing.of(source.fields):
            result.account.note("Actions are taken, so a press that lies between two kept steps is lost.")
        elif "action" in source.fields:
            result.account.note(
                "Actions are taken, not summed. If they are relative, add --sum-actions DIMS."
            )
        for name, field in result.fields.items():
            if field.dtype != source.fields[name].dtype:
                result.account.note(f"{name} becomes {field.dtype}, to hold its sums.")
        return result

    def _rate(self, source: Source, episode: int) -> float:
        origin = source.origins[source.episodes.origins[episode]]
        rate = stated_rate(source.attributes(episode)) or stated_rate(origin.metadata) or self.fps
        name = source.episodes.names[episode]
        if rate is None:
            cause = "--resample needs the rate of the recording, and it states no fps."
            raise UsageError(cause, "Give it with --fps N.", file=origin.path, episode=name)
        if self.hz > rate * (1 + 1e-9):
            cause = f"--resample {self.hz:g} is above the {rate:g} steps a second that were recorded."
            raise UsageError(cause, f"Choose {rate:.10g} or less.", file=origin.path, episode=name)
        return rate

    def _summed_dimensions(self, source: Source) -> tuple[int, ...]:
        if not self.sum_actions:
            return ()
        if "action" not in source.fields:
            raise UsageError("--sum-actions needs an action.", "Name it with --action-keys.")
        if Packing.of(source.fields):
            cause = "--sum-actions is for relative actions, and a gamepad's sticks and buttons are absolute."
            raise UsageError(cause, "Leave it out.")
        return dimensions("--sum-actions", ",".join(self.sum_actions), source.fields["action"].width)


class _Resampled(Restepped):
    def __init__(self, inner: Source, hz: float, strides: Array, summed: tuple[int, ...]) -> None:
        before = inner.episodes.lengths
        lengths = np.ceil(before / strides).astype(np.int64)
        lengths -= (lengths > 0) & (strided(lengths - 1, strides) >= before)  # where the division rounded up
        super().__init__(inner, lengths, np.zeros_like(lengths), strides, {})
        self._hz = int(hz) if hz == int(hz) else hz
        self._summed, self._flags, self._clocks = list(summed), end_flags(inner), clocks(inner)
        sums = [
            f for f in inner.fields.values() if f.kind == "array" and f.name.partition("/")[0] == "reward"
        ]
        if summed:
            sums.append(inner.fields["action"])
        nexts = [name for name, field in inner.fields.items() if field.role == "next_observation"]
        self.computed = {*self._flags, *self._clocks, *nexts, *(field.name for field in sums)}
        self.fields = {**inner.fields, **{field.name: _for_sums(field) for field in sums}}
        self.origins = [
            msgspec.structs.replace(origin, metadata=with_rate(origin.metadata, self._hz))
            for origin in inner.origins
        ]

    def attributes(self, episode: int) -> dict[str, Any]:
        attributes = self.inner.attributes(episode)
        return with_rate(attributes, self._hz) if stated_rate(attributes) else attributes

    def take_episodes(self, chosen: Ints) -> Self:
        return super().take_episodes(chosen)

    def _frame_rows(self, field: Field, owners: Ints, steps: Ints) -> Ints:
        if field.role == "next_observation":
            return self._covered_until(owners, steps) - 1
        return self.inner_rows(owners, steps)

    def _compute(self, field: Field, owners: Ints, steps: Ints) -> Array:
        rows, stops = self.inner_rows(owners, steps), self._covered_until(owners, steps)
        if field.role == "next_observation":
            return take_field(self.inner, field.name, stops - 1)
        if field.name in self._clocks:
            return self._times(field, owners, steps)
        if field.name in self._flags:
            return fold_rows(self.inner, field, np.maximum, rows, stops)
        sums = fold_rows(self.inner, field, np.add, rows, stops)
        if field.role != "action":
            return sums
        actions = take_field(self.inner, field.name, rows).astype(field.dtype).reshape(len(rows), -1)
        actions[:, self._summed] = sums.reshape(len(rows), -1)[:, self._summed]
        return actions.reshape(sums.shape)

    def _covered_until(self, owners: Ints, steps: Ints) -> Ints:
        return np.minimum(self.inner_rows(owners, steps + 1), self.inner.episodes.ends[owners])

    def _times(self, clock: Field, owners: Ints, steps: Ints) -> Array:
        """Frames are counted anew. A time is read between two steps, so that it ticks at the new rate."""
        starts, lasts = self.inner.episodes.starts[owners], self.inner.episodes.ends[owners] - 1

        def at(rows: Ints) -> Array:
            return take_field(self.inner, clock.name, rows).ravel()

        if clock.name.endswith("frame_index"):
            times = at(starts) + steps
        else:
            rows = self.inner_rows(owners, steps)
            later = np.minimum(rows + 1, lasts)
            periods = at(later).astype(float) - at(np.maximum(later - 1, starts))
            shares = (steps * self.strides[owners] - (rows - starts)).round(9)
            times = at(rows) + np.nan_to_num(shares * periods).astype(clock.dtype)
        return np.asarray(times, clock.dtype).reshape(-1, *clock.shape)


def _for_sums(field: Field) -> Field:
    """Flags and small integers would overflow."""
    dtype = field.numpy_dtype
    return field.replace(dtype="int32") if dtype.kind in "biu" and dtype.itemsize < 4 else field
