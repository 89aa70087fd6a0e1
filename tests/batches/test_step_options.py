import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from epistore import EpistoreWarning, UsageError
from epistore.batches import Returns, Windows
from epistore.store.reader import Store
from tests.support.recordings import random_episodes


@pytest.mark.parametrize(("horizon", "history"), [(1, 1), (4, 1), (2, 5), (12, 9)])
def test_chunks_against_the_rule(stored, horizon, history):
    store = stored(random_episodes([1, 14, 3], camera=True))
    options = {"normalize": None, "obs_keys": ["pos"], "extra_keys": ["reward"], "horizons": {"front": 1}}
    data = Windows.chunks(store, horizon, history, **options)
    steps = [(episode, t) for episode in store for t in range(episode.steps)]
    for item, (episode, t) in zip(data, steps, strict=True):
        past, future = np.arange(t - history + 1, t + 1), np.arange(t, t + horizon)
        inside = future.clip(max=episode.steps - 1)
        assert_array_equal(item["obs"], episode["obs/pos"][past.clip(0)].astype(np.float32))
        assert_array_equal(item["images"]["front"], episode["obs/front"][[t]])
        assert_array_equal(item["action"], episode["action"][inside])
        assert_array_equal(item["reward"], episode["reward"][inside].astype(np.float32))
        assert_array_equal(item["mask"], future < episode.steps)


def test_a_chunks_deltas_are_from_its_own_step(stored):
    store = stored([{"obs/state": [[0.0], [10], [20]], "action": [[1.0], [12], [23]]}])
    data = Windows.chunks(store, 2, history=3, delta="all")
    assert_allclose(data.normalizer.unnormalize_action(data[1]["action"]), [[2], [13]], rtol=1e-6)


@pytest.mark.parametrize(
    ("make", "keys"),
    [
        (Windows, ["obs", "action"]),
        (Returns, ["observations", "actions", "target_actions"]),
        (lambda store, **options: Returns(store, style="paper", **options), ["states", "actions"]),
    ],
)
def test_padding_follows_normalizing(stored, make, keys):
    store = stored(random_episodes())
    plain, wide = make(store).batch([0, 8]), make(store, pad_dims=6).batch([0, 8])
    assert wide.pop("obs_dim_mask").tolist() == [[True] * 5 + [False]] * 2
    assert wide.pop("action_dim_mask").tolist() == [[True] * 4 + [False] * 2] * 2
    for key in keys:
        plain[key] = np.pad(plain[key], [(0, 0), (0, 0), (0, 6 - plain[key].shape[2])])
    np.testing.assert_equal(wide, plain)
    with pytest.raises(UsageError, match="pad_dims is 4, but obs has 5"):
        make(store, pad_dims=4)


@pytest.mark.parametrize("dtype", ["int64", "float64"])
def test_discrete_actions_are_exact(stored, dtype):
    actions = [0, 2**24 + 1, 3]
    store = stored([{"obs": [0.0, 1, 2], "action": np.array(actions, dtype), "reward": [0.0] * 3}])
    data = Windows.chunks(store, 3, discrete=True)
    for given in (data[0]["action"], Returns(store, 3, discrete=True)[0]["target_actions"]):
        assert (given.dtype, given.ravel().tolist()) == (np.int64, actions)
    assert data[0]["obs"].tolist() == [[-1]]
    assert data.normalizer.unnormalize_action([3]).tolist() == [3]
    with pytest.raises(UsageError, match="the normalizer scales them"):
        Windows.chunks(store, 3, discrete=True, normalizer=store.normalizer())


def test_fractions_are_not_discrete(stored):
    with pytest.raises(UsageError, match=r"row 1: discrete=True needs whole numbers, but here is 0\.5"):
        Windows.chunks(stored([{"obs": [0.0, 1], "action": [1, 0.5]}]), 1, discrete=True)


def test_scaling_whole_numbers_warns(stored):
    store = stored([{"obs": [0.0, 1], "action": [0, 4]}])
    with pytest.warns(EpistoreWarning, match="pass discrete=True"):
        Windows.chunks(store, 1)
    assert Windows.chunks(store, 1, normalize={"action": None})[1]["action"].tolist() == [[4]]


def test_transform_gets_whole_batches_of_arrays(stored):
    data = Returns(stored(random_episodes()), 2, transform=lambda batch: {"sum": batch["timesteps"].sum(1)})
    assert (data.batch([0, 2])["sum"].tolist(), data[1]) == ([1, 5], {"sum": 3})


@pytest.mark.parametrize(
    "transform", [3, lambda _: None, lambda _: {"a": 0.5}, lambda _: {"a": {"b": [1, 2]}}]
)
def test_a_transform_must_give_a_batch(stored, transform):
    with pytest.raises(UsageError, match="transform"):
        Returns(stored(random_episodes()), transform=transform)[0]


def test_a_misspelled_keyword_is_refused(stored):
    with pytest.raises(TypeError, match="unexpected keyword argument 'tasks'"):
        Windows(stored(random_episodes()), tasks=True)


def test_a_store_that_names_no_observation(stored):
    new = stored([{"angle": [0.0, 2], "action": [0.0, 1]}])
    old = Store(new.path, msgspec.structs.replace(new.manifest, obs_keys=()))
    with pytest.warns(EpistoreWarning, match="obs is made of angle"):
        assert Windows.chunks(old, 1)[1]["obs"].tolist() == [[1]]
    blind = stored([{"action": [0.0, 1]}])
    with pytest.warns(EpistoreWarning, match="obs has width 0"):
        Windows.chunks(blind, 1)
    assert Windows.chunks(blind, 1, obs_keys=[]).obs_dim == 0
