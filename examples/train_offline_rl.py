"""Trains an agent with implicit Q-learning (Kostrikov et al., 2021) on a log with continuous actions.

python examples/train_offline_rl.py maze2d-umaze.hdf5
"""

import copy
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

import epistore
from epistore.datasets import TransitionDataset

EXPECTILE, SHARPNESS = 0.7, 3.0


def network(inputs, outputs, width=64):
    layers = nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(*layers, nn.Linear(width, outputs))


class Agent(nn.Module):
    def __init__(self, data):
        super().__init__()
        self.policy = network(data.obs_dim, data.act_dim)
        self.value = network(data.obs_dim, 1)
        self.critic = network(data.obs_dim + data.act_dim, 1)
        self.slow_critic = copy.deepcopy(self.critic).requires_grad_(False)

    def forward(self, batch):
        """The sum of the losses of the critic, the value and the policy."""
        pair = torch.cat([batch["obs"], batch["action"]], 1)
        target = batch["reward"] + batch["discount"] * self.value(batch["next_obs"])[:, 0].detach()
        critic_loss = (self.critic(pair)[:, 0] - target).square()
        advantage = (self.slow_critic(pair) - self.value(batch["obs"]))[:, 0]
        value_loss = torch.where(advantage > 0, EXPECTILE, 1 - EXPECTILE) * advantage.square()
        weight = (SHARPNESS * advantage.detach()).exp().clamp(max=100)
        policy_loss = weight * (self.policy(batch["obs"]) - batch["action"]).square().mean(1)
        return (critic_loss + value_loss + policy_loss).mean()

    def follow_critic(self):
        for slow, fast in zip(self.slow_critic.parameters(), self.critic.parameters(), strict=True):
            slow.lerp_(fast.detach(), 0.02)


def main(source, folder, epochs=20):
    torch.manual_seed(0)
    epistore.convert(source, Path(folder) / "steps.zarr", windows=False)
    data = TransitionDataset(Path(folder) / "steps.zarr", n_step=3, normalize="zscore")
    agent = Agent(data)
    optimizer = torch.optim.Adam(agent.parameters(), 1e-3)
    for epoch in range(epochs):
        losses = []
        for batch in DataLoader(data, batch_size=256, shuffle=True):
            loss = agent(batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            agent.follow_critic()
            losses.append(loss.item())
        print(f"epoch {epoch:2}  loss {sum(losses) / len(losses):.4f}")
    return agent.policy, data.normalizer


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], scratch)
