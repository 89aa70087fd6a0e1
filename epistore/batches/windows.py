"""Demonstration windows, in Diffusion Policy's convention or robomimic's."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from epistore.batches.base import StoreArgument, StoreDataset
from epistore.batches.gather import Columns, Vector, take_plain
from epistore.batches.matching import check_chunking, check_episodes
from epistore.prep.actions.deltas import delta_keys, name_mismatch, to_deltas
from epistore.prep.normalizer import Normalize, Normalizer
from epistore.prep.observations import default_image_keys, find_field, find_fields
from epistore.prep.windows import WindowIndex, slot_rows
from epistore.schemas.chunking import ActionChunks, Dimensions, dimensions
from epistore.schemas.errors import EpistoreWarning, UsageError, unknown_name
from epistore.schemas.fields import Field, Ints, next_name, short_name
from epistore.schemas.progress import Progress
from epistore.schemas.stats import Stats
from epistore.schemas.windows import WindowSpec, whole_number

_OWN_KEYS = ("obs", "action", "mask", "images", "next_obs", "next_images", "goal_obs", "goal_images")


class WindowDataset(StoreDataset):
    """Windows of `pred_horizon` slots that repeat an episode's edges and never leave it.

    An item has `obs` float32 [obs_horizon, D], `action` float32 [T, A], `mask` bool [T] and, with
    cameras, `images` {name: [obs_horizon, H, W, C]}. Horizons default to those of the conversion
    (16, 2 and 8 unless it was told otherwise). docs/datasets.md describes every option.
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
    ) -> None:
        super().__init__(store, split)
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

        if obs_keys is None:
            known = None if normalizer is None else normalizer.obs_keys
            obs_keys = self.store.obs_keys if known is None else known
        self._observed = find_fields(fields, obs_keys, "array", "obs_keys")
        cameras = default_image_keys(fields) if image_keys is None else image_keys
        self._cameras = find_fields(fields, cameras, "image", "image_keys")
        self._extras = self._find_extras([extra_keys] if isinstance(extra_keys, str) else extra_keys)
        self.obs_keys = [short_name(field.name) for field in self._observed]
        self.image_keys = [short_name(field.name) for field in self._cameras]
        self.obs_dim, self.act_dim = sum(field.width for field in self._observed), self._action().width
        self._dict_obs, self._next_obs, self._goal_obs = dict_obs, next_obs, goal_obs
        self._slots = self._find_slots(horizons or {})

        relative = dimensions("delta", delta, self.act_dim)
        self.chunking = ActionChunks(
            self.spec, self.obs_horizon - 1, relative, delta_keys(fields, state_keys, relative, "state_keys")
        )
        for warning in name_mismatch(fields, self.chunking):
            warnings.warn(warning, EpistoreWarning, stacklevel=2)
        self._states = [find_field(fields, key).name for key in self.chunking.state_keys]
        if normalizer is None:
            normalizer = Normalizer.fit(fields, self._stats(stats, normalize), obs_keys, normalize)
        else:
            check_episodes(self.store, normalizer, self._index.episodes)
        self.normalizer = normalizer
        if next_obs or goal_obs:
            self._check_has_next()
        self._report_short_episodes(self._index)

    def _stats(self, name: str, normalize: Normalize) -> Stats:
        """For deltas, the default statistics of the action are fitted now, on the training windows."""
        stats = self.store.stats(name)
        if name != "default":
            check_episodes(self.store, stats, self._index.episodes)
        elif self.chunking.delta:
            from epistore.jobs.stats.action_chunks import fit_chunks

            fitted = dict(stats.fields)
            if normalize is not None:
                fitted["action"] = fit_chunks(self.store, stats.episodes, self.chunking, False, 2, Progress())
            return replace(stats, fields=fitted, chunking=self.chunking)
        return stats

    @classmethod
    def robomimic(
        cls, store: StoreArgument, frame_stack: int = 1, seq_length: int = 1, **options: Any
    ) -> "WindowDataset":
        """robomimic's windows: every field over all slots, observations by name, nothing normalized."""
        before = whole_number("frame_stack", frame_stack) - 1
        after = whole_number("seq_length", seq_length) - 1
        defaults: dict[str, Any] = {
            "pad_before": before,
            "pad_after": after,
            "dict_obs": True,
            "normalize": None,
        }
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
        self._normalizer, self._actions = normalizer, Vector([self._action()], normalizer.action)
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

    def __len__(self) -> int:
        return len(self._index)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.store.path)!r}, split={self.split!r}, windows={len(self)})"

    def _gather(self, indices: Ints) -> dict[str, Any]:
        origin, first, last, _ = self._index.locate(indices)
        rows, mask = slot_rows(origin, first, last, self._offsets)
        column = self.store.column
        batch = self._observe(column, rows, "obs", "images")
        acted = rows[:, : self._slots["action"]]
        if self._states:
            states = [column(name).take(rows[:, self.chunking.anchor]) for name in self._states]
            batch["action"] = self._actions.scaled(
                to_deltas(column("action").take(acted), states, self.chunking.delta), acted
            )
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

    def _observe(self, column: Columns, rows: Ints, key: str, images_key: str) -> dict[str, Any]:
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

    def _find_extras(self, keys: Sequence[str]) -> dict[str, Field]:
        fields = self.store.fields
        extras = {key: fields[key] if key in fields else find_field(fields, key) for key in keys}
        for key, field in extras.items():
            if key in _OWN_KEYS or field.kind == "text":
                why = "is text, and so no tensor" if field.kind == "text" else "is a key of every item"
                raise UsageError(f"extra_keys names '{key}', which {why}.", "Take it out.")
        return extras

    def _find_slots(self, horizons: Mapping[str, int]) -> dict[str, int]:
        """How many of a window's first slots each field is given over. "obs" is the joined vector."""
        length = self.spec.length
        slots = {field.name: length for field in self._extras.values()} | {"action": length}
        slots |= {field.name: self.obs_horizon for field in (*self._observed, *self._cameras)}
        if shared := [
            key for key, field in self._extras.items() if field in (*self._observed, *self._cameras)
        ]:
            raise UsageError(
                f"extra_keys names '{shared[0]}', which is an observation of this dataset already.",
                "To see more of its slots, use horizons.",
            )
        for key, count in horizons.items():
            name = self._extras[key].name if key in self._extras else find_field(self.store.fields, key).name
            if name not in slots:
                raise unknown_name("field of an item", key, [short_name(name) for name in slots])
            if whole_number(f"horizons[{key!r}]", count) > length:
                raise UsageError(
                    f"horizons[{key!r}] is {count}, but a window has {length} slots.", "Raise pred_horizon."
                )
            slots[name] = count
        counts = {slots[field.name] for field in self._observed} or {self.obs_horizon}
        if len(counts) > 1 and not self._dict_obs:
            raise UsageError("observations with different horizons cannot be joined.", "Pass dict_obs=True.")
        return slots | {"obs": counts.pop()}

    def _check_has_next(self) -> None:
        used = np.setdiff1d(self._index.episodes, self.too_short)
        for field in (*self._observed, *self._cameras):
            if (
                next_name(field.name) not in self.store.fields
                and not self.store.has_final(field.name)[used].all()
            ):
                raise UsageError(
                    f"next_obs and goal_obs need the observation after each episode's last step, "
                    f"and '{field.name}' has none in some episodes.",
                    "Convert a source with next_obs or one more observation than actions, and keep them.",
                )


def _only_slot(arrays: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _only_slot(value) if isinstance(value, dict) else value[:, 0] for key, value in arrays.items()
    }
