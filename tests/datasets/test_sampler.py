import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from epistore import UsageError
from epistore.datasets import ShuffleSampler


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
