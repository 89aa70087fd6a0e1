"""`iterate` against `batch`, and the datasets under several threads."""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

import epistore
from epistore import UsageError
from epistore.batches import Mixture, Windows, iterate
from epistore.batches.base import Batches
from epistore.batches.samplers.shuffle import ShuffleOrder
from epistore.store.memory import mapping, threads
from tests.support.recordings import random_episodes


class Numbers(Batches):
    def __init__(self, size=10, bad=None, error=OSError):
        self.size, self.bad, self.error = size, bad, error

    def __len__(self):
        return self.size

    def _gather(self, indices):
        if self.bad in indices.tolist():
            raise self.error("no such row")
        return {"index": indices}


def drawn(batches, count=None):
    return [batch["index"].tolist() for batch in islice(batches, count)]


def gatherers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("epistore-iterate")]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_batches_are_cut_from_the_shuffled_epochs(count):
    order = ShuffleOrder(10, seed=3)
    first, second, third = list(order), list(order), list(order)
    assert first != second
    expected = [(first + second + third)[start : start + 4] for start in range(0, 30, 4)]
    assert drawn(iterate(Numbers(), 4, seed=3, epochs=3, threads=count)) == expected
    assert drawn(iterate(Numbers(), 4, seed=3, threads=count), 7) == expected[:7]


def test_ranks_share_each_epoch():
    shares = [drawn(iterate(Numbers(12), 4, rank=rank, world_size=3, epochs=1)) for rank in range(3)]
    assert sorted(np.ravel(shares)) == list(range(12))


@pytest.mark.parametrize("used", range(9))
def test_resuming_at_any_batch_with_the_state_of_another_rank(used):
    options = {"world_size": 2, "epochs": 3}
    first = iterate(Numbers(), 2, seed=5, rank=0, **options)
    drawn(first, used)
    resumed = iterate(Numbers(), 2, rank=1, **options)
    next(resumed)
    resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert drawn(resumed) == drawn(iterate(Numbers(), 2, seed=5, rank=1, **options))[used:]
    assert drawn(resumed) == []


@pytest.mark.parametrize(("error", "raised"), [(OSError, OSError), (StopIteration, RuntimeError)])
def test_an_error_comes_in_place_of_its_batch(error, raised):
    expected = drawn(iterate(Numbers(), 2, epochs=1))
    data = Numbers(bad=expected[2][0], error=error)
    batches = iterate(data, 2, epochs=1)
    assert drawn(batches, 2) == expected[:2]
    with pytest.raises(raised):
        next(batches)
    data.bad = None
    assert drawn(batches) == expected[2:]


def test_a_mixture_is_drawn_by_its_weights_and_resumed(stored):
    data = Windows(stored(random_episodes()), 4, 2, 2)
    mixture = Mixture({"a": data, "b": data}, weights=[1, 3])
    batches, resumed = iterate(mixture, 200, seed=1), iterate(mixture, 200)
    assert next(batches)["dataset_index"].mean() == pytest.approx(0.75, abs=0.05)
    resumed.load_state_dict(batches.state_dict())
    np.testing.assert_equal(next(resumed), next(batches))


def test_threads_end_when_it_is_dropped():
    batches = iterate(Numbers(), 2)
    next(batches)
    started = gatherers()
    assert started
    del batches
    for thread in started:
        thread.join(30)
    assert gatherers() == []


def test_threads_may_share_an_iterator():
    batches = iterate(Numbers(400), 2, epochs=1)
    with ThreadPoolExecutor(4) as pool:
        found = [batch for own in pool.map(drawn, [batches] * 4) for batch in own]
    assert sorted(np.ravel(found)) == list(range(400))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: iterate([1, 2], 2), "of type list"),
        (lambda: iterate(Numbers(0), 2), "no items"),
        (lambda: iterate(Numbers(), "2"), "batch_size must be"),
        (lambda: iterate(Numbers(), 2, seed=None), "seed must be"),
        (lambda: iterate(Numbers(), 2, world_size=2), "without rank"),
        (lambda: iterate(Numbers(), 2, rank=2, world_size=2), "rank is 2"),
        (lambda: iterate(Numbers(), 2).load_state_dict(None), "not the state"),
        (lambda: iterate(Numbers(), 2).load_state_dict(iterate(Numbers(9), 2).state_dict()), "size 9"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(UsageError, match=message):
        call()


@pytest.mark.parametrize("options", [{}, {"compress": True}])
def test_threads_read_a_newly_opened_store_at_once(stored, options):
    store = stored(random_episodes(camera=True), **options)
    indices = np.random.default_rng(0).integers(len(Windows(store, 8, 2, 4)), size=(16, 12))
    expected = list(map(Windows(store, 8, 2, 4).batch, indices))
    with ThreadPoolExecutor(8) as pool:
        for _ in range(5):
            np.testing.assert_equal(list(pool.map(Windows(store.path, 8, 2, 4).batch, indices)), expected)


def test_two_threads_map_an_only_chunk_at_once(stored, monkeypatch):
    """The second gives the region up as full, just before the first has mapped it."""
    store = epistore.open(stored(random_episodes()).path)
    column, rows, place = store.column("action"), np.arange(8)[None], mapping._place

    def place_while_another_gives_up(*arguments):
        column._maps._region = mapping._Region(column._spec)
        place(*arguments)

    monkeypatch.setattr(mapping, "_place", place_while_another_gives_up)
    column.take(rows)
    np.testing.assert_array_equal(column.take_windows(rows)[0], store.read(["action"], 0, 8)["action"])


def test_frames_are_decoded_on_several_cores_without_torch(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2}, raising=False)
    assert threads.decoders() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.decoders() == 1
