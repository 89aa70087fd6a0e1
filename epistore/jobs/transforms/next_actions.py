"""Actions for recordings that have only where the robot was, such as those made by guiding it by hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from epistore.jobs.transforms.base import Forwarding
from epistore.schemas.fields import Array, Ints
from epistore.schemas.source import Source


@dataclass(frozen=True)
class TakeActionsFromNext:
    """`--action-from-next`: each step gets the values that the joined fields have one step later."""

    def __call__(self, source: Source) -> Source:
        result = _OneStepAhead(source)
        result.account.note(
            "Each action has the values of the next step. An episode's last step has no next, "
            "so its action is to stay where it is."
        )
        return result


class _OneStepAhead(Forwarding):
    def __init__(self, inner: Source) -> None:
        super().__init__(inner)
        action = inner.fields["action"]
        # Under other names than the fields that they come from, which are thus free to be observed.
        columns = action.columns and tuple(f"next_{column}" for column in action.columns)
        self.fields = {**inner.fields, "action": action.replace(columns=columns, source_name=None)}

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        others = [name for name in names if name != "action"]
        found = self.inner.read(others, start, stop) if others else {}
        if "action" in names:
            found["action"] = self._actions(start, stop)
        return {name: found[name] for name in names}

    def take_episodes(self, chosen: Ints) -> Self:
        return super().take_episodes(chosen)

    def _actions(self, start: int, stop: int) -> Array:
        ends, rows = self.episodes.ends, np.arange(start, stop)
        last_rows = ends[ends.searchsorted(rows, "right")] - 1
        taken = np.minimum(rows + 1, last_rows)
        actions = self.inner.read(["action"], start, int(taken.max(initial=start - 1)) + 1)["action"]
        return np.take(actions, taken - start, 0)
