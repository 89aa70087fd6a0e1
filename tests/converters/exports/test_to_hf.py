"""`export --to hf`, read back by `datasets`. `test_trl.py` trains on it."""

import json
from pathlib import Path

import datasets
import pytest

import epistore
from epistore.converters.exports.hf import writer
from epistore.datasets import ChatDataset
from tests.support.chats import plain, said, write_rows

TALKS = [
    {"messages": said(f"user: {n}?", "assistant: " + "é" * n, "user: So?", "assistant: No")} for n in range(9)
]
PAIRS = [{"prompt": f"{n}?", "chosen": "Yes" * n, "rejected": "No"} for n in range(1, 6)]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(writer, "_BLOCK_TOKENS", 70)


def load(*kind):
    return datasets.load_dataset(str(Path("out").resolve()), *kind, cache_dir="cache")


def test_splits_hold_the_labels_of_the_dataset(cli, stored):
    store = stored(TALKS, tokenizer="bytes", val_ratio=0.3)
    for _ in range(2):
        cli("export", store.path, "--to", "hf", "-o", "out", "--overwrite")
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "README.md",
        "train.parquet",
        "valid.parquet",
    ]
    for split, rows in load().items():
        items = map(plain, ChatDataset(store, split, style="hf"))
        assert list(rows) == [{key: item[key] for key in ("input_ids", "labels")} for item in items]


def test_each_kind_is_a_configuration(cli):
    rows = {"a": TALKS, "b": PAIRS, "c": [{"prompt": "Why?", "answer": 4}]}
    files = [write_rows(f"{name}.jsonl", own) for name, own in rows.items()]
    cli("export", *files, "--tokenizer", "bytes", "--to", "hf", "-o", "out")
    assert len(load("conversations")["train"]) == len(TALKS)
    for row, pair in zip(load("pairs")["train"], PAIRS, strict=True):
        assert row["prompt"].startswith(f"user: {pair['prompt']}")
        assert row["prompt_length"] == len(row["prompt"])
        for side in ("chosen", "rejected"):
            assert row[side].endswith(pair[side] + "\x03")
            assert bytes(row[f"{side}_ids"]).decode() == row["prompt"] + row[side]
    (row,) = load("prompts")["train"]
    assert row["prompt"] == bytes(row["prompt_ids"]).decode() == "user: Why?\x03\nassistant: "
    assert json.loads(row["extra_env_info"]) == {"answer": 4}


def test_what_has_no_weight_is_left_out_and_counted(stored):
    weights = [TALKS[0] | {"loss_multiplier": weight} for weight in (0, 0.5, 1)]
    store = stored([*weights, TALKS[8]], tokenizer="bytes", max_length=55)
    report = epistore.export(store.path, "out", to="hf")
    assert report.episodes == len(load()["train"]) == 2
    for words in ("1 item whose loss_multiplier is 0", "1 item of over 55 tokens", "counts as 1: 1 item"):
        assert words in " ".join(report.notes)
    assert epistore.export(store.path, "more", to="hf", max_length=99).episodes == 3
    with pytest.raises(epistore.DataError, match="no item is left"):
        epistore.export(store.path, "none", to="hf", max_length=2)
    assert not Path("none").exists()


def test_pairs_that_fork_early_are_told_of():
    sides = {
        side: said("user: A", f"assistant: {side}", "user: B", "assistant: C")
        for side in ("chosen", "rejected")
    }
    report = epistore.export([sides], "out", to="hf", tokenizer="bytes")
    assert "differ before their last message" in " ".join(report.notes)
    assert "chosen" not in load()["train"][0]["prompt"]


def test_texts_that_do_not_tell_the_tokens_or_the_mask_are_told_of():
    answer = {"role": "assistant", "token_ids": [2, 3], "loss_spans": [[1, 2]]}
    row = {"message_log": [{"role": "user", "token_ids": [1]}, answer], "label": True}
    report = epistore.export([row], "out", to="hf", tokenizer="bytes", processor=lambda row, *_: row)
    for words in ("tokens and no text", "marks in part"):
        assert words in " ".join(report.notes)


def test_the_format_must_fit_the_data(cli, demo):
    rows = write_rows("a.jsonl", TALKS), "--tokenizer", "bytes"
    assert "--to hf" in cli("export", *rows, "--to", "d4rl", "-o", "out", status=2).err
    robot = next(demo.glob("*.hdf5"))
    assert "for conversations" in cli("export", robot, "--to", "hf", "-o", "out", status=2).err
