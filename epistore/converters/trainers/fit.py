"""What a trainer's file is made from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from epistore.prep.actions.deltas import state_fields
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field
from epistore.schemas.source import Source
from epistore.schemas.stats import MEASURES, FieldStats, Stats

Document = dict[str, Any]  # a trainer's file, whose leaves may be arrays
SIX = ("mean", "std", "min", "max", "q01", "q99")


@dataclass
class Fit:
    """`per_offset` has the chunks' statistics slot by slot, and `stats` then those of the plain column."""

    source: Source
    stats: Stats
    obs_keys: tuple[str, ...]
    state_keys: tuple[str, ...]
    action_keys: tuple[str, ...] | None  # None once --select has rearranged the action
    name: str
    mode: str
    convention: str | None
    metadata: dict[str, Any]
    per_offset: FieldStats | None = None
    warnings: list[str] = field(default_factory=list)
    beside: dict[str, dict[str, Any]] = field(default_factory=dict)  # further files, by name

    @property
    def action(self) -> FieldStats:
        """With the dimensions that are left alone made so that no formula changes them."""
        if "action" not in self.stats.fields:
            raise UsageError("there are no actions to fit.", "Name them with --action-keys or --map.")
        return self.stats["action"].with_identity(self.stats.left_alone)

    @property
    def states(self) -> list[Field]:
        return state_fields(self.source.fields, self.state_keys, "--state-keys")

    def observed(self, kind: str) -> list[Field]:
        """All cameras, or the arrays that have statistics."""
        fields = (f for f in self.source.fields.values() if f.kind == kind and f.role == "observation")
        return [own for own in fields if kind == "image" or own.name in self.stats.fields]

    def has_format(self, name: str) -> bool:
        return any(origin.format == name for origin in self.source.origins)

    def joined(self, fields: Sequence[Field]) -> FieldStats:
        if not fields:
            raise UsageError("this trainer needs a state, and there is none.", "Name it with --state-keys.")
        parts = [self.stats[own.name] for own in fields]
        joined = (np.concatenate([getattr(part, m) for part in parts]) for m in ("finite", *MEASURES))
        return FieldStats(parts[0].count, *joined)


def pick(of: FieldStats, measures: Iterable[str]) -> dict[str, Array]:
    return {measure: getattr(of, measure) for measure in measures}


def sample_std(of: FieldStats, alone: tuple[int, ...]) -> Array:
    correction = np.sqrt(of.finite / np.maximum(of.finite - 1, 1))
    return replace(of, std=of.std * correction).with_identity(alone).std
