"""Items that are tokenized on access."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from epistore.prep.chat.processors import auto_processor
from epistore.prep.chat.tasks import Task, Tasks, process
from epistore.schemas.chat import Item, Processor, TaskSpec, sides_of
from epistore.schemas.errors import DataError, EpistoreWarning, UsageError
from epistore.schemas.windows import whole_number


class TaskDataset(Dataset[Item]):
    """Tokenizes rows on access, and gives the items that a `ChatDataset` over a store of them would.

    Example:
        >>> data = TaskDataset([{"prompt": "2 + 2?", "completion": "4"}], tokenizer)
        >>> mask = loss_mask(data[0]["message_log"])
    """

    def __init__(
        self,
        rows: Any,
        tokenizer: Any,
        default_spec: TaskSpec | None = None,
        processors: Processor | Mapping[str, Processor | Task] = auto_processor,
        max_length: int | None = None,
    ) -> None:
        """Reads no row yet, so a bad one raises `DataError` when it is accessed.

        Args:
            rows: Anything with a length that gives a dict for an index, such as a list.
            tokenizer: A Hugging Face tokenizer with a chat template.
            default_spec: What each task's spec inherits.
            processors: One processor for all rows, or a dict by the rows' `task_name` of processors or of
                (spec, processor).
            max_length: An item with more tokens comes as a short stub whose `loss_multiplier` is 0.
        """
        if isinstance(rows, str | PathLike) or not (
            hasattr(rows, "__len__") and hasattr(rows, "__getitem__")
        ):
            remedy = "Pass a list of dicts. For a file, use ChatDataset(path, tokenizer=NAME)."
            raise UsageError(f"rows is a {type(rows).__name__}.", remedy)
        self.rows, self.tokenizer = rows, tokenizer
        self.max_length = None if max_length is None else whole_number("max_length", max_length)
        default_spec = default_spec or TaskSpec()
        if callable(processors):
            self._tasks = Tasks(default_spec, processors, {})
        elif isinstance(processors, Mapping) and processors:
            table = {name: (TaskSpec(), own) if callable(own) else own for name, own in processors.items()}
            self._tasks = Tasks(default_spec, auto_processor, table)
        else:
            raise UsageError(f"processors is {processors!r}.", "Pass a function, or a dict of them by task.")

    def __len__(self) -> int:
        return len(self.rows)

    def encode_single(self, text: str | Sequence[str]) -> tuple[list[int], int]:
        """Tokenizes plain text, with no chat template and no special tokens added.

        Args:
            text: A text, or the turns of one conversation, which are tokenized one by one.

        Returns:
            The ids, end to end, and their count.
        """
        texts = [text] if isinstance(text, str) else text
        if not isinstance(texts, Sequence) or not all(isinstance(own, str) for own in texts):
            raise UsageError(f"text is {text!r:.60}.", "Pass a string, or a list of strings.")
        if callable(nemo_style := getattr(self.tokenizer, "text_to_ids", None)):
            parts = [nemo_style(own) for own in texts]
        elif callable(self.tokenizer):
            parts = [self.tokenizer(own, add_special_tokens=False)["input_ids"] for own in texts]
        else:
            cause = f"the tokenizer is a {type(self.tokenizer).__name__}, which cannot tokenize."
            raise UsageError(cause, "Pass a Hugging Face tokenizer.")
        ids = [token for part in parts for token in np.ravel(part).tolist()]
        return ids, len(ids)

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
        for side in sides_of(item):
            for message in item[f"message_log{side}"]:
                message["token_ids"] = torch.tensor(message["token_ids"])
        return item
