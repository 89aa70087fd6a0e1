"""Remembered words have the tokens that the tokenizer gives the whole text."""

import random

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from epistore.datasets import ChatDataset, TaskDataset
from epistore.prep.chat.rendering import words
from tests.support.chats import plain

SPACES = " " * 20 + "\t\n\r\x0b\x1c\x85\xa0\u2000\u2028\u3000\u200b\ufeff"
ODD = "\0\xe9\u0301\u0338\u037e\u212a\u017f\u1100\u1161\u4e2d\u0663\xbd\u200d\U0001f600"
PARTS = [*SPACES, *ODD, *"'.,<=~1aS", "the", "'s", "'LL", "2024", "<|im_end|>", "<|im_", "\r\n"]


def hard_texts(count):
    rng = random.Random(0)
    for _ in range(count):
        any_character = chr(rng.choice([rng.randrange(0xD800), rng.randrange(0xE000, 0x110000)]))
        yield "".join(rng.choices([*PARTS, any_character], k=rng.randrange(40)))


def byte_level(**options):
    return pre_tokenizers.ByteLevel(**{"add_prefix_space": False} | options)


def split_by(pattern):
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    return pre_tokenizers.Sequence([split, byte_level(use_regex=False)])


def tokenizer_with(pre_tokenizer, normalizer=None, added="<|im_end|>"):
    """Its merges are learned on unsplit text, so that any change in the splitting changes the tokens."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = byte_level(use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1500, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator(hard_texts(300), trainer)
    backend.pre_tokenizer, backend.normalizer = pre_tokenizer, normalizer
    backend.add_tokens([added])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend)
    words.remember_words(tokenizer)
    return tokenizer


KNOWN = {
    "gpt2": byte_level(),
    "digits": pre_tokenizers.Sequence([pre_tokenizers.Digits(True), byte_level()]),
    "qwen": split_by(words._PATTERNS[0]["Regex"]),
    "llama": split_by(words._PATTERNS[1]["Regex"]),
}


@pytest.mark.parametrize("normalizer", [None, normalizers.NFC()], ids=["plain", "nfc"])
@pytest.mark.parametrize("kind", KNOWN)
def test_hard_texts_have_the_tokenizers_own_tokens(kind, normalizer):
    tokenizer = tokenizer_with(KNOWN[kind], normalizer)
    for text in hard_texts(1000):
        assert words.WORDS[tokenizer].ids(text).tolist() == tokenizer.backend_tokenizer.encode(text).ids


@pytest.mark.parametrize(
    "stages",
    [
        {"pre_tokenizer": byte_level(use_regex=False)},
        {"pre_tokenizer": byte_level(add_prefix_space=True)},
        {"pre_tokenizer": pre_tokenizers.Metaspace()},
        {"pre_tokenizer": split_by(r"new york|\s?\S+|\s")},
        {"normalizer": normalizers.Replace("x y", "z")},
        {"added": "new york"},
        *({"added": AddedToken("<a>", **{way: True})} for way in ("lstrip", "rstrip", "single_word")),
    ],
)
def test_other_tokenizers_get_whole_texts(stages):
    assert tokenizer_with(**{"pre_tokenizer": byte_level()} | stages) not in words.WORDS


def test_a_conversion_agrees_with_the_callers_tokenizer_which_gets_whole_texts(stored, smol):
    rows = [{"prompt": "Q", "completion": f"A{text}"} for text in hard_texts(200)]
    converted, on_access = ChatDataset(stored(rows, tokenizer=smol.name_or_path)), TaskDataset(rows, smol)
    for number in range(len(rows)):
        assert plain(converted[number]["message_log"]) == plain(on_access[number]["message_log"])
    assert smol not in words.WORDS
    assert any(own.name_or_path == smol.name_or_path and known for own, known in words.WORDS.items())
