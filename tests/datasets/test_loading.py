"""The batched path through a stock DataLoader must be indistinguishable from loading item by item."""

import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import ConcatDataset, DataLoader, Subset, default_collate

from epistore.datasets import ReturnDataset, WindowDataset
from tests.support.recordings import random_episodes


@pytest.fixture
def data(stored):
    return WindowDataset(stored(random_episodes(camera=True)))


def batches(data, **options):
    return list(DataLoader(data, 8, shuffle=True, generator=torch.Generator().manual_seed(0), **options))


def one_by_one(data):
    return [data[index] for index in range(len(data))]


@pytest.mark.parametrize("method", [None, "fork", "spawn", "forkserver"])
def test_same_batches_under_every_start_method(data, method):
    expected = batches(one_by_one(data))  # the parent has read items before the workers start
    found = batches(data, num_workers=2 if method else 0, multiprocessing_context=method)
    assert_close(found, expected, rtol=0, atol=0)


def test_a_stock_loader_gets_the_gathered_tensors_themselves(data, monkeypatch):
    monkeypatch.setattr(torch, "stack", None)
    assert next(iter(DataLoader(data, 4)))["action"].shape == (4, 16, 4)


def edit_all(items):
    for item in items:
        item["action"] = item["action"] + 1
    return default_collate(items)


def edit_first(items):
    items[0]["action"] = items[0]["action"] * 0
    return default_collate(items)


def edit_in_place(items):
    items[0]["images"]["front"].zero_()
    items.reverse()
    return default_collate(items[:-1])


@pytest.mark.parametrize("collate", [edit_all, edit_first, edit_in_place, list])
def test_a_users_collate_takes_effect(data, collate):
    assert_close(batches(data, collate_fn=collate), batches(one_by_one(data), collate_fn=collate))


def test_subclass_subset_and_concat(data):
    class Doubled(WindowDataset):
        def __getitem__(self, index):
            return {"twice": super().__getitem__(index)["action"] * 2}

    for wrapped in (Doubled(data.store), Subset(data, [5, 1, 3]), ConcatDataset([data, data])):
        assert_close(batches(wrapped), batches(one_by_one(wrapped)))


def test_indices_and_ownership(data):
    assert_close(data[-1], data[len(data) - 1])
    with pytest.raises(IndexError):
        data[len(data)]
    data[0]["action"].zero_()
    assert data[0]["action"].any()


def test_memory_is_not_used_again_while_any_part_of_a_batch_lives(stored):
    frames = np.arange(200, dtype=np.uint8)[:, None, None, None] + np.zeros((64, 64, 3), np.uint8)
    data = WindowDataset(stored([{"action": np.zeros(200), "obs/front": frames}]))
    kept = [batch["images"]["front"][0, 1, 0] for batch in DataLoader(data, 16)]
    assert [part.unique().item() for part in kept] == list(range(0, len(data), 16))


@pytest.mark.parametrize("kind", ["windows", "returns"])
def test_prepared_vectors_equal_the_mapped_ones_and_are_not_shared_out(stored, monkeypatch, kind):
    store = stored([e | {"next_obs/pos": e["obs/pos"] + 1} for e in random_episodes([9, 200, 13])])
    data = (
        ReturnDataset(store) if kind == "returns" else WindowDataset(store, obs_keys=["pos"], next_obs=True)
    )
    size = len(pickle.dumps(data))
    for values in data.batch(range(len(data))).values():
        values.zero_()
    prepared = data.batch(range(len(data)))
    monkeypatch.setattr("epistore.datasets.gather.READY_BYTES", 0)
    torch.testing.assert_close(prepared, data.batch(range(len(data))), rtol=0, atol=0)
    assert len(pickle.dumps(data)) < size + 2000
