"""Endless random contexts, in EmbodiChain's convention."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDictBase
from torch.utils.data import IterableDataset, get_worker_info

from epistore.batches.contexts.layout import Choice, Layout
from epistore.batches.contexts.sampling import Sampler
from epistore.batches.contexts.source import ContextSource, Ledger
from epistore.batches.contexts.stored import StoreSource
from epistore.batches.contexts.tensors import TensorSource
from epistore.batches.sources import is_place
from epistore.datasets.contexts import sources
from epistore.datasets.contexts.drawing import as_tensordict, ask, draw
from epistore.datasets.contexts.handoff import outgoing
from epistore.datasets.contexts.padding import id_keys, transformed
from epistore.datasets.contexts.sharding import calling_shard, for_every_part
from epistore.datasets.contexts.stream import Stream
from epistore.schemas.contexts import LANGUAGE, ContextSpec
from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number


class ContextDataset(IterableDataset[TensorDictBase]):
    """Endless random contexts as TensorDicts, in EmbodiChain's convention.

    A context has `history_length + prediction_horizon - 1` slots around an anchor step. Its keys are `obs`,
    `actions`, the source's other fields, `valid`, `loss_mask` (true from the anchor on) and `frame_ids`.
    Nothing is normalized. Padding is 0, or -1 in ids. A new iterator goes on where the last one stopped.

    Example:
        >>> data = ContextDataset("reach.zarr", ContextSpec(2, 8), batch_size=32, seed=0)
        >>> loader = DataLoader(data, batch_size=None, collate_fn=data.passthrough_collate_fn)
    """

    def __init__(
        self,
        source: Any,
        spec: ContextSpec | None = None,
        batch_size: int | None = None,
        transform: Callable[[TensorDictBase], TensorDictBase] | None = None,
        generator: torch.Generator | None = None,
        max_batches: int | None = None,
        *,
        seed: int | None = None,
        rank: int | None = None,
        split: str | None = None,
        obs_keys: Sequence[str] | None = None,
        image_keys: Sequence[str] | None = None,
        extra_keys: Sequence[str] | None = None,
        history_images: bool = False,
        steering: Mapping[str, str] | None = None,
        verify: bool = False,
    ) -> None:
        """Batch n depends on the seed, the rank and n alone, whatever the number of workers.

        Args:
            source: A `ContextSource`, a store, the paths of any datasets, episodes in memory, or any object
                with `sample_context(batch_size, spec, generator=None)`.
            spec: The lengths of a context and how it is drawn. The default is `ContextSpec()`.
            batch_size: Contexts in each TensorDict. None yields single contexts.
            transform: Applied to each TensorDict, whose batch shape it must keep. Padding is then restored.
            generator: Where randomness comes from, in place of `seed`. Not for workers.
            max_batches: How many TensorDicts each iterator yields. None is endless. Not for workers.
            seed: Chooses the stream. By default it is drawn from torch's generator.
            rank: This process's number. By default that of torch.distributed, or else `RANK`.
            split: For a store or a path, a split's name. None is all episodes.
            obs_keys: The observations to give. None is all of them.
            image_keys: The cameras to give. None is all of them.
            extra_keys: The other fields to give. None is all of them.
            history_images: Gives cameras over the history's slots only. The batch shape then has no slots.
            steering: The fields that play steering roles, such as `{"segment_id": "task_index"}`.
            verify: For a store or a path, checks each file's checksum when it is first used.
        """
        self.spec = ContextSpec() if spec is None else spec
        self.transform = transform
        if not isinstance(self.spec, ContextSpec):
            raise UsageError(f"spec is {spec!r}.", "Pass a ContextSpec(history_length, prediction_horizon).")
        if not (transform is None or callable(transform)):
            raise UsageError(f"transform is {transform!r}.", "Pass a function of a TensorDict, or None.")
        self.batch_size = None if batch_size is None else whole_number("batch_size", batch_size)
        self.max_batches = None if max_batches is None else whole_number("max_batches", max_batches)
        self._stream, self._history_images = Stream(generator, seed, rank), history_images
        self.source: Any = _as_source(source, split, verify)
        self._choice = Choice(obs_keys, image_keys, extra_keys, steering or {})
        self._sampler: Sampler | None = None
        self._draws_itself = _draws_itself(self.source)
        if self._draws_itself:
            if history_images or self._choice != Choice(None, None, None, {}):
                cause = "a source with its own sample_context chooses its own fields."
                raise UsageError(
                    cause, "Leave out the keys, steering and history_images, or use a transform."
                )
        elif isinstance(self.source, StoreSource | TensorSource):  # a live one has no fields yet
            with self.source.hold() as held:
                self._prepared().follow(held)

    @staticmethod
    def collate_fn(contexts: Sequence[TensorDictBase]) -> TensorDictBase:
        """The DataLoader's collate for a dataset without a `batch_size`.

        Args:
            contexts: Single contexts.

        Returns:
            The contexts, stacked along a new first axis.
        """
        stacked: Any = torch.stack(list(contexts))
        return outgoing(stacked.contiguous())

    @staticmethod
    def passthrough_collate_fn(batch: Any) -> TensorDictBase:
        """The collate for a dataset that yields batches, in a DataLoader whose `batch_size` is None or 1.

        Args:
            batch: A batch, or a list of one batch.

        Returns:
            That batch.
        """
        if isinstance(batch, TensorDictBase):
            return batch
        if len(batch) != 1:
            raise UsageError(f"the DataLoader groups {len(batch)} batches.", "Give it batch_size=None.")
        return batch[0]  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[TensorDictBase]:
        if (shard := calling_shard()) is not None:
            self._stream.start(shard.process_index)
            return for_every_part(self._batches(), shard)
        self._stream.start()
        return self._batches()

    def _batches(self) -> Iterator[TensorDictBase]:
        if get_worker_info() is not None:
            if self._stream.generator is not None:
                raise UsageError("each worker would repeat the generator's stream.", "Pass seed= instead.")
            if self.max_batches is not None:
                remedy = "Bound the loader with itertools.islice, or use num_workers=0."
                raise UsageError("max_batches would count in each worker.", remedy)
        for _ in itertools.count() if self.max_batches is None else range(self.max_batches):
            batch = self._asked() if self._draws_itself else self._drawn()
            self._stream.advance()
            yield batch if self.batch_size is None else outgoing(batch)

    @property
    def _ledger(self) -> Ledger | None:
        return self.source.ledger if isinstance(self.source, ContextSource) else None

    def _drawn(self) -> TensorDictBase:
        ledger = self._ledger
        with ledger.lock if ledger else contextlib.nullcontext():
            drawn = draw(self.source, self._prepared(), self.batch_size or 1, self._stream.rng)
            batched = self.batch_size is not None
            batch = as_tensordict(drawn.arrays, batched=batched, has_slots=not self._history_images)
            if self.transform is not None:
                batch = self._transformed(batch, self.transform)
            if ledger:
                ledger.charge(drawn.episodes)
        return batch

    def _asked(self) -> TensorDictBase:
        batch: Any = ask(self.source, self.batch_size or 1, self.spec, self._stream.torch_generator())
        batch = batch.clone() if self.batch_size else batch[0].clone()  # the source may use its buffer again
        return batch if self.transform is None else self._transformed(batch, self.transform)

    def _prepared(self) -> Sampler:
        if self._sampler is None:
            layout = Layout(self.source.fields, self.spec, self._choice)
            self._sampler = Sampler(self.source, self.spec, layout, self._history_images)
        return self._sampler

    def _transformed(self, batch: TensorDictBase, transform: Callable[[Any], Any]) -> TensorDictBase:
        ids = id_keys(batch) if self._draws_itself else self._prepared().layout.ids
        return transformed(batch, transform, ids, self.spec.history_length)

    def resolve_language(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Looks up the texts of a batch's task and subtask ids.

        Args:
            batch: A batch or a single context of this dataset.

        Returns:
            `task` and `subtask`, as lists nested like the ids, with None on padding.
        """
        if not isinstance(self.source, ContextSource):
            if not callable(resolve := getattr(self.source, "resolve_language", None)):
                cause = "the source has no tables of tasks or subtasks."
                raise UsageError(cause, "Give it a method resolve_language(batch).")
            return dict(resolve(batch))
        fields = self.source.fields
        tables = {name: self.source.labels(name) for name in LANGUAGE.values() if name in fields}
        if not any(tables.values()):
            remedy = "Give each episode a 'task' or 'subtask' text, or pass tasks= to TensorSource."
            raise UsageError("the source has no tables of tasks or subtasks.", remedy)
        valid, texts = batch["valid"].cpu().numpy(), {}
        for text, name in LANGUAGE.items():
            table, ids = [*tables.get(name, ()), None], np.full(valid.shape, -1)
            if len(table) > 1:
                if name not in batch.keys():  # noqa: SIM118 (a TensorDict may refuse `in`)
                    raise UsageError(f"the batch has no {name}.", "Add it to extra_keys.")
                ids = np.where(valid, batch[name].cpu().numpy().reshape(valid.shape), -1).clip(-1)
            if ids.max() >= len(table) - 1:
                raise UsageError(f"{name} is {ids.max()}, but the source has {len(table) - 1} texts for it.")
            texts[text] = np.array(table, object)[ids].tolist()
        return texts

    def state_dict(self, batches: int | None = None) -> dict[str, Any]:
        """The state from which another dataset goes on as this one would.

        Args:
            batches: For a DataLoader with workers, which runs ahead: how many batches were taken from its
                latest pass, or how many contexts if the dataset has no batch size.

        Returns:
            Plain values, with the stream's position and the budgets that are spent.
        """
        state, ledger = self._stream.state_dict(batches), self._ledger
        if ledger and isinstance(self.source, StoreSource | TensorSource):
            state["spent"] = ledger.spent.tolist()
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a saved state. Budgets that were spent since stay spent.

        Args:
            state: The `state_dict()` of a dataset over the same source, from any rank.
        """
        self._stream.load_state_dict(state)
        if (ledger := self._ledger) and state.get("spent"):
            with self.source.hold() as held:
                ledger.follow(held)
            if len(state["spent"]) != len(ledger.spent):
                raise UsageError("this state has the budgets of other episodes.", "Use the same source.")
            ledger.spent = np.maximum(ledger.spent, state["spent"])


def _as_source(source: Any, split: str | None, verify: bool) -> Any:
    if is_place(source) or (isinstance(source, list | tuple) and any(map(is_place, source))):
        return sources.StoreSource(source, split, verify=verify)
    if split is not None:
        raise UsageError("split is for a store or a path.", "Pass it to StoreSource, or leave it out.")
    if verify:
        raise UsageError("verify is for a store or a path.", "Pass it to StoreSource, or leave it out.")
    if isinstance(source, ContextSource) or _draws_itself(source):
        return source
    if callable(source) and not isinstance(source, Mapping):
        raise UsageError("the source is a function.", "Wrap it in LiveSource, which you can then close.")
    if isinstance(source, bytes) or not np.iterable(source):
        remedy = "Pass a store, a path, episodes, or an object that has sample_context."
        raise UsageError(f"the source is a {type(source).__name__}.", remedy)
    return sources.TensorSource(source)


def _draws_itself(source: Any) -> bool:
    """Whether it has a `sample_context` other than ours."""
    method = getattr(source, "sample_context", None)
    return callable(method) and getattr(method, "__func__", None) is not sources.ContextSource.sample_context
