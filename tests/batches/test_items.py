"""An item that is read alone must be exactly the one in a batch, and the caller's own."""

import numpy as np
import pytest
import torch

from epistore import StoreError, convert
from epistore.batches import Returns, Transitions, Windows
from epistore.datasets import GamepadDataset, ReturnDataset, TransitionDataset, WindowDataset
from tests.support.gamepads import random_controls, write_chunk
from tests.support.recordings import random_episodes

pytestmark = pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")


@pytest.fixture(scope="module", params=["none", "final", "next_obs"])
def store(request, tmp_path_factory):
    """Episodes of all lengths and endings. The parameter says what they have of next observations."""
    rng, episodes = np.random.default_rng(0), random_episodes([1, 2, 30, 5, 1, 17, 3])
    for episode in episodes:
        episode["terminated"] = rng.random(len(episode["action"])) < 0.2
        for name in ("obs/pos", "obs/grip"):
            if request.param == "final":
                episode[name] = np.concatenate([episode[name], episode[name][:1] + 1])
            if request.param == "next_obs":
                episode[f"next_{name}"] = episode[name] + 1
    path = tmp_path_factory.mktemp("items") / "data.zarr"
    convert(episodes, path, workers=1, val_ratio=0.3)
    return path


def assert_same(item, batch, place):
    assert list(item) == list(batch)
    for key, value in item.items():
        expected = batch[key][place]
        assert type(value) is type(expected), key
        if isinstance(value, dict):
            assert_same(value, batch[key], place)
        else:
            np.testing.assert_array_equal(value, expected, key, strict=True)


def check_items(data, is_quick=True):
    """Every item is read twice, and overwritten in between."""
    batch = data.batch(range(len(data)))
    if is_quick:
        data.batch = None  # so that no item is made as a batch of one
    for index in [*range(len(data)), *np.arange(len(data))]:
        item = data[index]
        assert_same(item, batch, index)
        for value in item.values():
            if isinstance(value, np.ndarray | torch.Tensor):
                value[...] = ~value if "bool" in str(value.dtype) else value + 1
    if is_quick:
        del data.batch


def choices(seed, **options):
    rng = np.random.default_rng(seed)
    return {name: values[rng.integers(len(values))] for name, values in options.items()}


@pytest.mark.parametrize("seed", range(8))
def test_windows(store, seed):
    options = choices(
        seed,
        split=[None, "train"],
        normalize=["minmax", "zscore", None],
        obs_keys=[None, ["grip"], []],
        pad_before=[None, 0, 3],
        pad_after=[None, 0, 3],
        horizons=[None, {"action": 2}],
    )
    kind = (Windows, WindowDataset)[seed % 2]
    check_items(kind(store, 4 + seed, 1 + seed % 3, 2, **options))
    check_items(kind.chunks(store, 4 + seed, 1 + seed, **options))
    check_items(kind.chunks(store, 2, 5, obs_keys=["pos"], horizons={"pos": 1 + seed % 5}))


@pytest.mark.parametrize("seed", range(6))
def test_returns(store, seed):
    options = choices(seed, seq_len=[1, 2, 7, 40], split=[None, "train"], top_share=[1, 0.8])
    check_items((Returns, ReturnDataset)[seed % 2](store, **options))


@pytest.mark.parametrize("seed", range(8))
def test_transitions(store, seed):
    options = choices(
        seed,
        n_step=[1, 2, 9, 50],
        gamma=[0, 0.9, 1],
        reward_scale=[1, -0.3],
        reward_shift=[0, 0.7],
        split=[None, "train"],
        normalize=[None, "zscore"],
    )
    check_items((Transitions, TransitionDataset)[seed % 2](store, **options))


@pytest.mark.parametrize("layout", ["buttons-first", "sticks-first"])
def test_gamepads(stored, tmp_path, layout):
    for number, game in enumerate(["celeste", "doom", None]):
        write_chunk(tmp_path / "SHARD_0000", f"v{number}", 0, random_controls(9 + number, number), game=game)
    store = stored(tmp_path / "SHARD_0000", layout=layout)
    for seed in range(8):
        options = choices(
            seed,
            action_horizon=[1, 4],
            action_shift=[0, 1, 3],
            max_action_dim=[25, 32],
            layout=["buttons-first", "sticks-first"],
            game_mapping=[None, ["doom", "celeste"]],
        )
        check_items(data := GamepadDataset(store, **options))
    data.tokenizer.eval()
    check_items(data, is_quick=False)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Windows, {"extra_keys": ["reward"]}),
        (Windows, {"ids": True}),
        (Windows, {"pad_dims": 8}),
        (Windows, {"transform": lambda batch: {"twice": batch["action"] * 2}}),
        (Windows, {"delta": "0-2", "state_keys": ["pos"], "normalize": None}),
        (Returns, {"style": "paper"}),
        (Returns, {"delayed_reward": True}),
        (Transitions, {"goals": "future"}),
        (Transitions, {"frame_stack": 2}),
    ],
)
def test_options_that_need_a_batch_still_apply(store, kind, options):
    check_items(kind(store, **options), is_quick=False)


def test_a_subclass_with_its_own_batches_has_their_items(store):
    class Doubled(Windows):
        def batch(self, indices):
            return {"twice": super().batch(indices)["action"] * 2}

    check_items(Doubled(store), is_quick=False)


def test_items_follow_a_new_normalizer_and_notice_a_new_store(stored):
    store = stored(random_episodes())
    data = Windows(store)
    check_items(data)
    data.normalizer = store.normalizer("zscore")
    assert_same(data[3], Windows(store, normalize="zscore").batch([3]), 0)
    convert(random_episodes(seed=1), store.path, overwrite=True, workers=1)
    with pytest.raises(StoreError, match="replaced"):
        data[3]
