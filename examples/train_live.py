"""Trains a world model of Gymnasium's pendulum on episodes that another process is still playing.

pip install gymnasium
python examples/train_live.py
"""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from epistore.datasets import ContextDataset, ContextSpec, LiveSource


def play():
    with gym.make("Pendulum-v1") as env:
        while True:
            observations, actions, over = [env.reset()[0]], [], False
            while not over:
                actions.append(env.action_space.sample())
                observation, _, terminated, truncated, _ = env.step(actions[-1])
                observations.append(observation)
                over = terminated or truncated
            yield {"obs": np.stack(observations), "action": np.stack(actions)}


def main(steps=1000):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 3))
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    with LiveSource(play, capacity=20_000) as source:
        source.wait(episodes=5, timeout=60)
        data = ContextDataset(source, ContextSpec(1, 16), batch_size=32, max_batches=steps, seed=0)
        for step, batch in enumerate(data):
            obs = batch["obs"]
            predicted = obs[:, :-1] + model(torch.cat([obs, batch["actions"]], -1)[:, :-1])
            loss = (predicted - obs[:, 1:]).square().mean(-1)[batch["loss_mask"][:, 1:]].mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % 100 == 0 or step == steps - 1:
                print(f"step {step:4}  loss {loss.item():.4f}  episodes played {source.produced}")


if __name__ == "__main__":
    main()
