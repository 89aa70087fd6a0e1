"""The raw recording that the tutorial cleans: a lab's own layout, with the faults of a real session."""

from pathlib import Path

import numpy as np

from epistore.converters.containers.arrays.hdf5_writing import new_file
from epistore.jobs.demo.reach import play
from epistore.schemas.fields import Array

_EPISODES = 40
_WAIT = 40


def write_teleop(path: Path) -> None:
    rng = np.random.default_rng(9)
    episodes = [_recorded(play(rng)) for _ in range(_EPISODES)]
    episodes[5] = episodes[4]  # saved twice
    episodes[7]["joystick"][2, 0] = np.nan
    episodes[9]["camera"][:] = 0
    episodes[11] = _after_a_wait(episodes[11])
    with new_file(path) as file:
        for number, episode in enumerate(episodes):
            for name, values in episode.items():
                file.create_dataset(f"take_{number}/{name}", data=values, compression="lzf")


def _recorded(episode: dict[str, Array]) -> dict[str, Array]:
    seen = {name: episode[name][:-1] for name in ("hand", "cube", "camera")}
    return seen | {"joystick": episode["action"]}


def _after_a_wait(episode: dict[str, Array]) -> dict[str, Array]:
    waited = {name: np.concatenate([rows[:1].repeat(_WAIT, 0), rows]) for name, rows in episode.items()}
    waited["joystick"][:_WAIT] = (0, 0, -1)
    return waited
