"""Faults of varied size, to plant in a copy of an episode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Setup(NamedTuple):
    """What planting needs to know of a dataset.

    Attributes:
        rate: Steps in a second.
        state: The observed field that the action moves.
        joints: Its columns that the action moves, which are the action's too unless there are `deltas`.
        deltas: The action's columns that are zero at rest.
        gripper: The field and columns of each record of the gripper.
    """

    rate: float
    state: str
    joints: list
    deltas: Sequence = ()
    gripper: dict | None = None


class Planter:
    """Sizes are shares of the range that a column has over the dataset."""

    def __init__(self, episodes, setup, rng):
        self.setup, self.rng = setup, rng
        rows = {name: np.concatenate([e[name] for e in episodes]) for name in episodes[0]}
        self.ranges = {name: np.ptp(np.quantile(own, [0.01, 0.99], 0), 0) for name, own in rows.items()}
        # The noise that the sensors have anyway, as the median of second differences shows it
        self.noise = {name: np.median(np.abs(np.diff(own, 2, 0)), 0) / 1.65 for name, own in rows.items()}

    def _steps(self, least, most):
        return round(self.rng.uniform(least, most) * self.setup.rate)

    def _middle(self, episode):
        return int(len(episode["action"]) * self.rng.uniform(0.25, 0.75))

    def _size(self, least, most):
        return np.exp(self.rng.uniform(np.log(least), np.log(most)))

    def _either_side(self):
        if self.rng.random() < 0.5:
            return self.setup.state, self.setup.joints
        return "action", self.setup.deltas or self.setup.joints

    def lag(self, episode):
        """The action is 0.1 to 0.4 s early or late, and at least 2 steps."""
        shift = max(2, self._steps(0.1, 0.4)) * self.rng.choice([-1, 1])
        steps = np.arange(len(episode["action"]))
        episode["action"] = episode["action"][(steps + shift).clip(0, steps[-1])]

    def jitter(self, episode):
        """Noise of 1% to 5% in one joint or in all, throughout or for a third of the episode."""
        name, columns = self._either_side()
        if self.rng.random() < 0.3:
            columns = [self.rng.choice(columns)]
        noise = self.rng.normal(size=(len(episode[name]), len(columns))) * self._size(0.01, 0.05)
        if self.rng.random() < 0.3:
            noise[: len(noise) // 3] = noise[2 * len(noise) // 3 :] = 0
        episode[name][:, columns] += noise * self.ranges[name][columns]

    def spike(self, episode):
        """One value is off by 20% to 150%."""
        name, columns = self._either_side()
        column, size = self.rng.choice(columns), self._size(0.2, 1.5) * self.rng.choice([-1, 1])
        episode[name][self._middle(episode), column] += size * self.ranges[name][column]

    def field_jump(self, episode):
        """One joint is off by 15% to 60% from some step on."""
        name, column = self.setup.state, self.rng.choice(self.setup.joints)
        size = self._size(0.15, 0.6) * self.rng.choice([-1, 1])
        episode[name][self._middle(episode) :, column] += size * self.ranges[name][column]

    def stuck_joint(self, episode):
        """A joint's reading stays, from the start or from a step in the first half. Some keep noise."""
        name, column = self.setup.state, self.rng.choice(self.setup.joints)
        values = episode[name]
        start = 0 if self.rng.random() < 0.5 else int(len(values) * self.rng.uniform(0.1, 0.5))
        values[start:, column] = values[start, column]
        if self.rng.random() < 0.3:
            noise = self.rng.normal(0, 0.001, len(values) - start)
            values[start:, column] += noise * self.ranges[name][column]

    def unused_gripper(self, episode):
        for name, columns in self.setup.gripper.items():
            episode[name][:, columns] = episode[name][0, columns]

    def _wait(self, episode, step, count):
        """Half of the waits have sensor noise."""
        is_noisy = self.rng.random() < 0.5
        for name, values in episode.items():
            held = np.tile(values[step], (count, 1))
            if name == "action":
                held[:, list(self.setup.deltas)] = 0
            elif is_noisy:
                held += self.rng.normal(size=held.shape) * self.noise[name]
            episode[name] = np.concatenate([values[:step], held, values[step:]])

    def late_start(self, episode):
        """1 to 3 s."""
        self._wait(episode, 0, self._steps(1, 3))

    def pause(self, episode):
        """2 to 5 s."""
        self._wait(episode, self._middle(episode), self._steps(2, 5))

    def idle_end(self, episode):
        """1.5 to 4 s."""
        self._wait(episode, len(episode["action"]) - 1, self._steps(1.5, 4))
