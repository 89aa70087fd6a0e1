import os

import gymnasium as gym
import minari
import numpy as np
from entry import main


class Camera(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        spaces = {"state": env.observation_space, "camera": gym.spaces.Box(0, 255, (48, 64, 3), np.uint8)}
        self.observation_space = gym.spaces.Dict(spaces)

    def observation(self, state):
        ramp = np.add.outer(np.arange(48), np.arange(64))[..., None]
        return {"state": state, "camera": (ramp + 50 * np.abs(state[:3]) % 100).astype(np.uint8)}


def write(folder, data_format):
    os.environ["MINARI_DATASETS_PATH"] = os.path.abspath(folder)  # noqa: PTH100
    env = minari.DataCollector(Camera(gym.make("CartPole-v1", max_episode_steps=15)), data_format=data_format)
    env.action_space.seed(0)
    for seed in range(12):
        env.reset(seed=seed)
        while not any(env.step(env.action_space.sample())[2:4]):
            pass
    env.create_dataset("pole-v0", algorithm_name="random")
    found = {}
    for number, episode in enumerate(minari.load_dataset("pole-v0").iterate_episodes()):
        arrays = {"action": episode.actions, "reward": episode.rewards, "done": episode.terminations}
        arrays |= {f"obs/{name}": values for name, values in episode.observations.items()}
        found |= {f"{number}:{name}": values for name, values in arrays.items()}
    return found


main(globals())
