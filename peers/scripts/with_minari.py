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


def leaves(path, tree):
    if not isinstance(tree, dict):
        return {path: tree}
    return {name: leaf for key, own in tree.items() for name, leaf in leaves(f"{path}/{key}", own).items()}


def read(folder, name):
    """The steps of all episodes, end to end."""
    os.environ["MINARI_DATASETS_PATH"] = os.path.abspath(folder)  # noqa: PTH100
    assert name in minari.list_local_datasets()
    dataset, episodes = minari.load_dataset(name), []
    for episode in dataset.iterate_episodes():
        assert dataset.spec.action_space.contains(episode.actions[0])
        arrays = {"action": episode.actions, "reward": episode.rewards}
        arrays |= {"terminated": episode.terminations, "truncated": episode.truncations}
        for path, values in leaves("obs", episode.observations).items():
            assert leaves("obs", dataset.observation_space.sample())[path].shape == values.shape[1:]
            arrays |= {path: values[:-1], f"next_{path}": values[1:]}
        episodes.append(arrays)
    found = {key: np.concatenate([arrays[key] for arrays in episodes]) for key in episodes[0]}
    assert dataset.total_steps == len(found["action"])
    attributes = dataset.storage.get_episode_metadata(dataset.episode_indices)
    return found | {"task": [own.get("task", "") for own in attributes]}


main(globals())
