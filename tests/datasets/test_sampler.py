import copy
import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from epistore import UsageError
from epistore.datasets import LengthGroupedBatchSampler, ShuffleSampler


@given(st.integers(0, 3000), st.integers(1, 4), st.sampled_from([None, 1, 7, 5000]), st.booleans())
def test_ranks_share_one_permutation(size, ranks, block, drop_last):
    samplers = [
        ShuffleSampler(size, block=block, blocks=3, drop_last=drop_last, rank=n, world_size=ranks)
        for n in range(ranks)
    ]
    shares = list(map(list, samplers))
    drawn = [index for share in shares for index in share]
    assert set(map(len, shares)) == {len(samplers[0])} == {size // ranks if drop_last else -(-size // ranks)}
    assert len(set(drawn)) == min(len(drawn), size)
    assert set(drawn) <= set(range(size))


def test_every_index_is_as_likely_anywhere():
    orders = np.array([list(ShuffleSampler(10, seed)) for seed in range(1500)])
    counts = np.array([np.bincount(column, minlength=10) for column in orders.T])
    assert 105 < counts.min() < counts.max() < 195


def test_a_billion_need_no_memory_and_blocks_keep_reads_local():
    tracemalloc.start()
    anywhere, local = (
        list(itertools.islice(ShuffleSampler(10**9, block=b, blocks=8), 8000)) for b in (None, 1000)
    )
    assert tracemalloc.get_traced_memory()[1] < 4 << 20
    tracemalloc.stop()
    assert np.histogram(anywhere, 10, (0, 10**9))[0].min() > 700
    assert len({index // 1000 for index in local}) == len({index // 1000 for index in local[:100]}) == 8


def test_epochs_and_resuming():
    sampler = ShuffleSampler(range(50), 3)
    epochs = [list(sampler) for _ in range(3)]
    assert len(set(map(tuple, epochs))) == 3
    sampler.set_epoch(1)
    assert next(iter(DataLoader(range(50), 10, sampler=sampler, num_workers=1))).tolist() == epochs[1][:10]
    resumed = ShuffleSampler(50)
    resumed.load_state_dict(sampler.state_dict(items=10))
    resumed.set_epoch(1)
    assert [list(resumed), list(resumed)] == [epochs[1][10:], epochs[2]]
    with pytest.raises(UsageError, match="size 50"):
        ShuffleSampler(51).load_state_dict(resumed.state_dict())


def test_a_state_saved_after_an_epoch_begins_the_next():
    for make in (lambda: ShuffleSampler(10), lambda: LengthGroupedBatchSampler(range(10), 3)):
        sampler, resumed = make(), make()
        list(sampler)
        resumed.load_state_dict(sampler.state_dict())
        assert list(resumed) == list(copy.deepcopy(sampler)) == list(sampler)


def test_a_batch_sampler_refuses_the_state_of_other_batches():
    with pytest.raises(UsageError, match="batch_size 3"):
        LengthGroupedBatchSampler(range(10), 4).load_state_dict(
            LengthGroupedBatchSampler(range(10), 3).state_dict()
        )


LOADERS = {
    "full batches": lambda: {"sampler": ShuffleSampler(6), "batch_size": 3},
    "a short batch": lambda: {"sampler": ShuffleSampler(5), "batch_size": 3},
    "a dropped batch": lambda: {"sampler": ShuffleSampler(7), "batch_size": 3, "drop_last": True},
    "no batches": lambda: {"sampler": ShuffleSampler(5, rank=1, world_size=2), "batch_size": None},
    "by length": lambda: {"batch_sampler": LengthGroupedBatchSampler(range(8), 3, pool=1)},
}


@pytest.mark.filterwarnings("ignore:'set_vital' is deprecated")
@pytest.mark.parametrize("sets_epoch", [False, True])
@pytest.mark.parametrize("kind", LOADERS)
def test_a_stateful_loader_resumes_from_every_checkpoint(kind, sets_epoch):
    check_every_checkpoint(kind, sets_epoch)


@pytest.mark.filterwarnings("ignore:'set_vital' is deprecated")
@pytest.mark.parametrize(
    ("kind", "persistent"), [("a dropped batch", False), ("full batches", True), ("by length", False)]
)
def test_a_stateful_loader_with_workers_resumes_from_every_checkpoint(kind, persistent):
    check_every_checkpoint(kind, False, num_workers=1, persistent_workers=persistent)


def check_every_checkpoint(kind, sets_epoch, **options):
    def train(state, first_epoch, checkpoints):
        """Returns (epoch, batch) for each step. A checkpoint is (state, epoch, steps before it)."""
        parts = LOADERS[kind]()
        loader, steps = StatefulDataLoader(range(8), collate_fn=copy.copy, **parts, **options), []
        loader.load_state_dict(state)
        if checkpoints is not None:
            checkpoints.append((copy.deepcopy(loader.state_dict()), 0, 0))
        for epoch in range(first_epoch, 3):
            if sets_epoch:
                parts.get("sampler", loader.batch_sampler).set_epoch(epoch)
            for batch in loader:
                steps.append((epoch, batch))
                if checkpoints is not None and epoch < 2:
                    checkpoints.append((copy.deepcopy(loader.state_dict()), epoch, len(steps)))
            if checkpoints is not None and epoch < 2:
                checkpoints.append((copy.deepcopy(loader.state_dict()), epoch + 1, len(steps)))
        return steps

    checkpoints = []
    uninterrupted = train({}, 0, checkpoints)
    plain = DataLoader(range(8), collate_fn=copy.copy, **LOADERS[kind]())
    assert uninterrupted == [(epoch, batch) for epoch in range(3) for batch in plain]
    for state, epoch, done in checkpoints:
        assert train(state, epoch, None) == uninterrupted[done:], (epoch, done)
