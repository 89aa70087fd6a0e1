import numpy as np
import pytest
import tensorstore
import torch
import zarr
from hypothesis import given
from hypothesis import strategies as st

import epistore
from epistore.datasets import WindowDataset
from tests.support.formats import OPTIONS, WRITERS
from tests.support.recordings import assert_holds, random_episodes


@given(
    st.lists(st.integers(8, 300), min_size=1, max_size=4),
    st.sampled_from([1, 100, 1 << 14]),
    st.sampled_from([700, 1 << 26]),
)
def test_it_reads_like_the_plain_store(stored, lengths, page, chunk):
    episodes = [
        e | {"flag": e["reward"] > 0, "next_obs/pos": e["obs/pos"] + 1} for e in random_episodes(lengths)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("epistore.store.codecs.zstd.PAGE_BYTES", page)
        patch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", chunk * 9)
        small, plain = stored(episodes, compress=True), stored(episodes)
    assert_holds(small, episodes)
    ours, theirs = (
        WindowDataset(store, next_obs=True, obs_keys=["pos"], extra_keys=["flag", "rtg"])
        for store in (small, plain)
    )
    torch.testing.assert_close(ours.batch(range(len(ours))), theirs.batch(range(len(ours))), rtol=0, atol=0)
    np.testing.assert_array_equal(zarr.open_group(small.path)["windows/default"][:], plain.windows)
    array = tensorstore.open({"driver": "zarr3", "kvstore": f"file://{small.path}/data/flag"}).result()
    np.testing.assert_array_equal(array.read().result(), plain.read("flag")["flag"])


@pytest.mark.parametrize("name", ["gamepad", "chat", "lerobot"])
def test_formats_shrink_and_verify(stored, tmp_path, name):
    path, episodes = WRITERS[name](tmp_path)
    small, plain = (stored(path, compress=compress, **OPTIONS.get(name, {})) for compress in (True, False))
    assert_holds(small, episodes)
    assert epistore.verify(small, path).bytes < epistore.verify(plain, path).bytes
    assert epistore.verify(small, path).ok
