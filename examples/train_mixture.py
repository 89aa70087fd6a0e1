"""Co-trains a small language-conditioned policy on two robots of different widths.

python examples/train_mixture.py [TOKENIZER]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader
from transformers import AutoTokenizer

import epistore
from epistore.datasets import Mixture, WindowDataset

TARGETS = {"raise the arm": 1.0, "lower the arm": -1.0}
HORIZON, WIDTH, HIDDEN = 4, 8, 64


def demonstrations(joints, count):
    """Stands in for recordings. Every joint moves to where the instruction says, which no state tells."""
    rng = np.random.default_rng(joints)
    for task, target in list(TARGETS.items()) * count:
        states = rng.uniform(-1, 1, joints) + target * np.linspace(0, 0.3, 12)[:, None]
        yield {"obs": {"joints": states}, "action": 0.1 * (target - states), "task": task}


class Policy(nn.Module):
    def __init__(self, vocabulary, robots):
        super().__init__()
        self.words = nn.Embedding(vocabulary, 8)
        self.robot = nn.Embedding(robots, 8)
        self.layers = nn.Sequential(
            nn.Linear(WIDTH + 16, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, HORIZON * WIDTH)
        )

    def forward(self, batch):
        words = (self.words(batch["task_tokens"]) * batch["task_mask"][..., None]).sum(1)
        inputs = torch.cat([batch["obs"][:, -1], words, self.robot(batch["dataset_index"])], -1)
        return self.layers(inputs).unflatten(-1, (HORIZON, WIDTH))


def main(folder, tokenizer="HuggingFaceTB/SmolLM2-135M-Instruct", epochs=10):
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(tokenizer)
    parts = {}
    for name, joints, count in (("arm", 7, 60), ("gantry", 3, 20)):
        store = Path(folder) / f"{name}.zarr"
        epistore.convert(demonstrations(joints, count), store, workers=1)
        parts[name] = WindowDataset.chunks(store, HORIZON, tokenizer=tokenizer, max_task_tokens=8)
    data = Mixture(parts, weights={"arm": 1, "gantry": 1}, pad_dims=WIDTH)
    loader = DataLoader(data, batch_size=64, sampler=data.sampler(seed=0))

    policy = Policy(len(tokenizer), len(parts))
    optimizer = torch.optim.AdamW(policy.parameters(), 3e-3)
    for epoch in range(epochs):
        losses = []
        for batch in loader:
            is_real = batch["mask"][:, :, None] & batch["action_dim_mask"][:, None]
            loss = (policy(batch) - batch["action"]).square()[is_real].mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch:2}  loss {sum(losses) / len(losses):.4f}")

    # Each robot's own normalizer cuts the padding off, and restores its units.
    batch = data.batch([0, -1])
    for task, part, chunk in zip(batch["task"], batch["dataset_index"], policy(batch), strict=True):
        name = data.names[part]
        action = data.normalizers[name].unnormalize_action(chunk)[0]
        print(f"{name}, {task!r}:", [round(value, 2) for value in action.tolist()])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, *sys.argv[1:2])
