"""A few steps of direct preference optimization, on a tiny model with random weights.

python examples/train_dpo.py pairs.jsonl
"""

import copy
import itertools
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy, logsigmoid
from torch.utils.data import DataLoader, Subset
from transformers import LlamaConfig, LlamaForCausalLM

import epistore
from epistore.datasets import ChatDataset, LengthGroupedBatchSampler, dpo_collate_fn


def log_probabilities(model, batch):
    """Of each row's final message. The mask is not shifted, so it is shifted here."""
    ids, mask = batch["input_ids"], batch["token_mask"][:, 1:].bool()
    logits = model.lm_head(model.model(ids).last_hidden_state[:, :-1][mask])
    losses = cross_entropy(logits, ids[:, 1:][mask], reduction="none")
    return torch.zeros(len(ids)).index_add(0, mask.nonzero()[:, 0], -losses)


def main(source, folder, tokenizer="HuggingFaceTB/SmolLM2-135M-Instruct", steps=30, beta=0.1):
    torch.manual_seed(0)
    epistore.convert(source, Path(folder) / "pairs.zarr", tokenizer=tokenizer, max_length=96)
    data = ChatDataset(Path(folder) / "pairs.zarr")
    fitting = sorted(set(range(len(data))) - set(data.over_long))[:8]  # few, so that they are learned quickly
    sampler = LengthGroupedBatchSampler(data.lengths[fitting], batch_size=2)
    collate = partial(dpo_collate_fn, tokenizer=data.tokenizer, make_sequence_length_divisible_by=8)
    loader = DataLoader(Subset(data, fitting), batch_sampler=sampler, collate_fn=collate)

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    policy = LlamaForCausalLM(LlamaConfig(vocab_size=data.tokenizer.vocab_size, **sizes))
    reference = copy.deepcopy(policy).requires_grad_(False)
    optimizer = torch.optim.AdamW(policy.parameters(), 3e-3)
    for step, batch in zip(
        range(steps), itertools.chain.from_iterable(itertools.repeat(loader)), strict=False
    ):
        gains = log_probabilities(policy, batch) - log_probabilities(reference, batch)
        weights = batch["sample_mask"][0::2]
        loss = -(logsigmoid(beta * (gains[0::2] - gains[1::2])) * weights).sum() / weights.sum().clamp(1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step:2}  loss {loss.item():.4f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], scratch)
