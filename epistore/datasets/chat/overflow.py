"""What becomes of an item with more tokens than the limit."""

from dataclasses import dataclass
from typing import Literal

from epistore.prep.chat.processors import limited
from epistore.schemas.chat import SIDES, Item, sides_of, trained_tokens

Overflow = Literal["stub", "truncate", "drop"]


@dataclass(frozen=True)
class ChatCounts:
    """What the limit on length, and packing, did to a dataset.

    Args:
        items: The conversations, prompts and pairs that are delivered, whether alone or packed.
        stubs: Those of them that are too long, and come with no weight.
        truncated: Those of them that have lost their ends.
        dropped: Those that are too long, and are left out.
        rows: The dataset's length.
        waste: The share of the packed rows' tokens that is padding, or 0 without packing.
    """

    items: int
    stubs: int
    truncated: int
    dropped: int
    rows: int
    waste: float


def truncated(item: Item, limit: int) -> Item:
    """The item's first tokens. It has no weight if that leaves a side with nothing to train on.

    Messages past the cut stay, without tokens, so that no earlier one is taken for the final answer.
    """
    cut, sides = dict(item), sides_of(item)
    for side in sides:
        log, room = [], limit
        for message in item[f"message_log{side}"]:
            log.append(message | {"token_ids": message["token_ids"][:room]})
            room -= len(log[-1]["token_ids"])
        cut[f"message_log{side}"] = log
        if not trained_tokens(log, sides == SIDES).any():
            cut["loss_multiplier"] = 0.0
    return limited(cut, None)
