"""Trains a tiny Decision Transformer on a step log.

python examples/train_decision_transformer.py expert_data_Hopper-v4.pkl
"""

import sys
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

import epistore
from epistore.datasets import ReturnDataset


class DecisionTransformer(nn.Module):
    """Reads (return, state, action) for each step, and predicts the action from what precedes it."""

    def __init__(self, data, width=48):
        super().__init__()
        self.embed = nn.ModuleList(nn.Linear(size, width) for size in (1, data.obs_dim, data.act_dim))
        self.time = nn.Embedding(data.max_ep_len, width).apply(lambda layer: nn.init.zeros_(layer.weight))
        self.layer = nn.TransformerEncoderLayer(width, 1, 2 * width, dropout=0, batch_first=True)
        self.head = nn.Linear(width, data.act_dim)

    def forward(self, batch):
        inputs = batch["returns_to_go"][:, :-1], batch["states"], batch["actions"]
        tokens = torch.stack([embed(x) for embed, x in zip(self.embed, inputs, strict=True)], 2)
        tokens = (tokens + self.time(batch["timesteps"])[:, :, None]).flatten(1, 2)
        place, real = torch.arange(tokens.shape[1]), batch["mask"].repeat_interleave(3, 1)
        sees = ((place[:, None] > place) & real[:, None]) | (place[:, None] == place)
        return self.head(self.layer(tokens, ~sees)[:, 1::3])


def main(source, folder, epochs=10):
    torch.manual_seed(0)
    epistore.convert(source, Path(folder) / "steps.zarr", windows=False)
    data = ReturnDataset(Path(folder) / "steps.zarr", seq_len=10, style="paper", scale=1000)
    model = DecisionTransformer(data)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3)
    for epoch in range(epochs):
        losses = []
        for batch in DataLoader(data, batch_size=64, shuffle=True):
            loss = (model(batch) - batch["actions"])[batch["mask"]].square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch:2}  loss {sum(losses) / len(losses):.4f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], scratch)
