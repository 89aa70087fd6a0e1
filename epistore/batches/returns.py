"""Return-conditioned windows, for Decision Transformers."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, Unpack

import numpy as np

from epistore.batches.base import Item, StoreArgument, StoreBatches
from epistore.batches.keys.options import StepOptions
from epistore.batches.vectors.gather import WholeNumbers, filled_up, padded, take_plain
from epistore.batches.vectors.vector import Vector
from epistore.prep.returns import episode_returns, top_episodes
from epistore.prep.sampling.windows import WindowIndex, slot_rows
from epistore.prep.scaling import Scaling
from epistore.schemas.episodes import TRUNCATED, UNFINISHED
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Array, Ints, short_name
from epistore.schemas.windows import WindowSpec, whole_number

_STYLES = ("shifted", "paper")
_PAPER_EPS, _PAPER_ACTION_PAD, _PAPER_DONE_PAD = 1e-6, -10, 2


class Returns(StoreBatches):
    """Return-conditioned windows as NumPy arrays, for Decision Transformers.

    There is one item for each step t, over the K = `seq_len` steps of its episode from t on. Values are
    float32, but for `timesteps` int64 [K] and `mask` bool [K]. Cameras come as `images`, padded with zeros.

    The default style pads with zeros on the right and normalizes nothing. It has `observations` [K, D],
    `actions` [K, A], which are each step's previous one, `target_actions` [K, A] and `returns_to_go` [K, 1].

    The paper's style (Chen et al., 2021) pads on the left. It has normalized `states` [K, D], `actions`
    [K, A], `rewards` [K, 1], `dones` int64 [K] and scaled `returns_to_go` [K + 1, 1].

    Attributes:
        episodes: The numbers of the episodes in use.
        obs_keys: The observations, in the order in which they are joined.
        image_keys: The cameras.
        obs_dim: D, the width of the joined observations.
        act_dim: A, the width of an action.
        state_mean: In the paper's style, what is subtracted from the states.
        state_std: In the paper's style, what they are then divided by.

    Example:
        >>> data = Returns("steps.zarr", seq_len=20)
        >>> data.batch([0, 1, 2])["returns_to_go"].shape
        (3, 20, 1)
    """

    _obs_vectors = ("observations", "states")
    _action_vectors = ("actions", "target_actions")

    def __init__(
        self,
        store: StoreArgument,
        seq_len: int = 32,
        *,
        style: Literal["shifted", "paper"] = "shifted",
        split: str | None = None,
        obs_keys: Sequence[str] | None = None,
        image_keys: Sequence[str] | None = None,
        delayed_reward: bool = False,
        top_share: float = 1.0,
        scale: float | None = None,
        max_ep_len: int | None = None,
        stats: str = "default",
        verify: bool = False,
        **options: Unpack[StepOptions],
    ) -> None:
        """Opens a store that has rewards. Returns are discounted by the gamma of its conversion.

        Args:
            store: A store's path or URL, or an open store.
            seq_len: Steps in an item.
            style: "shifted", or "paper" for the batches of Chen et al. (2021).
            split: A split's name, such as "train". None is all episodes.
            obs_keys: The observations to join, without `obs/`. By default the store's.
            image_keys: The cameras to read. None is all of them, and `[]` is none.
            delayed_reward: Moves each episode's total reward to its last step.
            top_share: Keeps the episodes with the best returns, up to this share of all steps.
            scale: In the paper's style, what returns are divided by. The default is 1000.
            max_ep_len: In the paper's style, timesteps stop at one less than this. The default is 1000.
            stats: In the paper's style, the name of the saved statistics that normalize the states.
            verify: Checks each file's checksum when it is first used, as in `epistore.open`.
            **options: `task`, `tokenizer`, `max_task_tokens`, `ids`, `pad_dims`, `discrete` and `transform`,
                which `epistore.batches.StepOptions` describes.
        """
        super().__init__(store, split, verify)
        fields = self.store.fields
        if style not in _STYLES:
            raise unknown_name("style", str(style), _STYLES)
        if style != "paper" and (scale, max_ep_len) != (None, None):
            raise UsageError("scale and max_ep_len belong to the paper's batches.", "Add style='paper'.")
        if "rtg" not in fields or "reward" not in fields or fields["reward"].shape:
            remedy = "Convert with --map KEY=reward, or use WindowDataset, which needs none."
            raise UsageError("the store has no reward of one number a step.", remedy, file=self.store.path)
        self.seq_len = whole_number("seq_len", seq_len)
        self.style = style
        self.delayed_reward = delayed_reward
        self.scale = 1000.0 if scale is None else _positive("scale", scale, math.inf)
        self.max_ep_len = 1000 if max_ep_len is None else whole_number("max_ep_len", max_ep_len)

        self._choose_fields(obs_keys, image_keys)
        observed = self._observed
        self._actions: Vector | WholeNumbers = Vector(self.store, [self._action()])
        if options.get("discrete"):
            self._actions = WholeNumbers(self.store, self._action())
        self._rtg = Vector(self.store, [fields["rtg"]])
        self._obs = Vector(self.store, observed)
        if style == "paper":
            fitted = self.store.stats(stats)
            self.state_mean = Scaling.join([Scaling.fit(f, fitted, "zscore") for f in observed]).center
            self.state_std = np.concatenate([[], *(fitted[f.name].std for f in observed)]) + _PAPER_EPS
            self._obs = Vector(self.store, observed, Scaling(self.state_mean, self.state_std))

        ends, self.episodes = self.store.episode_ends, self.store.split(split)
        if _positive("top_share", top_share, 1) < 1 or delayed_reward:
            self._totals = episode_returns(self.store.column("reward").slice, ends)
        if top_share < 1:
            lengths = self.store.episodes.lengths[self.episodes]
            self.episodes = self.episodes[top_episodes(self._totals[self.episodes], lengths, top_share)]
        self._index = WindowIndex(ends, WindowSpec(self.seq_len, 0, self.seq_len - 1), self.episodes)
        self._offsets, self._all_real = np.arange(self.seq_len), np.ones(self.seq_len, bool)
        self._take_options(**options)

    def _gather(self, indices: Ints) -> Item:
        origin, first, last, place = self._index.locate(indices)
        gather = self._paper if self.style == "paper" else self._shifted
        batch, rows = gather(origin, first, last, self.episodes[place])
        if self._cameras:
            padding = np.flatnonzero(~batch["mask"])
            images = {short_name(f.name): take_plain(self.store.column, f, rows) for f in self._cameras}
            batch["images"] = {name: padded(frames, padding, 0) for name, frames in images.items()}
        return batch

    def _item(self, index: int) -> Item | None:
        if self.style == "paper" or self.delayed_reward:
            return None
        obs, actions, returns = self._obs.prepared(), self._actions.prepared(), self._rtg.prepared()
        if obs is None or actions is None or returns is None:
            return None
        origin, first, last, _ = self._index.locate_one(index)
        stop = min(origin + self.seq_len, last + 1)
        item = {
            "observations": obs[origin:stop].copy(),
            "actions": actions[max(origin - 1, first) : stop - 1].copy(),
            "target_actions": actions[origin:stop].copy(),
            "returns_to_go": returns[origin:stop].copy(),
            "timesteps": np.arange(origin - first, stop - first),
            "mask": self._all_real[: stop - origin].copy(),
        }
        if origin == first:  # no action came before
            item["actions"] = np.concatenate([np.zeros_like(actions[:1]), item["actions"]])
        if stop - origin < self.seq_len:
            return {key: filled_up(values, self.seq_len) for key, values in item.items()}
        return item

    def _shifted(self, origin: Ints, first: Ints, last: Ints, episodes: Ints) -> tuple[Item, Ints]:
        # Rows run on past the episode's end, so that each window is one copy. Padding then covers them.
        steps = self.store.steps
        rows = origin[:, None] + self._offsets
        mask = rows <= last[:, None]
        timesteps = rows - first[:, None]
        if len(origin) and origin.max() + self.seq_len > steps:
            np.minimum(rows, steps - 1, out=rows)
        targets = self._actions.take(rows)
        previous = np.empty_like(targets)
        previous[:, 1:] = targets[:, :-1]
        previous[:, :1] = self._actions.take(np.maximum(origin - 1, first)[:, None])
        previous[origin == first, 0] = 0
        if self.delayed_reward:
            inside = np.minimum(rows, last[:, None])
            returns = self._returns(inside, last, episodes).astype(np.float32)[..., None]
        else:
            returns = self._rtg.take(rows)
        values = {
            "observations": self._obs.take(rows),
            "actions": previous,
            "target_actions": targets,
            "returns_to_go": returns,
            "timesteps": timesteps,
        }
        padding = np.flatnonzero(~mask)
        return {key: padded(value, padding, 0) for key, value in values.items()} | {"mask": mask}, rows

    def _paper(self, origin: Ints, first: Ints, last: Ints, episodes: Ints) -> tuple[Item, Ints]:
        start = np.minimum(origin, last + 1 - self.seq_len)  # a short window is pushed to the right
        rows, mask = slot_rows(start, origin, last, self._offsets)
        padding = np.flatnonzero(~mask)
        column, fields = self.store.column, self.store.fields
        longer, real = slot_rows(start, origin, last, np.arange(self.seq_len + 1))
        is_last = rows == last[:, None]
        if self.delayed_reward:
            rewards = np.where(is_last, self._totals[episodes, None], 0)
        else:
            rewards = column("reward").take_windows(rows)
        if "done" in fields and not fields["done"].shape:
            dones = column("done").take_windows(rows) > 0.5
        else:
            dones = is_last & ~np.isin(self.store.episodes.endings[episodes, None], (TRUNCATED, UNFINISHED))
        returns = np.where(real, self._returns(longer, last, episodes) / self.scale, 0)
        states = self._obs.take(rows)
        return {
            "states": padded(states, padding, -self.state_mean / self.state_std),
            "actions": padded(self._actions.take(rows), padding, _PAPER_ACTION_PAD),
            "rewards": padded(rewards.astype(np.float32)[..., None], padding, 0),
            "dones": padded(dones.astype(np.int64), padding, _PAPER_DONE_PAD),
            "returns_to_go": returns.astype(np.float32)[..., None],
            "timesteps": padded(np.minimum(rows - first[:, None], self.max_ep_len - 1), padding, 0),
            "mask": mask,
        }, rows

    def _returns(self, rows: Ints, last: Ints, episodes: Ints) -> Array:
        if not self.delayed_reward:
            return self.store.column("rtg").take_windows(rows)
        discounts = self.store.manifest.recipe.gamma ** (last[:, None] - rows)
        return np.asarray(self._totals[episodes, None] * discounts)


def _positive(name: str, value: Any, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        bounds = "above 0" if most == math.inf else f"above 0 and at most {most}"
        raise UsageError(f"{name} must be {bounds}, but is {value!r}.")
    return float(value)
