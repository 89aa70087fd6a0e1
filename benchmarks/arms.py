"""Generated demonstrations of picking and placing, which vary as a person's do."""

import itertools

import numpy as np


def operator_path(rng, rate, goals):
    """Six joints and a gripper [steps, 7]: smooth reaches with hesitations and a slight drift of the hand."""
    goals = goals + rng.normal(0, 0.15, goals.shape)
    grips = [1, 1, 0, 0, 0, 1, 1]
    points = np.column_stack([goals[[0, 1, 1, 2, 3, 3, 4]], grips])
    parts = [np.tile(points[0], (round(rng.uniform(0, 0.3) * rate), 1))]
    for start, end in itertools.pairwise(points):
        seconds = rng.uniform(0.4, 0.8) if start[-1] != end[-1] else rng.uniform(1.2, 2.8)
        time = np.linspace(0, 1, round(seconds * rate))[:, None]
        parts.append(start + (end - start) * (10 * time**3 - 15 * time**4 + 6 * time**5))
        parts.append(np.tile(end, (round(rng.uniform(0, 0.3) * rate), 1)))
    path = np.concatenate(parts)
    time = np.arange(len(path))[:, None] / rate
    for _ in range(3):
        path[:, :6] += 0.002 * np.sin(2 * np.pi * time * rng.uniform(0.2, 1.5, 6) + rng.uniform(0, 7, 6))
    return path


def followed(targets, rate, delay):
    """Where servos with a time constant of `delay` seconds are at each step."""
    gain, states = 1 - np.exp(-1 / (rate * delay)), targets.copy()
    for step in range(1, len(states)):
        states[step] = states[step - 1] + gain * (targets[step - 1] - states[step - 1])
    return states


def demonstrations(count, rate, *, deltas=False, noise=0.0005, delay=0.05, seed=0):
    """With `deltas`, actions are clipped steps and a gripper of -1 or 1, as robomimic's are."""
    rng, episodes = np.random.default_rng(seed), []
    goals = rng.uniform(-1, 1, (5, 6))
    for _ in range(count):
        path = operator_path(rng, rate, goals)
        states = followed(path, rate, delay) + rng.normal(0, noise, path.shape)
        if deltas:
            steps = np.diff(path[:, :6], axis=0, prepend=path[:1, :6]) * rate / 2
            action = np.column_stack([steps.clip(-1, 1), np.where(path[:, 6] > 0.5, -1, 1)])
            episode = {"obs/pos": states[:, :3], "obs/angles": states[:, 3:6], "obs/gripper": states[:, 6:]}
        else:
            action, episode = path, {"obs/state": np.round(states * 652) / 652}  # 4,096 ticks a turn
        episodes.append(
            {name: rows.astype(np.float32) for name, rows in (episode | {"action": action}).items()}
        )
    return episodes
