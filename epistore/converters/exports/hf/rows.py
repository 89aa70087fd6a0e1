"""Each kind of item as a row with the columns that its trainer reads."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from epistore.prep.chat.labels import labels_of, through_last_answer
from epistore.schemas import chat
from epistore.schemas.chat import Item, Message
from epistore.schemas.fields import Array

Row = dict[str, Any]

_FORKED = "Pairs whose sides differ before their last message, and are compared by TRL from there on"
_PARTLY = "Rows whose last message the template marks in part, while DPOTrainer and KTOTrainer take all of it"
_TEXTLESS = "Rows with a message that has tokens and no text, which DPOTrainer and KTOTrainer would lose"
_TWO_BOS = (
    "Rows whose text keeps its BOS, since the store is too old to tell whether the tokenizer adds one. "
    "Convert again before giving them to a trainer that tokenizes"
)


class Rows:
    """Makes rows of items. `remarks` counts the items of which the user should know something."""

    def __init__(self, tokenizer: Mapping[str, Any]) -> None:
        self._tokenizer = tokenizer
        self.remarks = Counter[str]()

    def of(self, item: Item) -> tuple[str, Row] | None:
        """The kind and the row, or None for a conversation that has nothing to train on."""
        if chat.sides_of(item) == chat.SIDES:
            return "pairs", self._pair(item["message_log_chosen"], item["message_log_rejected"])
        log = item["message_log"]
        if "label" in item:
            return ("unpaired", self._unpaired(log, item["label"])) if through_last_answer(log) else None
        if (mask := chat.trained_tokens(log)).any():
            ids = _ids(log)
            return "conversations", {"input_ids": ids, "labels": labels_of(ids, mask)}
        if log[-1]["role"].lower() == "assistant":
            return None
        about = json.dumps(item.get("extra_env_info"), ensure_ascii=False)
        return "prompts", {"prompt": self._opening(log), "prompt_ids": _ids(log), "extra_env_info": about}

    def _pair(self, chosen: list[Message], rejected: list[Message]) -> Row:
        """`chosen_ids` has the prompt too, because RewardTrainer takes that column as the whole sequence."""
        shared, most = 0, min(len(chosen), len(rejected)) - 1
        while shared < most and np.array_equal(chosen[shared]["token_ids"], rejected[shared]["token_ids"]):
            shared += 1
        if shared + 1 < max(len(chosen), len(rejected)):
            self.remarks[_FORKED] += 1
        self._check_texts(chosen, rejected)
        return {
            "prompt": self._opening(chosen[:shared]),
            "chosen": _text(chosen[shared:]),
            "rejected": _text(rejected[shared:]),
            "chosen_ids": _ids(chosen),
            "rejected_ids": _ids(rejected),
            "prompt_length": len(_ids(chosen[:shared])),
        }

    def _unpaired(self, log: list[Message], label: bool) -> Row:
        """It has `labels` too, without which SFTTrainer would train on the text of a bad answer."""
        *prompt, answer = through_last_answer(log)
        self._check_texts([*prompt, answer])
        ids = _ids(log)
        return {
            "prompt": self._opening(prompt),
            "completion": _text([answer]),
            "label": bool(label),
            "prompt_ids": _ids(prompt),
            "completion_ids": _ids([answer]),
            "input_ids": ids,
            "labels": labels_of(ids, chat.trained_tokens(log) & bool(label)),
        }

    def _check_texts(self, *logs: list[Message]) -> None:
        """Counts the rows that come out differently in a trainer that reads texts, and not tokens."""
        if any(len(message["token_ids"]) and not message.get("content") for log in logs for message in log):
            self.remarks[_TEXTLESS] += 1
        if not all(chat.trained_tokens(log[-1:], only_final=True).all() for log in logs):
            self.remarks[_PARTLY] += 1

    def _opening(self, log: list[Message]) -> str:
        """A prompt's text, without the BOS that the tokenizer will add when a trainer calls it."""
        if "added_bos" in self._tokenizer:
            return _text(log).removeprefix(self._tokenizer["added_bos"])
        if _ids(log)[:1].tolist() == [self._tokenizer["bos_token_id"]]:
            self.remarks[_TWO_BOS] += 1
        return _text(log)


def _ids(log: list[Message]) -> Array:
    return np.concatenate([np.empty(0, np.int32), *(message["token_ids"] for message in log)])


def _text(log: list[Message]) -> str:
    return "".join(message.get("content") or "" for message in log)
