"""Tokenizing each distinct word only once, where that provably gives the same tokens.

A gap is a space after a visible ASCII character. A text's tokens are those of its parts between gaps if
no stage of the tokenizer looks across one:

- No added token has a space, takes in the spaces beside it, or depends on its neighbours.
- The only normalizer is NFC, which joins no space to what precedes it.
- The pre-tokenizer has one of three patterns. In them a space can only start a match or follow white space,
  nothing looks behind, and only white space looks ahead. So every gap starts a match.
- The model is BPE without dropout, which tokenizes each match alone.

The tokens themselves always come from the tokenizer.
"""

import json
import re
from array import array
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from epistore.schemas.fields import Ints

_MOST_WORDS = 200_000
_LONGEST_WORD = 32
_GAP = re.compile(r" (?<=[!-~] )")
_PROBE = "It's  1234 e\u0301 \u0301 'S .\r\n \u4e2d , \U0001f600\u00a0 of the end \t "
# Qwen's and Llama 3's. GPT-2's is built into the stage `ByteLevel`.
_PATTERNS = [
    {
        "Regex": rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    }
    for digits in (r"\p{N}", r"\p{N}{1,3}")
]


class Words(dict[str, bytes]):
    """The int64 tokens of each word that has come after a gap, with the gap's space."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend

    def ids(self, text: str) -> Ints:
        first, *others = _GAP.split(text)
        return np.frombuffer(self.encoded(first) + b"".join(map(self.__getitem__, others)), np.int64)

    def __missing__(self, word: str) -> bytes:
        tokens = self.encoded(" " + word)
        if len(word) <= _LONGEST_WORD and len(self) < _MOST_WORDS:
            self[word] = tokens
        return tokens

    def encoded(self, text: str) -> bytes:
        """The tokenizer's own answer."""
        (encoding,) = self._backend.encode_batch_fast([text], add_special_tokens=False)
        return array("q", encoding.ids).tobytes()


WORDS = WeakKeyDictionary[Any, Words]()  # by tokenizer


def remember_words(tokenizer: Any) -> None:
    """Gives a tokenizer an entry in `WORDS`, if its kind allows. Nobody may change it afterwards."""
    backend: Any = getattr(tokenizer, "backend_tokenizer", None)
    if not hasattr(backend, "encode_batch_fast") or not _splits_at_gaps(json.loads(backend.to_str())):
        return
    words = Words(backend)
    added = [token.content for token in backend.get_added_tokens_decoder().values()]
    probe = _PROBE + " ".join(added) + _PROBE
    if words.ids(probe).tobytes() == words.encoded(probe):  # lest a new version change a stage's meaning
        WORDS[tokenizer] = words


def _splits_at_gaps(settings: dict[str, Any]) -> bool:
    if settings["model"]["type"] != "BPE" or settings["model"]["dropout"]:
        return False
    for token in settings["added_tokens"]:
        if token["lstrip"] or token["rstrip"] or token["single_word"] or " " in token["content"]:
            return False
    if any(step["type"] != "NFC" for step in _steps(settings["normalizer"], "normalizers")):
        return False
    match _steps(settings["pre_tokenizer"], "pretokenizers"):
        case [*before, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            return all(step["type"] == "Digits" for step in before)
        case [
            {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ]:
            return pattern in _PATTERNS
    return False


def _steps(stage: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    return [] if stage is None else list(stage.get(key, [stage]))
