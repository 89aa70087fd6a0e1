"""Transitions, for offline reinforcement learning."""

import math
import warnings
from bisect import bisect_left
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, Unpack

import numpy as np

from epistore.batches.base import Item, StoreArgument, StoreBatches
from epistore.batches.keys.discrete import check_action_scaling, sparing_actions
from epistore.batches.keys.frames import Frames
from epistore.batches.keys.options import StepOptions
from epistore.batches.matching import (
    HasState,
    as_normalizer,
    check_chunking,
    check_episodes,
    check_widths,
    find_stats,
)
from epistore.batches.vectors.gather import WholeNumbers
from epistore.batches.vectors.vector import Vector
from epistore.converters.assembly.ends.terminals import have_final, terminal_rows
from epistore.prep.normalizer import Normalize, Normalizer
from epistore.prep.sampling.shuffling import drawn
from epistore.prep.sampling.windows import WindowIndex
from epistore.schemas.chunking import ActionChunks
from epistore.schemas.errors import EpistoreWarning, UsageError, unknown_name
from epistore.schemas.fields import Array, Ints
from epistore.schemas.robot import stated_rate
from epistore.schemas.windows import WindowSpec, whole_number
from epistore.schemas.wording import counted

_GOALS = ("last", "future")
_ONE_STEP = WindowSpec(1, 0, 0)


class Transitions(StoreBatches):
    """Transitions as NumPy arrays, for offline reinforcement learning.

    The item at step t spans m steps: `n_step`, or fewer if the episode ends or a step terminates first. It
    has `obs` and `next_obs` float32 [D], `action` [A], float32 `reward` and `discount`, and bool `terminated`
    and `truncated`. Cameras come as `images` and `next_images`. `reward` is the span's discounted sum, and
    `discount` is gamma ** m, or 0 where it terminates. So a target is `reward + discount * value(next_obs)`.

    Without a final observation, a terminated episode keeps its last step, whose `next_obs` repeats `obs`.
    Any other episode then ends one step earlier.

    Attributes:
        episodes: The numbers of the episodes in use.
        shortened: Those of them that end one step earlier.
        obs_keys: The observations, in the order in which they are joined.
        image_keys: The cameras.
        obs_dim: D, the width of the joined observations.
        act_dim: A, the width of an action.

    Example:
        >>> data = Transitions("reach.zarr", n_step=3, frame_stack=2)
        >>> data.batch([0, 1, 2, 3])["next_obs"].shape == (4, 2, data.obs_dim)
        True
    """

    def __init__(
        self,
        store: StoreArgument,
        n_step: int = 1,
        gamma: float = 0.99,
        frame_stack: int = 1,
        reward_scale: float = 1,
        reward_shift: float = 0,
        goals: Literal["last", "future"] | None = None,
        *,
        seed: int = 0,
        split: str | None = None,
        obs_keys: Sequence[str] | None = None,
        image_keys: Sequence[str] | None = None,
        normalize: Normalize = None,
        normalizer: HasState | None = None,
        stats: str = "default",
        verify: bool = False,
        **options: Unpack[StepOptions],
    ) -> None:
        """Opens the store and numbers its transitions. A warning counts the episodes that end earlier.

        Args:
            store: A store's path or URL, or an open store.
            n_step: The most steps that an item spans.
            gamma: The discount of one step, from 0 to 1.
            frame_stack: Above 1, every observation gains a first axis of this many steps, the newest last.
            reward_scale: What each step's reward is multiplied by.
            reward_shift: What is then added to it, before the rewards are summed.
            goals: Adds `goal_obs` and `goal_images`: the episode's "last" observation, or a "future" one
                that is drawn evenly from those after t. With goals, a store needs no rewards.
            seed: With the item's index, it decides which future goal is drawn.
            split: A split's name, such as "train". None is all episodes.
            obs_keys: The observations to join, without `obs/`. By default the normalizer's, or the store's.
            image_keys: The cameras to read. None is all of them, and `[]` is none.
            normalize: None, "minmax", "zscore" or "quantile"; or a dict of those by field, in which "obs"
                stands for every observation.
            normalizer: One to use as it is, in place of `normalize` and `stats`.
            stats: The name of statistics saved in the store. The default ones are the training split's.
            verify: Checks each file's checksum when it is first used, as in `epistore.open`.
            **options: Those of `epistore.batches.StepOptions`, such as `task` and `transform`. `discrete` is
                on by default for integer actions.
        """
        super().__init__(store, split, verify)
        self.n_step = whole_number("n_step", n_step)
        self.gamma = _number("gamma", gamma)
        if not 0 <= self.gamma <= 1:
            raise UsageError(f"gamma must be from 0 to 1, but is {gamma!r}.")
        self.frame_stack = whole_number("frame_stack", frame_stack)
        self.reward_scale = _number("reward_scale", reward_scale)
        self.reward_shift = _number("reward_shift", reward_shift)
        if goals is not None and (not isinstance(goals, str) or goals not in _GOALS):
            raise unknown_name("kind of goals", str(goals), _GOALS)
        self.goals, self.seed = goals, whole_number("seed", seed, 0)

        if normalizer is not None:
            normalizer = as_normalizer(normalizer)
            obs_keys = normalizer.obs_keys if obs_keys is None else obs_keys
        self._choose_fields(obs_keys, image_keys)
        self._check_rewards()
        self._place_items(self.store.split(split))
        self._is_discrete = options.get("discrete", self._action().numpy_dtype.kind in "iu")
        self._take_options(**options)
        if normalizer is None:
            modes = sparing_actions(normalize) if self._is_discrete else normalize
            fitted = find_stats(self.store, stats, self.episodes, ActionChunks(_ONE_STEP), modes)
            normalizer = Normalizer.fit(self.store.fields, fitted, self.obs_keys, modes)
            normalizer.robot = normalizer.robot.with_sensors(stated_rate(self.store.metadata), self._cameras)
        else:
            check_episodes(self.store, normalizer, self.episodes)
        self.normalizer = normalizer
        if len(self.shortened):
            message = (
                f"The last step of {counted(len(self.shortened), 'episode')} gives no transition: it does "
                "not terminate, and no observation follows it. See the dataset's shortened."
            )
            warnings.warn(message, EpistoreWarning, stacklevel=2)

    @property
    def normalizer(self) -> Normalizer:
        """What maps this dataset's observations and actions. Assigning another takes effect at once."""
        return self._normalizer

    @normalizer.setter
    def normalizer(self, given: HasState) -> None:
        normalizer = as_normalizer(given)
        action, store = self._action(), self.store
        check_widths(normalizer, self.obs_keys, self.obs_dim, self.act_dim)
        check_chunking(normalizer.chunking, ActionChunks(_ONE_STEP))
        check_action_scaling(action, normalizer.action, self._is_discrete)
        self._normalizer = normalizer.padded(self._pad_dims)
        self._frames = Frames(store, self._observed, self._cameras, normalizer.obs, self.frame_stack)
        self._actions: Vector | WholeNumbers = Vector(store, [action], normalizer.action)
        if self._is_discrete:
            self._actions = WholeNumbers(store, action)

    def __repr__(self) -> str:
        counts = f"transitions={len(self)}, shortened={len(self.shortened)}"
        return f"{type(self).__name__}({str(self.store.path)!r}, split={self.split!r}, {counts})"

    def _check_rewards(self) -> None:
        reward = self.store.fields.get("reward")
        self._has_rewards = reward is not None and reward.kind == "array" and reward.width == 1
        if not self._has_rewards and self.goals is None:
            remedy = "Convert with --map KEY=reward, or pass goals='future' for items with no reward."
            raise UsageError("the store has no reward of one number a step.", remedy, file=self.store.path)
        self._rewards = Vector(self.store, [self.store.fields["reward"]] if self._has_rewards else [])

    def _place_items(self, episodes: Ints) -> None:
        table, terminals = self.store.episodes, terminal_rows(self.store)
        starts, ends = table.starts[episodes], table.ends[episodes]
        lacks_final = ~have_final(self.store, self._observed + self._cameras)[episodes] & (ends > starts)
        terminates = np.isin(ends - 1, terminals)
        is_shortened = lacks_final & ~terminates
        self.episodes, self.shortened = episodes, episodes[is_shortened]
        self._index = WindowIndex.of_spans(starts, ends - is_shortened, _ONE_STEP)
        self._index.episodes = episodes
        self._blind_rows = np.where(lacks_final & terminates, ends - 1, -1)  # no observation follows these
        self._terminals = np.append(terminals, self.store.steps)  # so that every row finds one
        longest_span = min(self.n_step, int(table.lengths.max(initial=1)))
        self._offsets = np.arange(longest_span)
        self._powers = self.gamma ** np.arange(longest_span + 1)

    def _gather(self, indices: Ints) -> Item:
        rows, first, last, place = self._index.locate(indices)
        terminal = self._terminals.take(self._terminals.searchsorted(rows))
        end = np.minimum(np.minimum(rows + self._offsets[-1], last), terminal)  # the span's last step
        terminated, blind = end == terminal, self._blind_rows.take(place)

        batch = self._named("", self._frames.at(rows, first))
        batch["action"] = self._actions.take(rows[:, None])[:, 0]
        batch |= self._named("next_", self._frames.after(end, first, end == blind))
        if self._has_rewards:
            batch["reward"] = self._summed_rewards(rows, end).astype(np.float32)
        batch["discount"] = np.where(terminated, 0, self._powers.take(end - rows + 1)).astype(np.float32)
        batch["terminated"] = terminated
        batch["truncated"] = (end == last) & ~terminated
        if self.goals:
            before_goal = last if self.goals == "last" else rows + drawn(indices, last - rows + 1, self.seed)
            batch |= self._named("goal_", self._frames.after(before_goal, first, before_goal == blind))
        return batch

    def _item(self, index: int) -> Item | None:
        if self.goals or self.frame_stack > 1:
            return None
        obs, following = self._frames.current.prepared(), self._frames.following.prepared()
        actions = self._actions.prepared()
        if obs is None or following is None or actions is None:
            return None
        row, _, last, place = self._index.locate_one(index)
        terminal = self._terminals.item(bisect_left(self._terminals.data, row))
        end = min(row + len(self._offsets) - 1, last, terminal)
        terminated, is_blind = end == terminal, end == self._blind_rows.item(place)
        return {
            "obs": obs[row].copy(),
            "action": actions[row].copy(),
            "next_obs": (obs if is_blind else following)[end].copy(),
            "reward": self._summed_reward(row, end),
            "discount": np.array(0 if terminated else self._powers.item(end - row + 1), np.float32),
            "terminated": np.array(terminated),
            "truncated": np.array(end == last and not terminated),
        }

    def _summed_reward(self, row: int, end: int) -> Array:
        is_as_stored = row == end and self.reward_scale == 1 and self.reward_shift == 0
        if is_as_stored and (stored := self._rewards.prepared()) is not None:
            return stored[row, 0, ...].copy()
        rewards = self.store.column("reward").take(np.arange(row, end + 1))
        total = 0.0
        for step in range(len(rewards)):
            total += (rewards.item(step) * self.reward_scale + self.reward_shift) * self._powers.item(step)
        return np.array(total, np.float32)

    def _summed_rewards(self, rows: Ints, end: Ints) -> Array:
        span = rows[:, None] + self._offsets
        rewards = self.store.column("reward").take(np.minimum(span, end[:, None])).reshape(span.shape)
        shaped = rewards.astype(np.float64) * self.reward_scale + self.reward_shift
        shaped[span > end[:, None]] = 0
        return np.asarray((shaped * self._powers[:-1]).cumsum(1)[:, -1])  # in order, as for one item

    def _named(self, prefix: str, stacks: list[Array]) -> Item:
        vector, *cameras = stacks if self.frame_stack > 1 else [stack[:, 0] for stack in stacks]
        named: Item = {f"{prefix}obs": vector}
        if cameras:
            named[f"{prefix}images"] = dict(zip(self.image_keys, cameras, strict=True))
        return named


def _number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise UsageError(f"{name} must be a finite number, but is {value!r:.80}.")
    return float(value)
