"""Only whole blocks are given out and cached, whatever the server does."""

import numpy as np
import pytest

import epistore
from epistore.store.remote import cache
from tests.support.recordings import write_robomimic

ACTIONS = np.random.default_rng(0).random((20_000, 4), np.float32)  # three blocks
ROWS = np.array([0, 10_000, 19_999])
NAME = "data/action/c.0.0"
KEY = f"run-0416.zarr/{NAME}"


@pytest.fixture
def url(gcs, stored):
    store = stored(write_robomimic("a.hdf5", [{"action": ACTIONS}]))
    return gcs.upload(store.path, "run-0416.zarr")


def actions_in_a_new_process(url, **options):
    cache._cache.cache_clear()
    return epistore.open(url, **options).column("action").take(ROWS)


@pytest.mark.parametrize(("fault", "said"), [(503, "503"), (416, "sent 0 bytes"), ("short", "were asked")])
def test_a_failed_request_leaves_nothing_in_the_cache(gcs, url, fault, said):
    gcs.faults[KEY] = fault
    with pytest.raises(epistore.RemoteError, match=said):
        actions_in_a_new_process(url)
    del gcs.faults[KEY]
    np.testing.assert_array_equal(actions_in_a_new_process(url), ACTIONS[ROWS])


@pytest.mark.parametrize("protocol", ["gs", "http"])
def test_a_range_past_the_end_means_that_the_file_was_cut(gcs, url, protocol):
    gcs.put(KEY, b"short")
    if protocol == "http":
        url = url.replace("gs:/", gcs.url)
    with pytest.raises(epistore.StoreError, match="has 5 bytes"):
        epistore.open(url).column("action").take(ROWS[-1:])


@pytest.mark.parametrize("block", [b"", b"short"])
def test_a_short_block_in_the_cache_is_replaced(gcs, url, block):
    key = ascii((epistore.open(url).manifest.store_id, (NAME, ACTIONS.nbytes, 1)))
    cache.current().put(key, block)
    np.testing.assert_array_equal(actions_in_a_new_process(url), ACTIONS[ROWS])
    assert len(cache.current().get(key, cache.BLOCK_BYTES)) == cache.BLOCK_BYTES
    gcs.ranges.clear()
    np.testing.assert_array_equal(actions_in_a_new_process(url), ACTIONS[ROWS])
    assert not gcs.ranges


def test_verify_finds_a_flipped_bit_and_then_the_repaired_file(gcs, url):
    sound, _ = gcs.objects[KEY]
    gcs.put(KEY, bytes([sound[0] ^ 1]) + sound[1:])
    with pytest.raises(epistore.StoreError, match=f"{NAME} fails its checksum"):
        epistore.open(url, verify=True).read("action", 19_000, 19_001)
    assert (actions_in_a_new_process(url) != ACTIONS[ROWS]).any()  # and the damage is now in the cache
    gcs.put(KEY, sound)
    np.testing.assert_array_equal(actions_in_a_new_process(url, verify=True), ACTIONS[ROWS])


def test_verify_downloads_a_file_once_and_gives_the_bytes_that_it_checked(gcs, url):
    actions_in_a_new_process(url, verify=True)
    gcs.put(KEY, bytes(ACTIONS.nbytes))
    cache._cache.cache_clear()
    np.testing.assert_array_equal(epistore.open(url, verify=True).read("action")["action"], ACTIONS)
    assert gcs.ranges == [KEY]
