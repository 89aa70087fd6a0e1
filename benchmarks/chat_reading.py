"""Shuffled batches of real conversations, against a `datasets` table that was tokenized beforehand."""

import json
from functools import partial

from benchmarks.chat import TOKENIZER
from benchmarks.frames import REAL_DATA
from benchmarks.measure import NotMeasured, Result, command, seconds

ROWS = REAL_DATA / "chat-rows/glaive_toolcall_en_demo.json"
COPIES, BATCH_SIZE, PACK = 10, 16, 4096


def epoch(data, collate):
    from torch.utils.data import DataLoader

    return sum(1 for _ in DataLoader(data, BATCH_SIZE, shuffle=True, collate_fn=collate))


def padded(rows, pad_id):
    """The least that a table's rows need, which is quicker than the collators of transformers."""
    import numpy as np
    import torch

    lengths = np.array([len(row["input_ids"]) for row in rows])
    real = np.arange(lengths.max()) < lengths[:, None]
    batch = {"attention_mask": torch.from_numpy(real.astype(np.int64))}
    for key, fill in (("input_ids", pad_id), ("labels", -100)):
        values = np.full(real.shape, fill, np.int64)
        values[real] = np.concatenate([row[key] for row in rows])
        batch[key] = torch.from_numpy(values)
    return batch


def run(folder):
    import torch
    from datasets import load_dataset
    from transformers import AutoTokenizer, DataCollatorForSeq2Seq

    from epistore.datasets import ChatDataset

    if not ROWS.exists():
        raise NotMeasured(f"{ROWS} is absent.")
    (tokenizer := AutoTokenizer.from_pretrained(TOKENIZER)).save_pretrained(name := folder / "tokenizer")
    rows, store, export = folder / "rows.jsonl", folder / "rows.zarr", folder / "hf"
    rows.write_text("".join(json.dumps(row) + "\n" for row in json.loads(ROWS.read_text()) * COPIES))
    command("convert", rows, "-o", store, "--tokenizer", name)
    command("export", store, "--to", "hf", "-o", export)
    ours = ChatDataset(store, style="hf")
    table = load_dataset(str(export), split="train", cache_dir=str(folder / "cache"))
    assert len(ours) == len(table)
    expected = dict(ours.collate_fn([ours[n] for n in range(BATCH_SIZE)]))
    baselines = {
        "with DataCollatorForSeq2Seq": (table, DataCollatorForSeq2Seq(tokenizer)),
        "in NumPy format": (table.with_format("numpy"), partial(padded, pad_id=ours.pad_token_id)),
    }
    for words, (data, collate) in baselines.items():
        torch.testing.assert_close(dict(collate([data[n] for n in range(BATCH_SIZE)])), expected)
        mine, theirs = seconds(partial(epoch, ours, ours.collate_fn), partial(epoch, data, collate), rounds=3)
        figures = f"{len(ours) / mine:,.0f} against {len(ours) / theirs:,.0f} conversations/s"
        yield Result(f"an SFT epoch against a tokenized table {words}", figures, theirs / mine, 1)

    counts = ChatDataset(store, pack=PACK, overflow="truncate").counts
    figures = f"{counts.waste:.2%} of {counts.rows:,} rows of {PACK} tokens"
    yield Result("padding after packing, against 2%", figures, counts.waste / 0.02, 1, at_most=True)
