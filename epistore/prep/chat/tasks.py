"""Choosing and running each row's processor, the same at conversion and on access."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from epistore.prep.chat.messages import MEND
from epistore.prep.chat.processors import limited
from epistore.schemas.chat import NO_LIMIT, Item, Processor, TaskSpec, sides_of
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.wording import choices

Task = tuple[TaskSpec, Processor]


class Tasks:
    """`processor` is for all rows, unless there is a `table`, in which each row's task must be."""

    def __init__(self, default: TaskSpec, processor: Processor, table: Mapping[str, Task]) -> None:
        self._default, self._processor = default, processor
        self._table = {
            name: (spec.over(TaskSpec(name).over(default)), own) for name, (spec, own) in table.items()
        }

    def choose(self, row: Any, name: str | None = None) -> Task:
        """`name` is for a row that has no `task_name`."""
        if not isinstance(row, Mapping):
            raise DataError(f"expected an object with keys, but found {type(row).__name__}.", MEND)
        name = name if row.get("task_name") is None else str(row["task_name"])
        if not self._table:
            return TaskSpec(name).over(self._default), self._processor
        name = self._default.name if name is None else name
        if name not in self._table:
            cause = "the row has no task_name." if name is None else f"there is no task named '{name}'."
            raise DataError(cause, choices(name or "", list(self._table)))
        return self._table[name or ""]


def process(task: Task, row: Any, tokenizer: Any, max_length: int | None, index: int) -> Item:
    """The processor's item, with every key, and token ids as int64 arrays."""
    spec, processor = task
    item = processor(row, spec, tokenizer, max_length or NO_LIMIT, index)
    try:
        item = {"extra_env_info": None, "loss_multiplier": 1.0, "idx": index, "task_name": spec.name, **item}
        for key in (f"message_log{side}" for side in sides_of(item)):
            item[key] = [
                {"content": "", **m, "role": str(m["role"]), "token_ids": _whole_numbers(m["token_ids"])}
                for m in item[key]
            ]
            if not any(len(message["token_ids"]) for message in item[key]):
                raise DataError("the conversation has no tokens.", MEND)
    except (KeyError, TypeError) as error:
        cause = f"the processor's item has a missing or wrong part: {error}."
        raise UsageError(cause, "Return a dict with a message_log of {role, content, token_ids}.") from None
    return limited(item, max_length)


def _whole_numbers(ids: Any) -> Any:
    values = np.asarray(ids).ravel()
    return values.astype(np.int64, casting="safe" if len(values) else "unsafe", copy=False)
