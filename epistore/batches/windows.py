"""Demonstration windows, in Diffusion Policy's convention or robomimic's."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Self, Unpack

import numpy as np

from epistore.batches.base import Item, StoreArgument, StoreBatches
from epistore.batches.keys.discrete import check_action_scaling, sparing_actions
from epistore.batches.keys.observations import Observer
from epistore.batches.keys.options import Hdf5Options, StepOptions, WindowOptions
from epistore.batches.keys.slots import check_has_next, checked_extras, slot_counts
from epistore.batches.matching import (
    HasState,
    as_normalizer,
    check_chunking,
    check_episodes,
    check_widths,
    find_stats,
    stats_of_all_episodes,
)
from epistore.batches.sources import as_store
from epistore.batches.vectors.gather import WholeNumbers, clipped, take_plain
from epistore.batches.vectors.vector import Vector
from epistore.prep.actions.deltas import delta_keys, name_mismatch, to_deltas
from epistore.prep.normalizer import Normalize, Normalizer
from epistore.prep.observations import find_field
from epistore.prep.sampling.windows import WindowIndex, slot_rows
from epistore.schemas.chunking import ActionChunks, Dimensions, dimensions
from epistore.schemas.errors import EpistoreWarning, UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.robot import stated_rate
from epistore.schemas.stats import Stats
from epistore.schemas.windows import WindowSpec, whole_number
from epistore.store.reader import Store


class Windows(StoreBatches):
    """Demonstration windows as NumPy arrays, in Diffusion Policy's convention.

    A window has `pred_horizon` slots and never leaves its episode: a slot outside it repeats the first or
    last step. An item has `obs` float32 [obs_horizon, D], `action` float32 [pred_horizon, A], `mask` bool
    [pred_horizon], which is true on real steps, and with cameras `images` {name: [obs_horizon, H, W, C]}.

    Attributes:
        obs_keys: The observations, in the order in which they are joined. A robot must use the same order.
        image_keys: The cameras.
        obs_dim: D, the width of the joined observations.
        act_dim: A, the width of an action.

    Example:
        >>> data = Windows("reach.zarr", pred_horizon=16, obs_horizon=2, split="train")
        >>> batch = data.batch(np.random.default_rng(0).integers(len(data), size=64))
    """

    _history: int | None = None
    _discrete: WholeNumbers | None = None

    def __init__(
        self,
        store: StoreArgument,
        pred_horizon: int | None = None,
        obs_horizon: int | None = None,
        action_horizon: int | None = None,
        *,
        split: str | None = None,
        obs_keys: Sequence[str] | None = None,
        image_keys: Sequence[str] | None = None,
        normalize: Normalize = "minmax",
        normalizer: HasState | None = None,
        stats: str | Stats = "default",
        pad_before: int | None = None,
        pad_after: int | None = None,
        dict_obs: bool = False,
        extra_keys: Sequence[str] = (),
        horizons: Mapping[str, int] | None = None,
        next_obs: bool = False,
        goal_obs: bool = False,
        delta: Dimensions = None,
        state_keys: Sequence[str] | None = None,
        verify: bool = False,
        history: int | None = None,
        **options: Unpack[StepOptions],
    ) -> None:
        """Opens the store and numbers its windows. Episodes that give none raise a warning.

        Args:
            store: A store, open or as a path or URL, or any other source, which is converted once.
            pred_horizon: Slots in a window. The default is the conversion's, usually 16.
            obs_horizon: How many of the first slots have observations. The conversion's, usually 2.
            action_horizon: How many actions are carried out. The conversion's, usually 8.
            split: A split's name, such as "train". None is all episodes.
            obs_keys: The observations to join, without `obs/`. By default the normalizer's, or the store's.
            image_keys: The cameras to read. None is all of them, and `[]` is none.
            normalize: "minmax", "zscore", "quantile" or None; or a dict of those by field, in which "obs"
                stands for every observation.
            normalizer: One to use as it is, in place of `normalize` and `stats`. It may be any object whose
                `state_dict()` has `obs_min`, `obs_max`, `act_min`, `act_max` and `eps`.
            stats: Statistics, or their name in the store. The default ones are the training split's.
            pad_before: Slots that may lie before an episode, in place of `obs_horizon - 1`.
            pad_after: Slots that may lie after an episode, in place of `action_horizon - 1`.
            dict_obs: Gives `obs` as a dict by name, cameras included.
            extra_keys: Other fields to give, such as "reward", over all slots and not normalized.
            horizons: The number of slots for single fields, such as `{"camera": 1}`.
            next_obs: Adds `next_obs` and `next_images`, which follow each observed slot.
            goal_obs: Adds `goal_obs` and `goal_images`, which follow the episode's last step.
            delta: The action's dimensions to give relative to the state in the last observed slot: "all",
                text such as "0-5,7-12", or numbers.
            state_keys: The fields that make up that state. By default `state` or `qpos`.
            verify: Checks each file's checksum when it is first used, as in `epistore.open`.
            history: Observes this many steps up to a window's first slot, as `chunks` does.
            **options: `task`, `tokenizer`, `max_task_tokens`, `ids`, `pad_dims`, `discrete` and `transform`,
                which `epistore.batches.StepOptions` describes.
        """
        super().__init__(store, split, verify)
        fields, recipe = self.store.fields, self.store.manifest.recipe
        self.pred_horizon = recipe.pred_horizon if pred_horizon is None else pred_horizon
        self.obs_horizon = recipe.obs_horizon if obs_horizon is None else obs_horizon
        self.action_horizon = recipe.action_horizon if action_horizon is None else action_horizon
        spec = WindowSpec.from_horizons(self.pred_horizon, self.obs_horizon, self.action_horizon)
        before = spec.pad_before if pad_before is None else whole_number("pad_before", pad_before, None)
        after = spec.pad_after if pad_after is None else whole_number("pad_after", pad_after, None)
        self.spec = WindowSpec.padded(spec.length, before, after)
        self._index = WindowIndex(self.store.episode_ends, self.spec, self.store.split(split))
        self._offsets, self._all_real = np.arange(spec.length), np.ones(spec.length, bool)
        self._now = self.obs_horizon - 1
        if history is not None:
            if self._now:
                raise UsageError("history takes the place of obs_horizon.", "Use the constructor `chunks`.")
            self._history = self.obs_horizon = whole_number("history", history)

        if normalizer is not None:
            normalizer = as_normalizer(normalizer)
            obs_keys = normalizer.obs_keys if obs_keys is None else obs_keys
        self._choose_fields(obs_keys, image_keys)
        self._extras = checked_extras(fields, extra_keys, self._observed + self._cameras)
        self._dict_obs, self._next_obs, self._goal_obs = dict_obs, next_obs, goal_obs
        self._slots = self._find_slots(horizons or {})

        relative = dimensions("delta", delta, self.act_dim)
        states = delta_keys(fields, state_keys, relative, "state_keys")
        self.chunking = ActionChunks(self.spec, self._now, relative, states)
        for warning in name_mismatch(fields, self.chunking):
            warnings.warn(warning, EpistoreWarning, stacklevel=2)
        self._states = [find_field(fields, key).name for key in self.chunking.state_keys]
        if options.get("discrete"):
            if relative:
                raise UsageError("discrete actions have no deltas.", "Leave out delta or discrete.")
            self._discrete = WholeNumbers(self.store, self._action())
            normalize = sparing_actions(normalize)
        if normalizer is None:
            fitted = find_stats(self.store, stats, self._index.episodes, self.chunking, normalize)
            normalizer = Normalizer.fit(fields, fitted, self.obs_keys, normalize)
            normalizer.robot = normalizer.robot.with_sensors(stated_rate(self.store.metadata), self._cameras)
        else:
            check_episodes(self.store, normalizer, self._index.episodes)
        self.normalizer = normalizer
        if next_obs or goal_obs:
            used = np.setdiff1d(self._index.episodes, self.too_short)
            check_has_next(self.store, self._observed + self._cameras, used)
        if dict_obs and options.get("pad_dims") is not None:
            raise UsageError("pad_dims pads the joined observation.", "Pass dict_obs=False.")
        self._take_options(**options)
        self._normalizer = normalizer.padded(self._pad_dims)
        self._report_short_episodes()

    @classmethod
    def chunks(
        cls, store: StoreArgument, horizon: int, history: int = 1, **options: Unpack[WindowOptions]
    ) -> Self:
        """One item for every step t: the observations up to t, and the actions from t on.

        Args:
            store: A store, open or as a path or URL, or any other source, which is converted once.
            horizon: Actions in a chunk. Past the episode's end the last is repeated, and `mask` is false.
            history: Observed steps, the last of which is t. Before the episode the first is repeated.
            **options: Any keyword of the constructor, such as `split`, `task` or `pad_dims`.

        Returns:
            A dataset whose items have `obs` [history, D], `action` [horizon, A] and `mask` [horizon].
        """
        whole_number("horizon", horizon)
        return cls(store, horizon, 1, horizon, history=whole_number("history", history), **options)

    @classmethod
    def from_hdf5(
        cls,
        path: StoreArgument,
        obs_keys: Sequence[str] | None = None,
        filter_key: str | None = None,
        normalizer: HasState | None = None,
        **options: Unpack[Hdf5Options],
    ) -> Self:
        """The windows of one mask of a robomimic file, normalized by the statistics of that mask.

        Args:
            path: The file, or any other source. It is converted once into the cache folder.
            obs_keys: The observations to join, without `obs/`.
            filter_key: The name of a mask, such as "train". None is all demos.
            normalizer: One to use instead, such as the training mask's for validation.
            **options: Any other keyword of the constructor, such as `pred_horizon`.

        Returns:
            A dataset whose store holds the demos of that mask alone.
        """
        store = as_store(path, options=None if filter_key is None else {"filter_key": filter_key})
        if normalizer is None and "stats" not in options and options.get("split") is None:
            options["stats"] = stats_of_all_episodes(store)
        return cls(store, obs_keys=obs_keys, normalizer=normalizer, **options)

    @classmethod
    def robomimic(
        cls, store: StoreArgument, frame_stack: int = 1, seq_length: int = 1, **options: Unpack[WindowOptions]
    ) -> Self:
        """robomimic's windows: every field over all slots, observations by name, nothing normalized.

        Args:
            store: A store, open or as a path or URL, or any other source, which is converted once.
            frame_stack: Slots up to and including the current step.
            seq_length: Slots from the current step on.
            **options: Any keyword of the constructor, such as `split` or `goal_obs`.

        Returns:
            A dataset with one window of `frame_stack - 1 + seq_length` slots for each step.
        """
        before = whole_number("frame_stack", frame_stack) - 1
        after = whole_number("seq_length", seq_length) - 1
        defaults = WindowOptions(pad_before=before, pad_after=after, dict_obs=True, normalize=None)
        data = cls(store, before + seq_length, before + seq_length, seq_length, **(defaults | options))
        data._now = before
        return data

    @property
    def normalizer(self) -> Normalizer:
        """What maps this dataset's observations and actions. Assigning another takes effect at once."""
        return self._normalizer

    @normalizer.setter
    def normalizer(self, given: HasState) -> None:
        normalizer = as_normalizer(given)
        check_widths(normalizer, self.obs_keys, self.obs_dim, self.act_dim)
        check_chunking(normalizer.chunking, self.chunking)
        check_action_scaling(self._action(), normalizer.action, self._discrete is not None)
        self._normalizer = normalizer.padded(self._pad_dims)
        self._actions = Vector(self.store, [self._action()], normalizer.action)
        seen = self._observed, self._cameras, self._slots, self._dict_obs, normalizer.obs
        self._observer = Observer(self.store, Store.column, *seen)
        self._next_observer = Observer(self.store, Store.next_column, *seen)
        offsets = range(1 - self._history, 1) if self._history else range(self.spec.length)
        self._seen_offsets = offsets[self._observer.joined_slots]

    @property
    def too_short(self) -> Ints:
        """The episodes of the split that give no window."""
        return self._index.too_short

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.store.path)!r}, split={self.split!r}, windows={len(self)})"

    def _gather(self, indices: Ints) -> Item:
        origin, first, last, _ = self._index.locate(indices)
        rows, mask = slot_rows(origin, first, last, self._offsets)
        column = self.store.column
        seen = slot_rows(origin, first, last, np.arange(1 - self._history, 1))[0] if self._history else rows
        batch = self._observer.take(seen)
        acted = rows[:, self._slots["action"]]
        if self._states:
            states = [column(name).take(rows[:, self.chunking.anchor]) for name in self._states]
            deltas = to_deltas(column("action").take(acted), states, self.chunking.delta)
            batch["action"] = self._actions.joiner.scaled(deltas, acted)
        else:
            batch["action"] = (self._discrete or self._actions).take(acted)
        batch["mask"] = mask
        for key, field in self._extras.items():
            batch[key] = take_plain(column, field, rows[:, self._slots[field.name]])
        if self._next_obs:
            batch |= self._next_observer.take(seen, "next_")
        if self._goal_obs:
            goal = self._next_observer.take(last[:, None], "goal_")
            batch |= _only_slot(goal)
        return batch

    def _item(self, index: int) -> Item | None:
        if self._dict_obs or self._extras or self._next_obs or self._goal_obs:
            return None
        if self._states or self._discrete:
            return None
        obs, actions = self._observer.joined.prepared(), self._actions.prepared()
        if obs is None or actions is None:
            return None
        origin, first, last, _ = self._index.locate_one(index)
        mask = self._all_real.copy()
        if origin < first or origin + len(mask) > last + 1:
            mask = (first - origin <= self._offsets) & (self._offsets <= last - origin)
        seen = self._seen_offsets
        return {
            "obs": clipped(obs, origin + seen.start, origin + seen.stop, first, last),
            "action": clipped(actions, origin, origin + self._slots["action"].stop, first, last),
            "mask": mask,
        }

    def _find_slots(self, horizons: Mapping[str, int]) -> dict[str, slice]:
        """Each field has a window's first slots, but an observation has the last of a history."""
        seen = [field.name for field in self._observed + self._cameras]
        whole = dict.fromkeys([*(field.name for field in self._extras.values()), "action"], self.spec.length)
        limits = whole | dict.fromkeys(seen, self._history or self.spec.length)
        remedy = "Raise history or horizon." if self._history else "Raise pred_horizon."
        seen.append("obs")  # the joined vector, even if no field is in it
        counts = whole | dict.fromkeys(seen, self.obs_horizon)
        counts |= slot_counts(self.store.fields, self._extras, horizons, limits, remedy)
        newest = {name: slice(-counts[name], None) for name in seen if self._history}
        return {name: slice(count) for name, count in counts.items()} | newest


def _only_slot(arrays: Item) -> Item:
    return {
        key: _only_slot(value) if isinstance(value, dict) else value[:, 0] for key, value in arrays.items()
    }
