"""Tokenizing each distinct word only once, for the tokenizers whose tokens never lie across words."""

import json
import re
from typing import Any

import numpy as np

from epistore.schemas.fields import Ints

_MOST_WORDS = 200_000
_LONGEST_WORD = 32
_GAP = re.compile(r" (?<=[!-~] )")  # a space after a visible ASCII character
# Qwen's and Llama 3's patterns. Like GPT-2's, they start a new match at every such gap.
_PATTERNS = [
    {
        "Regex": rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    }
    for digits in (r"\p{N}", r"\p{N}{1,3}")
]


class Words(dict[str, bytes]):
    """The int64 tokens of each word that has come after a space, with that space."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._next_id = backend.get_vocab_size()

    @property
    def is_current(self) -> bool:
        """False once the tokenizer has been given more tokens."""
        return self._backend.id_to_token(self._next_id) is None

    def ids(self, text: str) -> Ints:
        first, *others = _GAP.split(text)
        return np.frombuffer(self._encoded(first) + b"".join(map(self.__getitem__, others)), np.int64)

    def __missing__(self, word: str) -> bytes:
        tokens = self._encoded(" " + word)
        if len(word) <= _LONGEST_WORD and len(self) < _MOST_WORDS:
            self[word] = tokens
        return tokens

    def _encoded(self, text: str) -> bytes:
        (encoding,) = self._backend.encode_batch_fast([text], add_special_tokens=False)
        return np.array(encoding.ids, np.int64).tobytes()


def splits_at_gaps(backend: Any) -> bool:
    """Whether a Rust tokenizer is one of the byte-level kinds that are known to."""
    if not hasattr(backend, "encode_batch_fast") or getattr(backend.model, "dropout", None):
        return False
    for token in backend.get_added_tokens_decoder().values():
        if token.lstrip or token.rstrip or token.single_word or " " in token.content:
            return False
    if any(step["type"] != "NFC" for step in _steps(backend.normalizer, "normalizers")):
        return False
    match [step for step in _steps(backend.pre_tokenizer, "pretokenizers") if step["type"] != "Digits"]:
        case [{"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            return True
        case [
            {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ]:
            return pattern in _PATTERNS
    return False


def _steps(stage: Any, key: str) -> list[dict[str, Any]]:
    if stage is None:
        return []
    try:
        settings = json.loads(stage.__getstate__())
    except Exception:  # a stage written in Python has no settings, and raises a bare Exception
        return [{"type": "custom"}]
    return list(settings.get(key, [settings]))
