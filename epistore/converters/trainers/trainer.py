"""What `fit-norm` needs to know of a trainer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from epistore.converters.trainers.fit import Document, Fit
from epistore.converters.trainers.formulas import Formula
from epistore.schemas.chunking import Pooling
from epistore.schemas.fields import Array, Field

RowMaps = Mapping[str, Callable[[Array], Array]]  # by field; each gives float64 rows of the same shape


class Convention(NamedTuple):
    """One of the ways in which a trainer is used, each of which needs a file of its own.

    `adapt` is for a trainer that changes the rows before it fits. It gets the fields and `--state-keys`.
    """

    summary: str
    adapt: Callable[[Mapping[str, Field], Sequence[str]], RowMaps] | None = None


class Hint(NamedTuple):
    """The convention that the data looks like. A weak hint yields to a convention that the user names."""

    convention: str
    reason: str
    is_weak: bool = False


@dataclass(frozen=True)
class Trainer:
    """A trainer's file. Of its `modes` and its `conventions`, the first is the default."""

    file: str
    document: Callable[[Fit], Document]
    modes: Mapping[str, Formula]
    pooling: Pooling = "repeat"
    observes: Literal["state", "obs_keys", "all"] = "state"  # what it normalizes beside the action
    conventions: Mapping[str, Convention] = field(default_factory=dict)
    hint: Callable[[Fit], Hint | None] | None = None
    never_normalizes: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # by the action's width

    @property
    def usual_convention(self) -> str | None:
        return next(iter(self.conventions), None)
