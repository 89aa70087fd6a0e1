"""Which messages of a conversation are trained on."""

from epistore.schemas.chat import Message, trained
from epistore.schemas.options.chat import TrainOn


def targets(messages: list[Message], train_on: TrainOn | None, completion: int | None) -> list[bool]:
    """One flag for each message. A message whose `weight` is 0 is never trained on.

    `completion` is the number of final messages that are the row's completion, if it has one.
    """
    if train_on == "all":
        return [message.get("weight") != 0 for message in messages]
    if train_on == "last":
        first = max((n for n, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    elif train_on is None and completion is not None:
        first = len(messages) - completion
    else:
        first = 0
    return [is_answer and place >= first for place, is_answer in enumerate(trained(messages))]
