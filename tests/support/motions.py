"""Episodes in which nothing is wrong, to plant one thing in."""

import numpy as np

from tests.support.recordings import smooth_frames


def sound_episodes(count=6, steps=100):
    """Smooth motion, with a gripper that snaps shut, an angle that wraps and a quaternion that flips."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(count):
        time = np.arange(steps + 1) / 20
        pos = np.sin(time[:, None] * rng.uniform(0.5, 1.5, 4) + rng.uniform(0, 6, 4))
        grip = np.where(time > rng.uniform(1, 4), 0.0, 0.04)[:, None] * [1, -1]
        turns = (time[:, None] * [2, 3] + rng.uniform(0, 6, 2)) % (2 * np.pi) - np.pi
        quat = np.stack([np.cos(time / 3), np.sin(time / 3 + 1)] * 2, 1) * np.sign(time - 2.01)[:, None]
        observed = {"pos": pos, "grip": grip, "turns": turns, "quat": quat}
        episodes.append(
            {f"obs/{name}": values[:-1].copy() for name, values in observed.items()}
            | {
                "next_obs/pos": pos[1:].copy(),
                "action": np.hstack([np.diff(pos, axis=0), np.sign(grip[1:, :1])]),
            }
            | {"timestamp": time[:-1], "reward": rng.random(steps), "obs/front": smooth_frames(rng, steps)}
        )
    return episodes
