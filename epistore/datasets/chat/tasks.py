"""Items that are tokenized on access."""

import operator
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils.data import Dataset

from epistore.prep.chat.processors import auto_processor
from epistore.prep.chat.tasks import Task, Tasks, process
from epistore.schemas.chat import Item, Processor, TaskSpec, sides_of
from epistore.schemas.errors import DataError, EpistoreWarning, UsageError
from epistore.schemas.windows import whole_number


class TaskDataset(Dataset[Item]):
    """Runs processors over any indexable rows, and gives the items that a store of them would.

    `processors` is one for all rows, or a table by `task_name` of processors or of (spec, processor).
    """

    def __init__(
        self,
        rows: Any,
        tokenizer: Any,
        default_spec: TaskSpec | None = None,
        processors: Processor | Mapping[str, Processor | Task] = auto_processor,
        max_length: int | None = None,
    ) -> None:
        self.rows, self.tokenizer = rows, tokenizer
        self.max_length = None if max_length is None else whole_number("max_length", max_length)
        given = processors if isinstance(processors, Mapping) else {}
        table = {name: (TaskSpec(), task) if callable(task) else task for name, task in given.items()}
        if not (table or callable(processors)):
            raise UsageError(f"processors is {processors!r}.", "Pass a function, or a dict of them by task.")
        self._tasks = Tasks(
            default_spec or TaskSpec(), processors if callable(processors) else auto_processor, table
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Item:
        index = range(len(self))[operator.index(index)]
        try:
            row = self.rows[index]
            item = process(self._tasks.choose(row), row, self.tokenizer, self.max_length, index)
        except DataError as error:
            error.remedy = error.remedy.replace(", or leave it out with --skip-bad", "")
            raise error.at(row=index) from None
        for note in item.pop("notes", ()):
            warnings.warn(f"{note}.", EpistoreWarning, stacklevel=2)
        item.pop("columns", None)
        for message in (message for side in sides_of(item) for message in item[f"message_log{side}"]):
            message["token_ids"] = torch.tensor(message["token_ids"])
        return item
