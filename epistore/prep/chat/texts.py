"""Plain text, which no chat template touches."""

from typing import Any

import numpy as np

from epistore.prep.chat.messages import MEND
from epistore.schemas.chat import Message, TaskSpec
from epistore.schemas.errors import DataError


def tokenized(message: Message, tokenizer: Any, spec: TaskSpec) -> Message:
    """The message with `token_ids`, between a BOS and an EOS where the text has none."""
    text = message["content"]
    try:
        text.encode()
    except UnicodeError:
        raise DataError("the text has half of a surrogate pair.", MEND) from None
    ids = np.ravel(tokenizer(text, add_special_tokens=False)["input_ids"]).tolist()
    bos, eos = (getattr(tokenizer, name, None) or "" for name in ("bos_token", "eos_token"))
    # By id, since SentencePiece starts a text differently after a special token.
    if spec.add_bos is not False and not text.startswith(bos):
        text, ids = bos + text, [tokenizer.bos_token_id, *ids]
    if spec.add_eos is not False and not text.rstrip().endswith(eos):
        text, ids = text + eos, [*ids, tokenizer.eos_token_id]
    return message | {"content": text, "token_ids": np.array(ids, np.int64)}
