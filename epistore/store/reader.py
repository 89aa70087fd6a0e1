"""An open store."""

import json
import operator
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from epistore.prep.normalizer import Normalize, Normalizer
from epistore.schemas.episodes import GAME, Episodes
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Array, Ints, camera_fields, next_name
from epistore.schemas.manifest import Manifest
from epistore.schemas.packets import CodedFrame
from epistore.schemas.robot import stated_rate
from epistore.schemas.source import Account, Source
from epistore.schemas.stats import Stats
from epistore.store.arrays.columns import Column
from epistore.store.arrays.next_observations import NextColumn
from epistore.store.arrays.tree import Tree, stored_files
from epistore.store.codecs.blobs import BlobColumn
from epistore.store.codecs.video.column import VideoColumn
from epistore.store.episode import Episode
from epistore.store.episode_table import read_episodes, read_has_final, read_label_ids
from epistore.store.files import Files
from epistore.store.manifest import has_id, looks_like_store, raw_manifest, read_manifest
from epistore.store.paths import EPISODE_ENDS, WINDOWS, split_path, under
from epistore.store.remote.files import RemoteFiles
from epistore.store.remote.location import Location, Remote, locate, resolved
from epistore.store.stats import read_stats, stats_names
from epistore.store.writing.staging import recover


def open(path: str | PathLike[str] | Remote, *, verify: bool = False) -> "Store":
    """Opens a store for reading. Only the manifest is read now, whatever the store's size.

    Example:
        >>> store = epistore.open("reach.zarr")
        >>> actions = store.episode(0)["action"]

    Args:
        path: The store's folder, or an `s3://`, `gs://`, `hf://` or `https://` URL.
        verify: Checks each file's checksum when it is first used, by reading all of it. Without this, a
            flipped bit in a field's rows goes unnoticed.

    Raises:
        StoreError: No store is there, or it is unfinished, damaged or of a newer format.
    """
    root = resolved(path)
    if isinstance(root, Remote):
        root = root.pinned()
    recover(root)
    store = Store(root, read_manifest(root), verify)
    if verify:
        store.tree.checked_attributes()
    return store


def is_store(path: str | PathLike[str] | Remote) -> bool:
    """Whether a path is a store, or what is left of one."""
    root = locate(path)
    return raw_manifest(root) is not None or looks_like_store(root)


def files_at(root: Location, store_id: str = "", verify: bool = False) -> Files:
    """With an id, reading fails once another store is there."""
    same_store = partial(has_id, root, store_id) if store_id else None
    if isinstance(root, Path):
        return Files(root, same_store, verify, store_id)
    return RemoteFiles(root, same_store, store_id, verify)


class Store(Source):
    """A finished store, read with NumPy alone. `epistore.open` makes one.

    Its episodes lie end to end, and a row is a step counted over all of them. `len(store)` is the number
    of episodes, and iterating gives each `Episode`.

    It is safe to share between threads, to use after a fork, and to pickle, which leaves its maps and
    open files behind. If the store on disk is replaced, every later read raises StoreError. If it
    is appended to, this object keeps the episodes that it had, for seven appends.

    Attributes:
        path: Its folder or URL.
        fields: By name, the `Field` of each array that has a row for each step.
        episode_fields: The same for the arrays that have a row for each episode.
        origins: The files and folders that it was converted from.
        manifest: All that it says of itself, such as its `recipe` and `notes`.

    Example:
        >>> with epistore.open("reach.zarr") as store:
        ...     returns = [episode["reward"].sum() for episode in store]
    """

    def __init__(self, path: Location, manifest: Manifest, verify: bool = False) -> None:
        """Reads nothing yet. Use `epistore.open`, which finds and checks the manifest.

        Args:
            path: The store's folder or URL.
            manifest: The manifest that was read there.
            verify: Checks each file's checksum when it is first used.
        """
        self.path, self.manifest, self._verify = path, manifest, verify
        self.fields, self.episode_fields = manifest.fields, manifest.episode_fields
        self.origins, self.account = manifest.sources, Account()
        self.close()

    def close(self) -> None:
        """Lets go of its maps and open files. A later read opens them again."""
        self.files = files_at(self.path, self.manifest.store_id, self._verify)
        self.tree = Tree(self.files, self.manifest.integrity)
        self._columns: dict[str, Column] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.path, self.manifest, self._verify), {"fields": self.fields}

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self.manifest.episodes

    def __iter__(self) -> Iterator[Episode]:
        return map(self.episode, range(len(self)))

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, episodes={len(self)}, steps={self.steps})"

    @property
    def label(self) -> str:
        """Its path, as messages name it."""
        return str(self.path)

    @property
    def steps(self) -> int:
        """The number of steps in all episodes together."""
        return self.manifest.steps

    @property
    def metadata(self) -> dict[str, Any]:
        """What all sources agree on, such as `env_args`. Each of `origins` has its own too."""
        return self.manifest.metadata

    @property
    def obs_keys(self) -> list[str]:
        """The observations that datasets join by default, in order."""
        return list(self.manifest.obs_keys)

    @property
    def game_mapping(self) -> dict[str, int]:
        """The id of each game. 0 is for episodes with none."""
        return dict(self.manifest.game_mapping)

    @property
    def game_ids(self) -> Ints:
        """For each episode, its game's id in `game_mapping`."""
        return read_label_ids(self.tree, self.manifest, GAME)

    @cached_property
    def episode_ends(self) -> Ints:
        """The exclusive end row of each episode."""
        return self.tree.load(EPISODE_ENDS)

    @cached_property
    def episodes(self) -> Episodes:  # type: ignore[override]
        """The table of all episodes: their names, lengths, tasks, endings and labels."""
        return read_episodes(self.tree, self.manifest)

    @property
    def splits(self) -> dict[str, Ints]:
        """By name, the episode numbers of each split."""
        return {name: self.split(name) for name in self.manifest.splits}

    def split(self, name: str | None) -> Ints:
        """The sorted episode numbers of a split.

        Example:
            >>> training = [store.episode(index) for index in store.split("train")]

        Args:
            name: One of `splits`, or None for all episodes.
        """
        if name is None:
            return np.arange(len(self))
        if not self.manifest.splits:
            remedy = "Use split=None for all episodes, or convert with --val-ratio."
            raise UsageError(
                f"there is no split named '{name}': the store has no splits.", remedy, file=self.path
            )
        if name not in self.manifest.splits:
            raise unknown_name("split", name, list(self.manifest.splits)).at(file=self.path)
        return self.tree.load(split_path(name))

    @property
    def windows(self) -> Ints | None:
        """The stored window index [windows, 4], or None if the store has none."""
        return None if self.manifest.windows is None else self.tree.load(WINDOWS)

    def episode(self, index: int) -> Episode:
        """One episode, of which no field is read yet.

        Example:
            >>> last_actions = store.episode(-1)["action"]

        Args:
            index: Its number, from 0. A negative one counts from the end.
        """
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"episode {index} is out of range: the store has {len(self)} episodes")
        index = int(index) % len(self)
        ends = self.episode_ends
        return Episode(self, index, int(ends[index - 1]) if index else 0, int(ends[index]))

    @property
    def stats_names(self) -> list[str]:
        """The names that `stats` takes. Of a store on a web server, only "default" is listed."""
        return stats_names(self.path)

    def stats(self, name: str = "default") -> Stats:
        """A set of statistics, with the mean, deviation, range and quantiles of each dimension.

        Example:
            >>> mean = store.stats()["action"].mean

        Args:
            name: "default" for those of the conversion, or a name that `fit_norm` has saved.
        """
        return read_stats(self.files, name)

    def normalizer(
        self,
        normalize: Normalize = "minmax",
        *,
        obs_keys: Sequence[str] | None = None,
        stats: str = "default",
    ) -> Normalizer:
        """What scales observations and actions for a model, and its actions back.

        Example:
            >>> state = store.normalizer("zscore").state_dict()  # to keep with a checkpoint

        Args:
            normalize: "minmax", "zscore", "quantile" or None; or these by field, where "obs" stands for
                every observation.
            obs_keys: The observations to join, in order. The default is the store's `obs_keys`.
            stats: The name of the statistics to take the scales from.
        """
        keys = self.obs_keys if obs_keys is None else obs_keys
        fitted = Normalizer.fit(self.fields, self.stats(stats), keys, normalize)
        fitted.robot = fitted.robot.with_sensors(stated_rate(self.metadata), camera_fields(self.fields))
        return fitted

    def read(self, names: Sequence[str], start: int = 0, stop: int | None = None) -> dict[str, Array]:
        """Consecutive rows of some fields, in arrays of the caller's own.

        Example:
            >>> actions = store.read(["action", "reward"], 0, 100)["action"]

        Args:
            names: The fields, or the name of one.
            start: The first row, counted over all episodes.
            stop: One past the last row. The default is the store's end.

        Returns:
            By name, each field's rows: [stop - start, *its shape].
        """
        stop = self.steps if stop is None else stop
        self._check_rows(start, stop)
        if isinstance(names, str):
            names = [names]
        self.files.check()
        return {name: self.column(name).slice(start, stop) for name in names}

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        """Consecutive frames as JPEG files, without decoding them.

        Args:
            name: A field whose `coding` is "jpeg".
            start: The first row, counted over all episodes.
            stop: One past the last row.
        """
        self._check_rows(start, stop)
        column = self.column(name)
        if not isinstance(column, BlobColumn) or self.fields[name].coding is None:
            raise KeyError(name)
        self.files.check()
        return list(column.encoded_slice(start, stop))

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        """Consecutive frames as packets of video, without decoding them.

        Args:
            name: A field whose `coding` is "packets".
            start: The first row, counted over all episodes.
            stop: One past the last row.
        """
        self._check_rows(start, stop)
        column = self.column(name)
        if not isinstance(column, VideoColumn):
            raise KeyError(name)
        self.files.check()
        return column.coded(start, stop)

    def read_final(self, name: str, episodes: Ints) -> Array:
        """The row after the last step of some episodes. It is zeros where `has_final` is false.

        Args:
            name: A field that has such rows, as `manifest.final_fields` lists.
            episodes: Episode numbers.
        """
        return self._take_episodes(under("final", name), episodes)

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        """An array that belongs to an episode as a whole, for some episodes.

        Args:
            name: One of `episode_fields`.
            episodes: Episode numbers.
        """
        return self._take_episodes(under("meta/arrays", name), episodes)

    def attributes(self, episode: int) -> dict[str, Any]:
        """Whatever else the source said of an episode, as JSON values.

        Args:
            episode: Its number.
        """
        return dict(json.loads(self.attribute_texts(np.array([episode]))[0]))

    def attribute_texts(self, episodes: Ints) -> Array:
        """The `attributes` of many episodes at once, each as JSON text.

        Args:
            episodes: Episode numbers.
        """
        return self._take_episodes("meta/attributes", episodes)

    def check_files(self) -> None:
        """Raises StoreError if a chunk of any field is absent or has the wrong size. Reads no rows."""
        for name in self.manifest.encodings:
            files = stored_files(*self.tree.describe(under("data", name)))
            self.files.require([(file.name, file.size) for file in files])

    def has_final(self, name: str) -> Array:
        """Which episodes have a row of this field after their last step, as bool [episodes].

        Args:
            name: The field.
        """
        return read_has_final(self.tree, self.manifest, name)

    def column(self, name: str) -> Column:
        """Random access to a field's rows, as the datasets use it.

        For speed it does not check that rows are in range, or that the store is still the one that was
        opened: call `store.files.check()` once a batch.

        Example:
            >>> actions = store.column("action").take(np.array([[7, 8], [0, 1]]))  # [2, 2, A]

        Args:
            name: The field.
        """
        if name not in self.fields:
            raise unknown_name("field", name, list(self.fields)).at(file=self.path)
        if name in self.manifest.next_fields:
            return self.next_column(self.manifest.next_fields[name])
        return self._column(under("data", name), self.steps)

    def next_column(self, name: str) -> Column:
        """The row after each row of a field, in episodes that have its next or final observations.

        Args:
            name: The observation, such as "obs/state".
        """
        recorded = next_name(name) in self.manifest.next_fields
        if next_name(name) in self.fields and not recorded:
            return self.column(next_name(name))
        key = under("next", name)
        if key not in self._columns:
            final = self._column(under("final", name), len(self))
            self._columns[key] = NextColumn(
                self.tree, name, self.column(name), final, self.episode_ends, recorded
            )
        return self._columns[key]

    def _check_rows(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.steps:
            raise IndexError(f"rows {start}:{stop} are out of range: the store has {self.steps} steps")

    def _column(self, path: str, rows: int) -> Column:
        if path not in self._columns:
            self._columns[path] = self.tree.column(path, rows)
        return self._columns[path]

    def _take_episodes(self, path: str, episodes: Ints) -> Array:
        episodes = np.asarray(episodes, np.int64)
        if episodes.size and not 0 <= episodes.min() <= episodes.max() < len(self):
            raise IndexError(f"an episode is out of range: the store has {len(self)} episodes")
        self.files.check()
        return self._column(path, len(self)).take(episodes)
