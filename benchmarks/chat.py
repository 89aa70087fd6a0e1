"""Real preference pairs: tokenizing them once, and an epoch of DPO batches."""

import json
import random
import re
import shutil
import subprocess
import sys
from functools import partial
from itertools import cycle, islice

from benchmarks.frames import REAL_DATA
from benchmarks.measure import NotMeasured, Result, command, seconds

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAIRS = REAL_DATA / "chat/llama-factory/dpo_en_demo.json"
ROLES = {"human": "user", "gpt": "assistant", "system": "system"}
NEW_WORD_EVERY = 16
SENTENCE_END = re.compile(r"(?<=[.!?]) ")


def write_pairs(path, count):
    """The real pairs' turns and lengths, filled with their sentences at random, so that no two are alike.

    Real text keeps bringing new words, which no cache has seen. So some words are spliced from two others.
    """
    rng, rows = random.Random(0), json.loads(PAIRS.read_text())
    real = [[*row["conversations"], row["chosen"], row["rejected"]] for row in rows]
    sentences = [own for turns in real for turn in turns for own in SENTENCE_END.split(turn["value"])]
    vocabulary = sorted(set(re.findall("[a-z]{5,}", " ".join(sentences))))

    def mixed(turn):
        text = f"{rng.choice(sentences)} {rng.choice(sentences)}"
        while len(text) < len(turn["value"]):
            text += f" {rng.choice(sentences)}"
        words = text.split(" ")
        for place in range(rng.randrange(NEW_WORD_EVERY), len(words), NEW_WORD_EVERY):
            words[place] = rng.choice(vocabulary)[:4] + rng.choice(vocabulary)[-4:]
        return {"role": ROLES[turn["from"]], "content": " ".join(words)}

    with path.open("w") as file:
        for turns in islice(cycle(real), count):
            *prompt, chosen, rejected = map(mixed, turns)
            print(json.dumps({"chosen": [*prompt, chosen], "rejected": [*prompt, rejected]}), file=file)
    return path


def datasets_map(path, name, cache, cores):
    """Batched, and whole conversations only: it finds no message boundaries."""
    from datasets import load_dataset
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)

    def tokenize(batch):
        return {key: tokenizer.apply_chat_template(batch[key], return_dict=False) for key in batch}

    rows = load_dataset("json", data_files=path, split="train", cache_dir=cache)
    rows.map(tokenize, batched=True, num_proc=int(cores), remove_columns=rows.column_names)


def run(folder):
    from torch.utils.data import DataLoader
    from transformers import AutoTokenizer

    from epistore.datasets import ChatDataset, TaskDataset, dpo_collate_fn
    from epistore.store.memory.threads import usable_cores

    if not PAIRS.exists():
        raise NotMeasured(f"{PAIRS} is absent.")
    (tokenizer := AutoTokenizer.from_pretrained(TOKENIZER)).save_pretrained(name := folder / "tokenizer")
    count, store, cache = 20_000, folder / "pairs.zarr", folder / "cache"
    pairs = write_pairs(folder / "pairs.jsonl", count)
    words = [sys.executable, "-m", "benchmarks.chat", pairs, name, cache, str(usable_cores())]
    theirs, ours = seconds(
        lambda: subprocess.run(words, check=True, capture_output=True),
        lambda: command("convert", pairs, "-o", store, "--tokenizer", name, "--overwrite"),
        before=lambda: shutil.rmtree(cache, ignore_errors=True),
        rounds=1,
    )
    yield Result(
        f"convert {count:,} pairs against datasets.map",
        f"{ours:.1f} against {theirs:.1f} s",
        theirs / ours,
        1.5,
    )

    few = write_pairs(folder / "few.jsonl", 1500)
    command("convert", few, "-o", store, "--tokenizer", name, "--overwrite")
    sides = ChatDataset(store), TaskDataset([*map(json.loads, few.read_text().split("\n")[:-1])], tokenizer)
    loaders = [
        DataLoader(data, 16, True, collate_fn=partial(dpo_collate_fn, tokenizer=tokenizer)) for data in sides
    ]
    ours, theirs = seconds(
        *(partial(lambda loader: sum(1 for _ in loader), loader) for loader in loaders), rounds=3
    )
    figures = f"{1500 / ours:,.0f} against {1500 / theirs:,.0f} pairs/s"
    yield Result("a DPO epoch against tokenizing on access", figures, theirs / ours, 10)


if __name__ == "__main__":
    datasets_map(*sys.argv[1:])
