"""TRL's trainers take `export --to hf` as it is, and their batches have the store's tokens and masks."""

import math
from pathlib import Path

import datasets
import pytest
import trl
from tokenizers import ByteLevelBPETokenizer, processors
from transformers import (
    LlamaConfig,
    LlamaForCausalLM,
    LlamaForSequenceClassification,
    PreTrainedTokenizerFast,
)

import epistore
from epistore.datasets import ChatDataset
from tests.support.chats import said

HISTORY = said("user: Hello", "assistant: Hi there", "user: Two and two?")
TALKS = [{"messages": HISTORY + said(f"assistant: {answer}")} for answer in ("Four", "It is five, é")]
JUDGED = [talk | {"label": label} for talk, label in zip(TALKS, (True, False), strict=True)]
PAIRS = [
    {"prompt": HISTORY, "chosen": "Four, I say", "rejected": "Four"},
    {"prompt": "Why?", "chosen": "So", "rejected": "Who knows"},
]
RANKED = [
    {
        "context": said(f"user: {question}"),
        "completions": [{"rank": rank, "completion": said(f"assistant: Place {rank}")} for rank in (1, 0)],
    }
    for question in ("Who?", "And who else?")
]
TEXTS = [{"text": "Once upon a time."}, {"text": "The end."}]
TEMPLATE = (
    "{% for m in messages %}{{ m.role + ':\n' + m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\n' }}{% endif %}"
)


def tiny_tokenizer(adds_bos):
    """A real vocabulary would take `datasets` seconds to fingerprint."""
    special = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    core = ByteLevelBPETokenizer()
    core.train_from_iterator([str(TALKS + PAIRS)], special_tokens=list(special.values()), show_progress=False)
    if adds_bos:
        core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core._tokenizer, chat_template=TEMPLATE, **special)
    assert (tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id) is adds_bos
    return tokenizer


@pytest.fixture
def train(stored):
    """Trains for a step on the export of some rows. Gives a batch, and the store's own batch."""

    def run(name, rows, adds_bos=False, model_class=LlamaForCausalLM):
        (tokenizer := tiny_tokenizer(adds_bos)).save_pretrained("tokenizer")
        store = stored(rows, tokenizer=str(Path("tokenizer").resolve()))
        epistore.export(store.path, "out", to="hf")
        table = datasets.load_dataset(str(Path("out").resolve()), split="train", cache_dir="cache")
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = LlamaConfig(vocab_size=len(tokenizer), num_labels=1, **sizes)
        models = {"model": model_class(config)}
        if name in ("DPO", "KTO"):
            models["ref_model"] = model_class(config)
        options = {"max_steps": 1, "use_cpu": True, "bf16": False, "save_strategy": "no"}
        args = getattr(trl, f"{name}Config")("run", per_device_train_batch_size=2, **options)
        trainer_class = getattr(trl, f"{name}Trainer")
        trainer = trainer_class(**models, args=args, train_dataset=table, processing_class=tokenizer)
        assert 0 < trainer.train().training_loss < math.inf
        return next(iter(trainer.get_train_dataloader())), list(ChatDataset(store, style="hf"))

    return run


def sequences(batch, key):
    """Each row's ids and its values of `key`, without padding."""
    rows = zip(batch["input_ids"], batch[key], batch["attention_mask"].bool(), strict=True)
    return sorted((ids[real].tolist(), values[real].tolist()) for ids, values, real in rows)


@pytest.mark.parametrize("rows", [TALKS, TEXTS, JUDGED])
def test_sft_has_our_labels(train, rows):
    batch, items = train("SFT", rows)
    good = [item for item in items if item.get("label", True)]
    assert sequences(batch, "labels") == sorted((i["input_ids"].tolist(), i["labels"].tolist()) for i in good)


@pytest.mark.parametrize(("rows", "adds_bos"), [(PAIRS, False), (PAIRS, True), (RANKED, True)])
def test_dpo_compares_the_last_answers(train, rows, adds_bos):
    batch, items = train("DPO", rows, adds_bos)
    expected = [
        (item[f"{side}_input_ids"].tolist(), (item[f"{side}_labels"] != -100).tolist())
        for item in items
        for side in ("chosen", "rejected")
    ]
    assert sequences(batch, "completion_mask") == sorted(expected)


def test_kto_judges_the_last_answers(train):
    batch, items = train("KTO", JUDGED)
    expected = sorted((item["input_ids"].tolist(), item["completion_mask"].tolist()) for item in items)
    assert sequences(batch, "completion_mask") == expected
    assert batch["label"][batch["attention_mask"].sum(1).argsort()].tolist() == [True, False]


def test_a_reward_model_gets_whole_sequences(train):
    batch, items = train("Reward", PAIRS, model_class=LlamaForSequenceClassification)
    for side, rows in (("chosen", slice(2)), ("rejected", slice(2, 4))):
        found = sequences({key: batch[key][rows] for key in ("input_ids", "attention_mask")}, "input_ids")
        assert [ids for ids, _ in found] == sorted(item[f"{side}_input_ids"].tolist() for item in items)
