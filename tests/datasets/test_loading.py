"""The batched path through a stock DataLoader must be indistinguishable from loading item by item."""

import multiprocessing
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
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


WITHOUT_THE_HOOK = """
import sys
import torch
from torch.utils.data import DataLoader

sys.modules["torch.utils.data._utils.collate"] = None  # importing it now fails, as if it had moved
from epistore.datasets import WindowDataset

data = WindowDataset(sys.argv[1])
batch = next(iter(DataLoader(data, 4)))
torch.testing.assert_close(batch, data.batch(range(4)), rtol=0, atol=0)
print(type(batch).__name__)
"""


def test_batches_are_stacked_item_by_item_if_torch_moves_its_collate_module(data):
    command = [sys.executable, "-c", WITHOUT_THE_HOOK, data.store.path]
    assert subprocess.check_output(command, text=True) == "dict\n"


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
    monkeypatch.setattr("epistore.batches.vectors.vector.Vector.prepared", lambda *_: None)
    torch.testing.assert_close(prepared, data.batch(range(len(data))), rtol=0, atol=0)
    assert len(pickle.dumps(data)) < size + 2000


@pytest.fixture
def large(stored):
    """Its batches of frames are too large for a message. Half of its frames shrink."""
    frames = np.random.default_rng(0).integers(0, 256, (400, 80, 80, 3), np.uint8)
    frames[::2, 10:] = 0
    return WindowDataset(stored([{"action": np.arange(400.0), "obs/front": frames}]))


def slabs_of(batch):
    """The inodes of the shared files in which a batch's frames lie."""
    address, lines = batch["images"]["front"].data_ptr(), Path("/proc/self/maps").read_text().splitlines()
    ranges = [
        ([int(end, 16) for end in line.split()[0].split("-")], line)
        for line in lines
        if "memfd:epistore" in line
    ]
    return {line.split()[4] for (start, stop), line in ranges if start <= address < stop}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_batches_kept_from_workers_stay_as_they_came_and_hold_no_files(large, method):
    before = psutil.Process().num_fds()
    found = batches(large, num_workers=1, prefetch_factor=40, multiprocessing_context=method)
    assert_close(found, batches(large), rtol=0, atol=0)
    assert {type(batch) for batch in found} == {dict}
    assert psutil.Process().num_fds() < before + 20 < before + len(found)


@pytest.mark.skipif(sys.platform != "linux", reason="slabs need /proc")
def test_a_worker_uses_its_shared_memory_again_but_never_under_a_view(large):
    used, kept, expected = set(), {}, list(DataLoader(large, 8, drop_last=True))
    for number, batch in enumerate(DataLoader(large, 8, num_workers=1, drop_last=True)):
        assert_close(batch, expected[number])
        used |= slabs_of(batch)
        if number % 20 == 5:
            kept[number] = batch["images"]["front"][3, 1].numpy()
    assert len(kept) < len(used) < 12
    for number, frame in kept.items():
        np.testing.assert_array_equal(frame, expected[number]["images"]["front"][3, 1])


def test_a_batch_that_was_alive_at_a_fork_stays_whole_on_both_sides(large):
    stream, fork = iter(DataLoader(large, 8, num_workers=1)), multiprocessing.get_context("fork")
    held, (here, there) = [next(stream), next(stream)], fork.Pipe()
    expected = [batch["images"]["front"].numpy().copy() for batch in held]

    def child():
        del held[0]
        there.send(there.recv() and np.array_equal(held[0]["images"]["front"], expected[1]))

    (process := fork.Process(target=child)).start()
    del held[1]
    assert len(list(stream)) > 30  # which leaves the worker no other slab to use again
    here.send(True)
    assert here.poll(30)
    assert here.recv()
    process.join()
    np.testing.assert_array_equal(held[0]["images"]["front"], expected[0])


def add_after_collating(items):
    batch = default_collate(items)
    frames = batch["images"]["front"]
    frames[0] = 7
    batch |= {
        "same": frames,
        "float": frames / 255,
        "turned": frames.movedim(-1, 2),
        "half": frames.bfloat16(),
    }
    batch |= {"part": frames[:-1], "none": frames[:0], "one": frames.sum(), "list": [frames[1:]]}
    return batch


@pytest.mark.parametrize("slabs", [True, False])
def test_what_a_collate_adds_in_a_worker_arrives(large, monkeypatch, slabs):
    if not slabs:
        monkeypatch.setattr("epistore.store.memory.slabs._reachable", lambda pid: False)
    data, options = Subset(large, range(160)), {"collate_fn": add_after_collating}
    found = DataLoader(data, 16, num_workers=2, multiprocessing_context="fork", **options)
    for batch, expected in zip(found, list(DataLoader(data, 16, **options)), strict=True):
        assert_close(batch, expected, rtol=0, atol=0)
