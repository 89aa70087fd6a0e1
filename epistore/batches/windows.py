"""Demonstration windows, in Diffusion Policy's convention or robomimic's."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Self, TypedDict, Unpack

import numpy as np

from epistore.batches.base import Item, StoreArgument, StoreBatches
from epistore.batches.gather import Columns, Vector, take_plain
from epistore.batches.matching import check_chunking, check_episodes, find_stats
from epistore.prep.actions.deltas import delta_keys, name_mismatch, to_deltas
from epistore.prep.normalizer import Normalize, Normalizer
from epistore.prep.observations import find_extras, find_field
from epistore.prep.windows import WindowIndex, slot_rows
from epistore.schemas.chunking import ActionChunks, Dimensions, dimensions
from epistore.schemas.errors import EpistoreWarning, UsageError, unknown_name
from epistore.schemas.fields import Field, Ints, next_name, short_name
from epistore.schemas.windows import WindowSpec, whole_number

_OWN_KEYS = ("obs", "action", "mask", "images", "next_obs", "next_images", "goal_obs", "goal_images")


class WindowOptions(TypedDict, total=False):
    """The keywords of `Windows`, for the constructors that pass them on."""

    split: str | None
    obs_keys: Sequence[str] | None
    image_keys: Sequence[str] | None
    normalize: Normalize
    normalizer: Normalizer | None
    stats: str
    pad_before: int | None
    pad_after: int | None
    dict_obs: bool
    extra_keys: Sequence[str]
    horizons: Mapping[str, int] | None
    next_obs: bool
    goal_obs: bool
    delta: Dimensions
    state_keys: Sequence[str] | None
    verify: bool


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
        normalizer: Normalizer | None = None,
        stats: str = "default",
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
    ) -> None:
        """Opens the store and numbers its windows. Episodes that give none raise a warning.

        Args:
            store: A store's path or URL, or an open store.
            pred_horizon: Slots in a window. The default is the conversion's, usually 16.
            obs_horizon: How many of the first slots have observations. The conversion's, usually 2.
            action_horizon: How many actions are carried out. The conversion's, usually 8.
            split: A split's name, such as "train". None is all episodes.
            obs_keys: The observations to join, without `obs/`. By default the normalizer's, or the store's.
            image_keys: The cameras to read. None is all of them, and `[]` is none.
            normalize: "minmax", "zscore", "quantile" or None; or a dict of those by field, in which "obs"
                stands for every observation.
            normalizer: One to use as it is, in place of `normalize` and `stats`.
            stats: The name of statistics saved in the store. The default ones are the training split's.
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
        self._offsets = np.arange(spec.length)

        if obs_keys is None and normalizer is not None:
            obs_keys = normalizer.obs_keys
        self._choose_fields(obs_keys, image_keys)
        self._extras = _checked_extras(fields, extra_keys, self._observed + self._cameras)
        self._dict_obs, self._next_obs, self._goal_obs = dict_obs, next_obs, goal_obs
        self._slots = self._find_slots(horizons or {})

        relative = dimensions("delta", delta, self.act_dim)
        states = delta_keys(fields, state_keys, relative, "state_keys")
        self.chunking = ActionChunks(self.spec, self.obs_horizon - 1, relative, states)
        for warning in name_mismatch(fields, self.chunking):
            warnings.warn(warning, EpistoreWarning, stacklevel=2)
        self._states = [find_field(fields, key).name for key in self.chunking.state_keys]
        if normalizer is None:
            fitted = find_stats(self.store, stats, self._index.episodes, self.chunking, normalize)
            normalizer = Normalizer.fit(fields, fitted, self.obs_keys, normalize)
        else:
            check_episodes(self.store, normalizer, self._index.episodes)
        self.normalizer = normalizer
        if next_obs or goal_obs:
            self._check_has_next()
        self._report_short_episodes()

    @classmethod
    def robomimic(
        cls, store: StoreArgument, frame_stack: int = 1, seq_length: int = 1, **options: Unpack[WindowOptions]
    ) -> Self:
        """robomimic's windows: every field over all slots, observations by name, nothing normalized.

        Args:
            store: A store's path or URL, or an open store.
            frame_stack: Slots up to and including the current step.
            seq_length: Slots from the current step on.
            **options: Any keyword of the constructor, such as `split` or `goal_obs`.

        Returns:
            A dataset with one window of `frame_stack - 1 + seq_length` slots for each step.
        """
        before = whole_number("frame_stack", frame_stack) - 1
        after = whole_number("seq_length", seq_length) - 1
        defaults = WindowOptions(pad_before=before, pad_after=after, dict_obs=True, normalize=None)
        return cls(store, before + seq_length, before + seq_length, seq_length, **(defaults | options))

    @property
    def normalizer(self) -> Normalizer:
        """What maps this dataset's observations and actions. Assigning another takes effect at once."""
        return self._normalizer

    @normalizer.setter
    def normalizer(self, normalizer: Normalizer) -> None:
        sizes = len(normalizer.obs), len(normalizer.action)
        if sizes != (self.obs_dim, self.act_dim) or normalizer.obs_keys not in (None, self.obs_keys):
            raise UsageError(
                f"{normalizer} does not fit this dataset, which has obs_dim={self.obs_dim}, "
                f"act_dim={self.act_dim} and obs_keys={self.obs_keys}.",
                "Pass the obs_keys that it was fitted with, in the same order.",
            )
        check_chunking(normalizer.chunking, self.chunking)
        self._normalizer = normalizer
        self._actions = Vector([self._action()], normalizer.action)
        self._joined = Vector(self._observed, normalizer.obs)
        ends = np.cumsum([field.width for field in self._observed]).tolist()
        self._apart = [
            (field, Vector([field], normalizer.obs[end - field.width : end]))
            for field, end in zip(self._observed, ends, strict=True)
        ]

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
        batch = self._observe(column, rows, "obs", "images")
        acted = rows[:, : self._slots["action"]]
        if self._states:
            states = [column(name).take(rows[:, self.chunking.anchor]) for name in self._states]
            deltas = to_deltas(column("action").take(acted), states, self.chunking.delta)
            batch["action"] = self._actions.scaled(deltas, acted)
        else:
            batch["action"] = self._actions.take(column, acted, self.store.steps)
        batch["mask"] = mask
        for key, field in self._extras.items():
            batch[key] = take_plain(column, field, rows[:, : self._slots[field.name]])
        if self._next_obs:
            batch |= self._observe(self.store.next_column, rows, "next_obs", "next_images")
        if self._goal_obs:
            goal = self._observe(self.store.next_column, last[:, None], "goal_obs", "goal_images")
            batch |= _only_slot(goal)
        return batch

    def _observe(self, column: Columns, rows: Ints, key: str, images_key: str) -> Item:
        steps = self.store.steps if key == "obs" else 0  # what is prepared is not the next observations
        images = {
            short_name(f.name): take_plain(column, f, rows[:, : self._slots[f.name]]) for f in self._cameras
        }
        if not self._dict_obs:
            vector = self._joined.take(column, rows[:, : self._slots["obs"]], steps)
            return {key: vector, images_key: images} if images else {key: vector}
        vectors = {}
        for field, part in self._apart:
            own = rows[:, : self._slots[field.name]]
            vectors[short_name(field.name)] = part.take(column, own, steps).reshape(own.shape + field.shape)
        return {key: vectors | images}

    def _find_slots(self, horizons: Mapping[str, int]) -> dict[str, int]:
        """How many of a window's first slots each field is given over. "obs" is the joined vector."""
        length = self.spec.length
        slots = {field.name: length for field in self._extras.values()} | {"action": length}
        slots |= {field.name: self.obs_horizon for field in self._observed + self._cameras}
        for key, count in horizons.items():
            field = self._extras.get(key) or find_field(self.store.fields, key)
            if field.name not in slots:
                raise unknown_name("field of an item", key, [short_name(name) for name in slots])
            if whole_number(f"horizons[{key!r}]", count) > length:
                cause = f"horizons[{key!r}] is {count}, but a window has {length} slots."
                raise UsageError(cause, "Raise pred_horizon.")
            slots[field.name] = count
        counts = {slots[field.name] for field in self._observed} or {self.obs_horizon}
        if len(counts) > 1 and not self._dict_obs:
            raise UsageError("observations with different horizons cannot be joined.", "Pass dict_obs=True.")
        return slots | {"obs": counts.pop()}

    def _check_has_next(self) -> None:
        used = np.setdiff1d(self._index.episodes, self.too_short)
        for field in self._observed + self._cameras:
            is_stored = next_name(field.name) in self.store.fields
            if not is_stored and not self.store.has_final(field.name)[used].all():
                raise UsageError(
                    f"next_obs and goal_obs need the observation after each episode's last step, "
                    f"and '{field.name}' has none in some episodes.",
                    "Convert a source with next_obs or one more observation than actions, and keep them.",
                )


def _checked_extras(fields: Mapping[str, Field], keys: Sequence[str], seen: list[Field]) -> dict[str, Field]:
    """The fields that `extra_keys` names. `seen` are the observations and cameras that an item has."""
    extras = find_extras(fields, keys)
    for key, field in extras.items():
        if key in _OWN_KEYS or field.kind == "text":
            why = "is text, and so no tensor" if field.kind == "text" else "is a key of every item"
            raise UsageError(f"extra_keys names '{key}', which {why}.", "Take it out.")
        if field in seen:
            cause = f"extra_keys names '{key}', which is an observation of this dataset already."
            raise UsageError(cause, "To see more of its slots, use horizons.")
    return extras


def _only_slot(arrays: Item) -> Item:
    return {
        key: _only_slot(value) if isinstance(value, dict) else value[:, 0] for key, value in arrays.items()
    }
