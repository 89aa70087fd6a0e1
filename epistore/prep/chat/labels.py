"""Hugging Face's labels, which the datasets and the export share."""

import numpy as np

from epistore.schemas.chat import Message
from epistore.schemas.fields import Array
from epistore.schemas.wording import counted

IGNORED = -100


def labels_of(ids: Array, mask: Array) -> Array:
    """The ids that are trained on. They are not shifted, which the models do."""
    return np.where(mask, ids, IGNORED)


def through_last_answer(log: list[Message]) -> list[Message]:
    """The messages up to the answer that a `label` judges, or none if the assistant has not spoken."""
    answers = [place for place, message in enumerate(log) if message["role"].lower() == "assistant"]
    return log[: answers[-1] + 1] if answers else []


def unweighted(count: int) -> str:
    """The warning for multipliers that labels cannot express."""
    return f"Labels have no weights, so a loss_multiplier other than 0 counts as 1: {counted(count, 'item')}."
