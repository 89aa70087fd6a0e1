"""Trains a small policy that predicts chunks of actions, and uses it as a robot would.

python examples/train_policy.py demos.hdf5
"""

import sys
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

import epistore
from epistore.datasets import WindowDataset


def loss_of(policy, batch):
    errors = (policy(batch["obs"]) - batch["action"]).square().mean(-1)
    return errors[batch["mask"]].mean()  # repeated edge steps do not count


def main(source, folder, epochs=20):
    torch.manual_seed(0)
    store = Path(folder) / "demos.zarr"
    epistore.convert(source, store, val_ratio=0.2)
    train, valid = (WindowDataset(store, split=split, image_keys=[]) for split in ("train", "valid"))
    policy = nn.Sequential(
        nn.Flatten(-2),
        nn.Linear(train.obs_horizon * train.obs_dim, 256),
        nn.GELU(),
        nn.Linear(256, train.pred_horizon * train.act_dim),
        nn.Unflatten(-1, (train.pred_horizon, train.act_dim)),
    )
    optimizer = torch.optim.AdamW(policy.parameters(), 1e-3)
    for epoch in range(epochs):
        losses = []
        for batch in DataLoader(train, batch_size=64, shuffle=True):
            loss = loss_of(policy, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        with torch.no_grad():
            held_out = loss_of(policy, valid.batch(range(len(valid))))
        print(f"epoch {epoch:2}  loss {sum(losses) / len(losses):.4f}  valid {held_out:.4f}")

    # At deployment only the normalizer's state is needed, and the order of the observations.
    normalizer = epistore.Normalizer.from_state_dict(train.normalizer.state_dict())
    raw = WindowDataset(store, split="valid", image_keys=[], normalize=None)[0]["obs"]
    action = normalizer.unnormalize_action(policy(normalizer.normalize_obs(raw)))[train.obs_horizon - 1]
    print("next action:", [round(value, 3) for value in action.tolist()])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], scratch)
